/* threads-COUNT: a message of 8 bytes, while so many threads of each rank stream them on one communicator, each under its own tag. */
#include "race.h"

#include <pthread.h>

enum { MOST_THREADS = 64, WINDOW = 64, WINDOWS = 1024, SIZE = 8 };

static int threads;
static struct lane {
    _Alignas(128) unsigned char messages[WINDOW * SIZE];
} lanes[MOST_THREADS];

static void *stream(void *own) {
    struct lane *lane = own;
    int tag = (int)(lane - lanes);
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (int window = 0; window < WINDOWS / threads; window++) {
        for (int i = 0; i < WINDOW; i++) {
            if (rank == 0) MPI_Isend(lane->messages + i * SIZE, SIZE, MPI_BYTE, 1, tag, WORLD, &requests[i]);
            else MPI_Irecv(lane->messages + i * SIZE, SIZE, MPI_BYTE, 0, tag, WORLD, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, statuses);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, tag, WORLD, MPI_STATUS_IGNORE);
        else MPI_Send(NULL, 0, MPI_BYTE, 0, tag, WORLD);
    }
    return NULL;
}

static void step(void) {
    pthread_t others[MOST_THREADS];
    for (int i = 1; i < threads; i++)
        if (pthread_create(&others[i], NULL, stream, &lanes[i]) != 0) fail("threads", "a thread could not be started");
    stream(lanes);
    for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
}

static void reset(void) {
    for (int tag = 0; tag < threads; tag++)
        for (size_t i = 0; i < WINDOW * SIZE; i++) lanes[tag].messages[i] = rank == 0 ? byte_of(tag, i) : 0;
}

static int is_right(void) {
    for (int tag = 0; tag < threads; tag++)
        for (size_t i = 0; i < WINDOW * SIZE; i++)
            if (lanes[tag].messages[i] != byte_of(tag, i)) return 0;
    return 1;
}

static void close_row(void) {}

int open_thread_row(const char *name, struct row *row) {
    int level;
    if (!is_named(name, "threads", &threads)) return 0;
    MPI_Query_thread(&level);
    if (ranks != 2 || threads > MOST_THREADS) fail(name, "this row needs 2 ranks, of at most 64 threads");
    if (level != MPI_THREAD_MULTIPLE) fail(name, "the library does not provide MPI_THREAD_MULTIPLE");
    *row = (struct row){reset, step, is_right, close_row, WINDOWS / threads * threads * WINDOW, 0};
    return 1;
}
