/* Every rank contends for the same cells, and the totals are exact. The argument is the number of rounds. */
#include "check.h"
#include "windows.h"

#include <pthread.h>
#include <sched.h>

enum { THREADS = 3, LONG_RUN = 1500 };

/* The cells. */
enum { COUNTER, MIRROR, TAIL, NEXT, WAITING, GUARDED, TICKETS, BY_THREAD, RUN, CELLS = RUN + LONG_RUN };

static struct window w;
static int rounds;

/* Adds one to cells that only a lock protects. */
static void bump(int target, int first, int count) {
    long values[2];
    MPI_Get(values, count, MPI_LONG, target, cell(&w, target, first), count, MPI_LONG, w.win);
    MPI_Win_flush_local(target, w.win);
    for (int i = 0; i < count; i++) {
        values[i]++;
        MPI_Put(&values[i], 1, MPI_LONG, target, cell(&w, target, first + i), 1, MPI_LONG, w.win);
        MPI_Win_flush(target, w.win);
    }
}

static long apply(long operand, MPI_Op op, int target, int index) {
    long old;
    MPI_Fetch_and_op(&operand, &old, MPI_LONG, target, cell(&w, target, index), op, w.win);
    MPI_Win_flush(target, w.win);
    return old;
}

/* Readers must never see a writer's work half done. */
static void locked_counters(void) {
    for (int round = 0; round < rounds; round++) {
        int all = round % 2;
        long pair[2];

        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        bump(0, COUNTER, 2);
        MPI_Win_unlock(0, w.win);
        all ? MPI_Win_lock_all(0, w.win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win);
        MPI_Get(pair, 2, MPI_LONG, 0, cell(&w, 0, COUNTER), 2, MPI_LONG, w.win);
        all ? MPI_Win_unlock_all(w.win) : MPI_Win_unlock(0, w.win);
        CHECK(pair[0] == pair[1] && pair[0] > round);
    }
    meet(&w);
    CHECK(rank != 0 || (w.cells[COUNTER] == size * rounds && w.cells[MIRROR] == size * rounds));
}

static void fetches_among_long_accumulates(void) {
    static long ones[LONG_RUN];
    int hot[] = {0, LONG_RUN / 2, LONG_RUN - 1}, target = size - 1;

    for (int i = 0; i < LONG_RUN; i++)
        ones[i] = 1;
    MPI_Win_lock_all(0, w.win);
    for (int round = 0; round < rounds; round++) {
        MPI_Accumulate(ones, LONG_RUN, MPI_LONG, target, cell(&w, target, RUN), LONG_RUN, MPI_LONG, MPI_SUM, w.win);
        for (int i = 0; i < LENGTH(hot); i++)
            CHECK(apply(1, MPI_SUM, target, RUN + hot[i]) > 2 * round);
    }
    MPI_Win_unlock_all(w.win);
    meet(&w);
    for (int i = 0; i < LONG_RUN && rank == target; i++)
        EQUAL(w.cells[RUN + i], size * rounds * (1 + (i == hot[0] || i == hot[1] || i == hot[2])));
}

/* Mellor-Crummey and Scott's queue lock, in which a rank is known by its number plus one. */
static void mcs_lock(void) {
    long me = rank + 1, nobody = 0, other;

    MPI_Win_lock_all(0, w.win);
    for (int round = 0; round < rounds; round++) {
        apply(0, MPI_REPLACE, rank, NEXT);
        apply(1, MPI_REPLACE, rank, WAITING);
        if ((other = apply(me, MPI_REPLACE, 0, TAIL))) {
            apply(me, MPI_REPLACE, (int)other - 1, NEXT);
            while (apply(0, MPI_NO_OP, rank, WAITING))
                sched_yield();
        }
        bump(size / 2, GUARDED, 1);
        MPI_Compare_and_swap(&nobody, &me, &other, MPI_LONG, 0, cell(&w, 0, TAIL), w.win);
        MPI_Win_flush(0, w.win);
        if (other == me)
            continue;
        while (!(other = apply(0, MPI_NO_OP, rank, NEXT)))
            sched_yield();
        apply(0, MPI_REPLACE, (int)other - 1, WAITING);
    }
    MPI_Win_unlock_all(w.win);
    meet(&w);
    EQUAL(w.cells[GUARDED], rank == size / 2 ? size * rounds : 0);
}

static void *take_tickets(void *sum) {
    for (int round = 0; round < rounds; round++)
        *(long *)sum += apply(1, MPI_SUM, 0, TICKETS);
    return NULL;
}

static void *lock_own_target(void *number) {
    int target = (int)*(long *)number;
    for (int round = 0; round < rounds && target < size; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win);
        bump(target, BY_THREAD, 1);
        MPI_Win_unlock(target, w.win);
    }
    return NULL;
}

/* Gives each thread its number in a variable, and returns the sum of what they leave there. */
static long in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    long numbers[THREADS], sum = 0;

    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        EQUAL(pthread_create(&threads[i], NULL, work, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        sum += numbers[i] - i;
    }
    return sum;
}

static void threads(void) {
    long sum, tickets = (long)size * THREADS * rounds;

    MPI_Win_lock_all(0, w.win);
    sum = in_threads(take_tickets);
    MPI_Win_unlock_all(w.win);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
    EQUAL(sum, tickets * (tickets - 1) / 2);
    in_threads(lock_own_target);
    meet(&w);
    EQUAL(w.cells[BY_THREAD], rank < THREADS ? size * rounds : 0);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_MULTIPLE);
    CHECK(argc == 2 && (rounds = atoi(argv[1])) > 0);
    for (enum flavour flavour = CREATED, last = last_flavour(); flavour <= last; flavour++) {
        w = open_window(flavour, CELLS);
        locked_counters();
        fetches_among_long_accumulates();
        mcs_lock();
        threads();
        close_window(&w);
    }
    return finish();
}
