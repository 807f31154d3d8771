/* Usage: rail_failure (INTERFACE BREAK MEND)... The ranks take turns with the triples. One runs the command BREAK in the
 * middle of verified traffic, then MEND, and the traffic goes on until INTERFACE carries it again. */
#include "check.h"
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHORT = 1000, SHORTS = 40, BLOCK = 1024, BLOCKS = 64, ROUNDS_WITHOUT = 3 };

/* The window's parts: a long put, short puts, a sum, and a count that a lock guards. */
enum { SMALL_AT = 304000, SUM_AT = SMALL_AT + SHORT * SHORTS, COUNT_AT = SUM_AT + 8, WINDOW = COUNT_AT + 8 };

static unsigned char *out, *in, *memory;
static MPI_Datatype gapped;
static MPI_Win window;
static int rounds, locks;

static void exchange_messages(int mine, int theirs) {
    MPI_Request sends[SHORTS];
    for (int i = 0; i < SHORTS; i++) MPI_Isend(out + i * SHORT, SHORT, MPI_BYTE, right, 0, WORLD, &sends[i]);
    for (int i = 0; i < SHORTS; i++) MPI_Recv(in + i * SHORT, SHORT, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(SHORTS, sends, MPI_STATUSES_IGNORE);
    CHECK(filled(in, SHORT * SHORTS, theirs));

    memset(in, 0, LARGE);
    MPI_Sendrecv(out, 1, gapped, right, 1, in, 1, gapped, left, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2 * BLOCK * BLOCKS; i++) EQUAL(in[i], i / BLOCK % 2 ? 0 : pattern((size_t)i, theirs));

    MPI_Sendrecv(out, LARGE, MPI_BYTE, right, mine, in, LARGE, MPI_BYTE, left, theirs, WORLD, MPI_STATUS_IGNORE);
    CHECK(filled(in, LARGE, theirs));
}

static void access_window(int mine, int theirs) {
    const int64_t one = 1;
    MPI_Win_fence(0, window);
    MPI_Put(out, LARGE, MPI_BYTE, right, 0, LARGE, MPI_BYTE, window);
    for (int at = 0; at < SHORT * SHORTS; at += 4 * SHORT)
        MPI_Put(out + at, 4 * SHORT, MPI_BYTE, right, SMALL_AT + at, 4 * SHORT, MPI_BYTE, window);
    MPI_Accumulate(&one, 1, MPI_INT64_T, right, SUM_AT, 1, MPI_INT64_T, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(filled(memory, LARGE, theirs));
    CHECK(filled(memory + SMALL_AT, SHORT * SHORTS, theirs));
    EQUAL(*(int64_t *)(memory + SUM_AT), rounds);
    MPI_Get(in, LARGE, MPI_BYTE, right, 0, LARGE, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(filled(in, LARGE, mine));
}

/* One round of traffic. Says whether any rank wants another. */
static int go_on(int wanted) {
    rounds++;
    int mine = rounds * size + rank, theirs = rounds * size + left;
    fill(out, LARGE, mine);
    exchange_messages(mine, theirs);
    access_window(mine, theirs);
    MPI_Allreduce(MPI_IN_PLACE, &wanted, 1, MPI_INT, MPI_LOR, WORLD);
    return wanted;
}

/* An atomic that meets a failure is an error, so locks are taken only between failures. */
static void count_under_locks(void) {
    for (int target = 0; target < size; target++) {
        int64_t count;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        MPI_Get(&count, 1, MPI_INT64_T, target, COUNT_AT, 1, MPI_INT64_T, window);
        MPI_Win_flush(target, window);
        count++;
        MPI_Put(&count, 1, MPI_INT64_T, target, COUNT_AT, 1, MPI_INT64_T, window);
        MPI_Win_unlock(target, window);
    }
    locks += size;
    MPI_Barrier(WORLD);
    EQUAL(*(volatile int64_t *)(memory + COUNT_AT), locks);
}

static void run_in_traffic(int is_mine, char *command) {
    pid_t child = 0;
    int status = 0;
    if (is_mine) EQUAL(posix_spawnp(&child, "sh", NULL, NULL, (char *[]){"sh", "-c", command, NULL}, environ), 0);
    while (go_on(child != 0))
        if (child != 0 && waitpid(child, &status, WNOHANG) == child) child = 0;
    EQUAL(status, 0);
}

static long long bytes_sent(const char *interface) {
    char path[256];
    long long bytes;
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/tx_bytes", interface);
    FILE *file = fopen(path, "r");
    CHECK(file != NULL && fscanf(file, "%lld", &bytes) == 1);
    fclose(file);
    return bytes;
}

static void await_traffic(const char *interface) {
    for (long long before = bytes_sent(interface); go_on(bytes_sent(interface) < before + LARGE);) {}
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    out = allocate(LARGE), in = allocate(LARGE);
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &gapped);
    MPI_Type_commit(&gapped);
    MPI_Win_allocate(WINDOW, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    for (int turn = 0; 3 * turn + 3 < argc; turn++) {
        char **triple = argv + 3 * turn + 1;
        await_traffic(triple[0]);
        run_in_traffic(turn % size == rank, triple[1]);
        for (int i = 0; i < ROUNDS_WITHOUT; i++) go_on(0);
        count_under_locks();
        run_in_traffic(turn % size == rank, triple[2]);
        await_traffic(triple[0]);
        count_under_locks();
    }
    MPI_Win_free(&window);
    return finish();
}
