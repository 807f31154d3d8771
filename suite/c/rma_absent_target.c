/* Operations complete while rank 0, their target, makes no MPI call. With the argument `stopped` it cannot even run.
 * With `paused` it is stopped for two seconds, which must not be taken for its death. */
#include "check.h"
#include "windows.h"

#include <glob.h>
#include <signal.h>
#include <unistd.h>

/* Each origin has cells of its own. */
enum { EACH = 5000 };

static long out[EACH], in[EACH];

static void fetch_and_compare(const struct window *w, int count) {
    memset(in, 0, sizeof in);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    MPI_Get(in, count, MPI_LONG, 0, cell(w, 0, rank * EACH), count, MPI_LONG, w->win);
    MPI_Win_unlock(0, w->win);
    CHECK(memcmp(in, out, (size_t)count * sizeof *in) == 0);
}

static void puts_and_gets(const struct window *w, int seed) {
    for (int count = 1; count <= EACH; count += EACH - 1) {
        fill(out, sizeof out, seed + count);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        MPI_Put(out, count, MPI_LONG, 0, cell(w, 0, rank * EACH), count, MPI_LONG, w->win);
        MPI_Win_unlock(0, w->win);
        fetch_and_compare(w, count);
    }
}

static void everything_else(const struct window *w) {
    MPI_Aint at = cell(w, 0, rank * EACH);
    long ones[2] = {1, 1}, old[4];
    MPI_Datatype alternate;
    MPI_Request request;

    MPI_Type_vector(EACH / 2, 1, 2, MPI_LONG, &alternate);
    MPI_Type_commit(&alternate);
    memset(out, 0, sizeof out);
    MPI_Win_lock_all(0, w->win);
    MPI_Raccumulate(out, EACH, MPI_LONG, 0, at, EACH, MPI_LONG, MPI_REPLACE, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Accumulate(ones, 2, MPI_LONG, 0, at, 2, MPI_LONG, MPI_SUM, w->win);
    MPI_Get_accumulate(ones, 2, MPI_LONG, old, 2, MPI_LONG, 0, at, 2, MPI_LONG, MPI_SUM, w->win);
    MPI_Fetch_and_op(ones, &old[2], MPI_LONG, 0, at, MPI_SUM, w->win);
    MPI_Compare_and_swap(ones, &(long){3}, &old[3], MPI_LONG, 0, at, w->win);
    MPI_Win_flush(0, w->win);
    CHECK(old[0] == 1 && old[1] == 1 && old[2] == 2 && old[3] == 3);
    for (int i = 0; i < EACH; i += 2)
        out[i] = i + 7;
    out[1] = 2;
    MPI_Put(out, 1, alternate, 0, at, 1, alternate, w->win);
    MPI_Win_flush_all(w->win);
    MPI_Rget(in, EACH / 2, MPI_LONG, 0, at, 1, alternate, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EQUAL(in[EACH / 2 - 1], out[EACH - 2]);
    MPI_Win_unlock_all(w->win);
    MPI_Type_free(&alternate);
    fetch_and_compare(w, EACH);
}

/* Rank 0 computes until each origin has raised a flag, which is the last thing that it does. */
static void computing(enum flavour flavour) {
    struct window w = open_window(flavour, size * EACH), active = open_window(flavour, size * EACH);
    MPI_Group target = only(0), all, origins;
    long raised = 1;

    MPI_Comm_group(WORLD, &all);
    MPI_Group_difference(all, target, &origins);
    if (rank == 0) {
        /* The lock has last been used from here. */
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Win_unlock(0, w.win);
        MPI_Win_post(origins, 0, active.win);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        for (int origin = 1; origin < size; origin++)
            while (!__atomic_load_n(&w.cells[origin], __ATOMIC_ACQUIRE))
                continue;
        MPI_Win_wait(active.win);
        for (int origin = 1; origin < size; origin++)
            CHECK(filled(&active.cells[origin * EACH], sizeof out, origin));
    } else {
        puts_and_gets(&w, rank);
        everything_else(&w);
        fill(out, sizeof out, rank);
        MPI_Win_start(target, 0, active.win);
        MPI_Put(out, EACH, MPI_LONG, 0, cell(&active, 0, rank * EACH), EACH, MPI_LONG, active.win);
        MPI_Win_complete(active.win);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Put(&raised, 1, MPI_LONG, 0, cell(&w, 0, rank), 1, MPI_LONG, w.win);
        MPI_Win_unlock(0, w.win);
    }
    close_window(&active);
    close_window(&w);
}

/* Whether every thread of a process is stopped. */
static int is_stopped(int pid) {
    char path[64], state;
    int stopped = 1;
    glob_t threads;

    snprintf(path, sizeof path, "/proc/%d/task/*/stat", pid);
    EQUAL(glob(path, 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "r");
        CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
        stopped &= state == 'T';
        fclose(file);
    }
    globfree(&threads);
    return stopped;
}

static void stop(int pid) {
    EQUAL(kill(pid, SIGSTOP), 0);
    while (!is_stopped(pid))
        usleep(1000);
}

/* For two ranks on one host. The first round connects them. */
static void stopped(enum flavour flavour) {
    struct window w = open_window(flavour, size * EACH);
    int pid = getpid();

    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (rank == 1)
        puts_and_gets(&w, 0);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        stop(pid);
        for (int seed = 1; seed <= 3; seed++)
            puts_and_gets(&w, seed);
        CHECK(is_stopped(pid));
        EQUAL(kill(pid, SIGCONT), 0);
    }
    meet(&w);
    CHECK(rank != 0 || filled(&w.cells[EACH], sizeof out, 3 + EACH));
    close_window(&w);
}

static void paused(void) {
    struct window w = open_window(CREATED, size * EACH);
    int pid = getpid();

    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    if (rank == 1) {
        char command[64];
        stop(pid);
        snprintf(command, sizeof command, "{ sleep 2; kill -CONT %d; } &", pid);
        EQUAL(system(command), 0);
        puts_and_gets(&w, 1);
    }
    meet(&w);
    CHECK(rank != 0 || filled(&w.cells[EACH], sizeof out, 1 + EACH));
    close_window(&w);
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "computing";

    start(MPI_THREAD_SINGLE);
    if (strcmp(way, "paused") == 0)
        paused();
    else
        for (enum flavour flavour = CREATED, last = last_flavour(); flavour <= last; flavour++)
            (strcmp(way, "stopped") == 0 ? stopped : computing)(flavour);
    return finish();
}
