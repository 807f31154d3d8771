/* The benchmark of `make race`, in portable MPI. Every library runs this same source.
 *
 *   race SECONDS BUSY ROW...   times each row for about SECONDS, checks its data, and prints "row NAME MICROSECONDS"
 *                              or "wrong NAME"; a busy rank computes for BUSY seconds
 *   race                       only starts and ends, and each rank prints "row memory MEGABYTES"
 *
 * While it measures it prints "alive" about once a second, and then "done", so that a hang is soon noticed.
 */
#define _POSIX_C_SOURCE 200809L
#include "race.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 9, FEWEST_BATCHES = 3 };

int rank, ranks;
double busy_seconds, waited;
static unsigned pass;

void fail(const char *row, const char *reason) {
    fprintf(stderr, "race: %s: rank %d: %s\n", row, rank, reason);
    MPI_Abort(WORLD, 1);
    exit(1);
}

int is_named(const char *name, const char *kind, int *number) {
    return strncmp(name, kind, strlen(kind)) == 0 && sscanf(name + strlen(kind), "-%d", number) == 1 && *number > 0;
}

void *zeroed(const char *row, size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail(row, "out of memory");
    return memory;
}

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void compute_for(double seconds) {
    for (double end = now() + seconds; now() < end;) continue;
}

unsigned char byte_of(int sender, size_t place) {
    unsigned mixed = ((unsigned)place + 0x9e3779b9u * ((unsigned)sender + 64 * pass + 1)) * 0x85ebca6bu;
    return (unsigned char)(mixed >> 24 | 1);
}

/* Measuring. All ranks act on the slowest one's times, so they make the same choices. */

static double slowest(double seconds) {
    double most;
    MPI_Allreduce(&seconds, &most, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return most;
}

static void say(const char *word) {
    if (rank == 0) puts(word);
    fflush(stdout);
}

static double time_batch(const struct row *row, long steps) {
    static double next_word;
    if (now() > next_word) {
        say("alive");
        next_word = now() + 1;
    }
    MPI_Barrier(WORLD);
    waited = 0;
    double start = now();
    for (long i = 0; i < steps; i++) row->step();
    return slowest(now() - start);
}

/* Warms up, and finds how many steps make a batch. The first step may set up connections, so it says nothing. */
static long warm_up(const struct row *row, double seconds) {
    double wanted = seconds / BATCHES, took;
    long steps = 1;
    row->step();
    if (row->is_busy && busy_seconds > wanted) return 1;
    while ((took = time_batch(row, steps)) < wanted) steps *= 2;
    return 1 + (long)((double)steps * wanted / took);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median time of a batch. A slow library gets fewer batches, not more time. */
static double measure(const struct row *row, long steps, double seconds) {
    double times[BATCHES], start = now();
    int done = 0;
    while (done < FEWEST_BATCHES || (done < BATCHES && slowest(now() - start) < 1.5 * seconds)) {
        double whole = time_batch(row, steps);
        times[done++] = row->is_busy ? slowest(waited) : whole;
    }
    qsort(times, (size_t)done, sizeof *times, ascending);
    return (times[(done - 1) / 2] + times[done / 2]) / 2;
}

static void run(const char *name, double seconds) {
    static int (*const openers[])(const char *, struct row *) = {
        open_message_row, open_window_row, open_file_row, open_thread_row, open_machine_row,
        open_cg_row,      open_ft_row,     open_is_row,   open_mg_row,     NULL,
    };
    struct row row;
    for (int i = 0; !openers[i](name, &row);)
        if (!openers[++i]) fail(name, "there is no such row");

    /* The timed pass moves other data than the warm-up did, so stale data is caught. */
    long steps = 0;
    double batch = 0;
    int is_wrong = 0;
    for (pass = 0; pass < 2 && !is_wrong; pass++) {
        row.reset();
        if (pass == 0) steps = warm_up(&row, seconds);
        else batch = measure(&row, steps, seconds);
        is_wrong = !row.is_right();
        MPI_Allreduce(MPI_IN_PLACE, &is_wrong, 1, MPI_INT, MPI_MAX, WORLD);
    }
    row.close();
    if (rank == 0 && is_wrong) printf("wrong %s\n", name);
    else if (rank == 0) printf("row %s %.6f\n", name, 1e6 * batch / (double)steps / row.operations);
    fflush(stdout);
}

/* getrusage would count the launcher too, whose peak survives fork and exec. */
static void print_peak_memory(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long kibibytes;
    while (status && fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &kibibytes) == 1) printf("row memory %.3f\n", (double)kibibytes * 1024 / 1e6);
    if (status) fclose(status);
}

int main(int argc, char **argv) {
    int threads, level;
    if (argc > 3 && is_named(argv[3], "threads", &threads)) MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    else MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    /* Under a launcher that is not its library's, each rank would be a job of its own. */
    if (ranks < 2) fail("start", "the job has only one rank");
    if (argc > 3) {
        busy_seconds = atof(argv[2]);
        say("alive");
        for (int i = 3; i < argc; i++) run(argv[i], atof(argv[1]));
        say("done");
    }
    MPI_Finalize();
    if (argc < 2) print_peak_memory();
    return 0;
}
