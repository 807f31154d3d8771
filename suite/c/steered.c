/* Usage: steered ROUNDS BYTES [COMMAND]. Broadcasts and allreduces in turn, checks them, and prints a digest and their times.
 * Rank 0 runs `COMMAND KIND ROUND` after each, and `COMMAND start 0` first, while the others wait. */
#include "check.h"

static const char *command;

static double pause_after(const char *kind, int round, double began) {
    char line[4096];
    MPI_Barrier(WORLD);
    double taken = MPI_Wtime() - began;
    if (command && rank == 0) {
        snprintf(line, sizeof line, "%s %s %d", command, kind, round);
        EQUAL(system(line), 0);
    }
    MPI_Barrier(WORLD);
    return taken;
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc > 2);
    int rounds = atoi(argv[1]), bytes = atoi(argv[2]), count = bytes / (int)sizeof(double);
    command = argv[3];
    unsigned char *message = allocate(bytes);
    double *terms = allocate(bytes), *sums = allocate(bytes), times[2] = {0, 0};
    uint64_t digest = 0, bits;
    pause_after("start", 0, 0);
    for (int round = 1; round <= rounds; round++) {
        fill(message, bytes, rank == 0 ? round : 0);
        double began = MPI_Wtime();
        MPI_Bcast(message, bytes, MPI_BYTE, 0, WORLD);
        times[0] += pause_after("broadcast", round, began);
        CHECK(filled(message, bytes, round));

        for (int at = 0; at < count; at++)
            terms[at] = message[at] * (rank + 1) / 7.0;
        began = MPI_Wtime();
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
        times[1] += pause_after("allreduce", round, began);
        for (int at = 0; at < count; at++) {
            CHECK((int)(sums[at] * 14 + 0.5) == message[at] * size * (size + 1));
            memcpy(&bits, &sums[at], sizeof bits);
            digest = digest * 31 + bits;
        }
    }
    if (rank == 0)
        printf("digest %016llx\ntimes: broadcast %.0f ms, allreduce %.0f ms\n", (unsigned long long)digest,
               times[0] * 1e3 / rounds, times[1] * 1e3 / rounds);
    return finish();
}
