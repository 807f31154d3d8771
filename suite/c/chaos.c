/* Usage: chaos SEED MILLISECONDS, under --survive. Within that time, timers kill some ranks and stop others, in the midst of mixed
   traffic. A call that succeeds must have the right data, and in the end exactly the killed ranks are missing. */
#include "check.h"
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RANKS = 8, WORDS = 40000, BLOCK = 3000, ROUNDS = 6 };

static MPI_Comm team;
static MPI_Win win = MPI_WIN_NULL;
static int me, members;
static long out[WORDS], in[WORDS], given[2 * BLOCK];

static unsigned draw(uint64_t *state, unsigned below) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((*state ^ *state >> 29) * 0xbf58476d1ce4e5b9u >> 33) % below;
}

static void schedule(int signal, long microseconds) {
    timer_t timer;
    EQUAL(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal}, &timer), 0);
    struct itimerspec when = {.it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    EQUAL(timer_settime(timer, 0, &when, NULL), 0);
}

static int works(int code) {
    int class = class_of(code), length;
    if (class != MPI_SUCCESS && class != MPIX_ERR_PROC_FAILED && class != MPIX_ERR_REVOKED) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(code, text, &length);
        check(0, __FILE__, __LINE__, text);
    }
    return class == MPI_SUCCESS;
}

static void expect(const long *words, int count, long first, long step) {
    for (int i = 0; i < count; i++)
        EQUAL(words[i], first + i * step);
}

/* Under an exclusive lock, a block is always one rank's whole work. */
static int rewrite(int target, long value) {
    if (!works(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win)))
        return 0;
    int fine = works(MPI_Get(in, BLOCK, MPI_LONG, target, 0, BLOCK, MPI_LONG, win)) && works(MPI_Win_flush(target, win));
    if (fine) {
        expect(in, BLOCK, in[0], 0);
        for (int i = 0; i < BLOCK; i++)
            out[i] = value;
        fine = works(MPI_Put(out, BLOCK, MPI_LONG, target, 0, BLOCK, MPI_LONG, win));
    }
    return works(MPI_Win_unlock(target, win)) && fine;
}

static int count_twice(int target) {
    long before, after, one = 1;
    if (!works(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win)))
        return 0;
    int fine = works(MPI_Fetch_and_op(&one, &before, MPI_LONG, target, BLOCK, MPI_SUM, win)) &&
               works(MPI_Fetch_and_op(&one, &after, MPI_LONG, target, BLOCK, MPI_SUM, win));
    fine &= works(MPI_Win_unlock(target, win));
    CHECK(!fine || after > before);
    return fine;
}

static int play(uint64_t dice, long *memory) {
    int next = (me + 1) % members, previous = (me + members - 1) % members, root = (int)draw(&dice, (unsigned)members);
    int count = (int[]){1, 7, 500, 3000, WORDS}[draw(&dice, 5)], each = (count + MOST_RANKS - 1) / MOST_RANKS, fine = 1;
    long base = draw(&dice, 1 << 30), sum = members * base + members * (members - 1) / 2;
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < count || i < each * members; i++)
        out[i] = base + me + i;
    switch (draw(&dice, 9)) {
    case 0:
        if ((fine = works(MPI_Sendrecv(out, count, MPI_LONG, next, 0, in, count, MPI_LONG, previous, 0, team, &status))))
            expect(in, count, base + previous, 1);
        return fine;
    case 1:
        if (me != root)
            return works(MPI_Ssend(out, count, MPI_LONG, root, 1 + (int)base, team));
        for (int heard = 1; fine && heard < members; heard++)
            if ((fine = works(MPI_Recv(in, count, MPI_LONG, MPI_ANY_SOURCE, 1 + (int)base, team, &status))))
                expect(in, count, base + status.MPI_SOURCE, 1);
        return fine;
    case 2:
        if ((fine = works(MPI_Allreduce(out, in, count, MPI_LONG, MPI_SUM, team))))
            expect(in, count, sum, members);
        return fine;
    case 3:
        MPI_Ibcast(out, count, MPI_LONG, root, team, &request);
        if ((fine = works(MPI_Wait(&request, &status))))
            expect(out, count, base + root, 1);
        return fine;
    case 4:
        fine = works(MPI_Alltoall(out, each, MPI_LONG, in, each, MPI_LONG, team));
        for (int from = 0; fine && from < members; from++)
            expect(in + from * each, each, base + from + me * each, 1);
        return fine;
    case 5:
    case 6:
        return rewrite(root, base + me);
    case 7:
        return count_twice(root);
    default:
        /* The barriers keep the locks out of this epoch. */
        if (!works(MPI_Barrier(team)))
            return 0;
        fine = works(MPI_Win_fence(0, win)) && works(MPI_Put(out, 1, MPI_LONG, next, BLOCK + 1, 1, MPI_LONG, win));
        if ((fine &= works(MPI_Win_fence(MPI_MODE_NOSUCCEED, win))))
            EQUAL(memory[BLOCK + 1], base + previous);
        return fine && works(MPI_Barrier(team));
    }
}

/* Makes a team of the survivors, and a window of it. */
static long *regroup(int is_allocated) {
    for (long *memory = given;;) {
        MPI_Comm smaller;
        EQUAL(MPIX_Comm_shrink(team, &smaller), MPI_SUCCESS);
        MPI_Comm_free(&team);
        MPI_Comm_rank(team = smaller, &me);
        MPI_Comm_size(team, &members);
        memset(given, 0, sizeof given);
        if (works(is_allocated ? MPI_Win_allocate(sizeof given, sizeof(long), MPI_INFO_NULL, team, &memory, &win)
                               : MPI_Win_create(given, sizeof given, sizeof(long), MPI_INFO_NULL, team, &win))) {
            MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
            memset(memory, 0, sizeof given);
            return memory;
        }
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    start(MPI_THREAD_SINGLE);
    CHECK(size <= MOST_RANKS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    printf("process %d\n", getpid());
    fflush(stdout);

    uint64_t dice = strtoull(argv[1], NULL, 10);
    unsigned horizon = 1000 * (unsigned)atoi(argv[2]), killed = 0, spared = draw(&dice, (unsigned)size);
    double end = MPI_Wtime() + horizon * 1e-6;
    int is_doomed = 0;
    MPIX_Comm_shrink(WORLD, &team);
    MPIX_Comm_agree(team, &(int){0});
    for (unsigned other = 0; other < (unsigned)size; other++) {
        unsigned fate = draw(&dice, 6), when = draw(&dice, horizon), pause = 1000 + draw(&dice, draw(&dice, 16) ? 30000 : 1999000);
        int dies = fate < 2 && other != spared;
        killed += (unsigned)dies;
        if (other == (unsigned)rank && (is_doomed = dies)) {
            schedule(SIGKILL, when);
        } else if (other == (unsigned)rank && fate == 2) {
            /* The second timer is set first, and repeats, so that no delay can leave the rank stopped. */
            timer_t timer;
            long resumption = when + pause;
            EQUAL(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT}, &timer), 0);
            timer_settime(timer, 0, &(struct itimerspec){{0, 100000000}, {resumption / 1000000, resumption % 1000000 * 1000 + 1}}, NULL);
            schedule(SIGSTOP, when);
        }
    }

    enum { FINE = 1, DONE = 2 };
    for (int flags = 0; flags != (FINE | DONE);) {
        long *memory = regroup((int)draw(&dice, 2));
        int fine = works(MPI_Barrier(team));
        do {
            uint64_t game = draw(&dice, 1 << 30);
            for (int round = 0; fine && round < ROUNDS; round++)
                fine = play(game * ROUNDS + (uint64_t)round, memory);
            if (!fine)
                MPIX_Comm_revoke(team);
            flags = (fine ? FINE : 0) | (!is_doomed && MPI_Wtime() > end ? DONE : 0);
            if (!works(MPIX_Comm_agree(team, &flags)))
                flags = 0;
        } while (flags == FINE);
        EQUAL(MPI_Win_free(&win), MPI_SUCCESS);
    }
    EQUAL(members, size - (int)killed);
    MPI_Comm_free(&team);
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
    if (me == 0)
        printf("passed, and %u died\n", killed);
    return 0;
}
