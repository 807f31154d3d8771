/* Every other rank sends the argument's number of 4 KiB messages to rank 0, which polls and does not receive until
 * the senders have stalled or finished. It prints by how much its resident memory grew. */
#include "check.h"
#include <sys/resource.h>

enum { BYTES = 4096, DATA = 0, MILESTONE = 1, EVERY = 64 };

static long peak_kibibytes(void) {
    struct rusage usage;
    EQUAL(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

/* Only the flood's strength depends on the clock, and never the verdict. */
static void ignore_the_flood(void) {
    double last_news = MPI_Wtime();
    while (MPI_Wtime() - last_news < 0.5) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MILESTONE, WORLD, &found, MPI_STATUS_IGNORE);
        if (found) {
            MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, MILESTONE, WORLD, MPI_STATUS_IGNORE);
            last_news = MPI_Wtime();
        }
    }
}

int main(int argc, char **argv) {
    int messages = argc > 1 ? atoi(argv[1]) : 0, message[BYTES / sizeof(int)];
    long before;

    start(MPI_THREAD_SINGLE);
    fill(message, BYTES, 0);
    MPI_Barrier(WORLD);
    before = peak_kibibytes();
    for (int i = 0; rank != 0 && i < messages; i++) {
        if (i % EVERY == 0)
            MPI_Send(NULL, 0, MPI_BYTE, 0, MILESTONE, WORLD);
        message[LENGTH(message) - 1] = i;
        MPI_Send(message, BYTES, MPI_BYTE, 0, DATA, WORLD);
    }
    if (rank == 0) {
        ignore_the_flood();
        for (int source = 1; source < size; source++)
            for (int i = 0; i < messages;) {
                MPI_Status status;
                MPI_Recv(memset(message, 0, 64), BYTES, MPI_BYTE, source, MPI_ANY_TAG, WORLD, &status);
                if (status.MPI_TAG == DATA)
                    CHECK(filled(message, 64, 0) && message[LENGTH(message) - 1] == i++);
            }
        printf("grew by %ld KiB\n", peak_kibibytes() - before);
    }
    return finish();
}
