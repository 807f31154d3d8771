/* Usage: ordered_traffic COUNT [COMMAND]. Each rank sends each other rank COUNT messages of mixed lengths, many at a
 * time and all with one tag, and checks that each arrives once, whole and in its turn. Rank 0 runs COMMAND half way. */
#include "check.h"

enum { WINDOW = 20, LONGEST = 80000 };

static int seed_of(int from, int to, int number) { return (number * size + from) * size + to; }

static int length_of(int seed) {
    unsigned kind = pattern(0, seed), spread = (unsigned)seed * 2654435761u >> 8;
    return (int)(spread % (kind < 4 ? LONGEST : kind < 32 ? 5000 : 200));
}

static void exchange(int to, int from, int first, const char *command) {
    static unsigned char outgoing[WINDOW][LONGEST], incoming[LONGEST];
    MPI_Request sends[WINDOW];
    for (int slot = 0; slot < WINDOW; slot++) {
        int seed = seed_of(rank, to, first + slot), len = length_of(seed);
        MPI_Isend(fill(outgoing[slot], (size_t)len, seed), len, MPI_BYTE, to, 0, WORLD, &sends[slot]);
    }
    if (command) EQUAL(system(command), 0);
    for (int slot = 0; slot < WINDOW; slot++) {
        MPI_Status status;
        int seed = seed_of(from, rank, first + slot), len = length_of(seed);
        MPI_Recv(incoming, LONGEST, MPI_BYTE, from, 0, WORLD, &status);
        EQUAL(count_of(&status, MPI_BYTE), len);
        CHECK(filled(incoming, (size_t)len, seed));
    }
    MPI_Waitall(WINDOW, sends, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    int rounds = atoi(argv[1]) / WINDOW, is_left_over;
    for (int round = 0; round < rounds; round++) {
        for (int distance = 1; distance < size; distance++) {
            const char *command = argc > 2 && rank == 0 && round == rounds / 2 && distance == 1 ? argv[2] : NULL;
            exchange((rank + distance) % size, (rank + size - distance) % size, round * WINDOW, command);
        }
    }
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &is_left_over, MPI_STATUS_IGNORE);
    CHECK(!is_left_over);
    return finish();
}
