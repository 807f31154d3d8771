/* MPI_THREAD_MULTIPLE: threads send, receive, reduce and make objects at the same time. */
#include "check.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 12, WINDOW = 24 };

static MPI_Comm comms[THREADS];
static MPI_Request handed_over[THREADS];

static void exchange(int thread, int round) {
    static const int sizes[] = {8, 200, 4093, 65536};
    int bytes = sizes[(thread + round) % LENGTH(sizes)], seed = thread * ROUNDS + round, out[WINDOW], in[WINDOW];
    unsigned char *message = fill(allocate(bytes), bytes, rank + seed);
    MPI_Request requests[2 * WINDOW];

    for (int i = 0; i < WINDOW; i++) {
        out[i] = seed * WINDOW + i;
        MPI_Irecv(&in[i], 1, MPI_INT, left, thread, WORLD, &requests[i]);
        MPI_Isend(&out[i], 1, MPI_INT, right, thread, WORLD, &requests[WINDOW + i]);
    }
    MPI_Sendrecv_replace(message, bytes, MPI_BYTE, right, thread, left, thread, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
    CHECK(filled(message, bytes, left + seed) && memcmp(in, out, sizeof in) == 0);
    free(message);
}

static void make_and_reduce(int thread) {
    MPI_Comm comm;
    int sum;

    MPI_Comm_dup(comms[thread], &comm);
    MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, comm);
    EQUAL(sum, thread * size);
    MPI_Comm_free(&comm);
}

/* All threads take messages from one stream. Each message goes to exactly one of them. */
static intptr_t share_a_stream(int thread) {
    intptr_t sum = 0;
    for (int i = 0; i < ROUNDS; i++) {
        int value = thread * ROUNDS + i, got;
        MPI_Message message;
        MPI_Request request;

        MPI_Isend(&value, 1, MPI_INT, right, THREADS, WORLD, &request);
        MPI_Mprobe(MPI_ANY_SOURCE, THREADS, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum += got;
    }
    return sum;
}

static void *work(void *argument) {
    int thread = (int)(intptr_t)argument, is_main;

    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    MPI_Wait(&handed_over[thread], MPI_STATUS_IGNORE);
    for (int round = 0; round < ROUNDS; round++) {
        exchange(thread, round);
        make_and_reduce(thread);
    }
    return (void *)share_a_stream(thread);
}

static void *wait_for_cancellation(void *request) {
    MPI_Status status;
    int cancelled;

    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    return NULL;
}

/* The usual way to stop a thread that listens. */
static void cancel_under_a_waiter(void) {
    MPI_Request request, copy;
    pthread_t waiter;

    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, THREADS + 1, WORLD, &request);
    copy = request;
    EQUAL(pthread_create(&waiter, NULL, wait_for_cancellation, &request), 0);
    usleep(100000);
    MPI_Cancel(&copy);
    EQUAL(pthread_join(waiter, NULL), 0);
}

int main(void) {
    pthread_t threads[THREADS];
    intptr_t total = 0;
    int level;

    start(MPI_THREAD_MULTIPLE);
    MPI_Query_thread(&level);
    EQUAL(level, MPI_THREAD_MULTIPLE);
    for (intptr_t t = 0; t < THREADS; t++) {
        MPI_Comm_dup(WORLD, &comms[t]);
        MPI_Irecv(NULL, 0, MPI_INT, 0, (int)t, MPI_COMM_SELF, &handed_over[t]);
        EQUAL(pthread_create(&threads[t], NULL, work, (void *)t), 0);
    }
    /* The threads are blocked inside MPI until this one sends. */
    MPI_Barrier(WORLD);
    for (int t = 0; t < THREADS; t++)
        MPI_Ssend(NULL, 0, MPI_INT, 0, t, MPI_COMM_SELF);
    for (int t = 0; t < THREADS; t++) {
        void *sum;
        EQUAL(pthread_join(threads[t], &sum), 0);
        total += (intptr_t)sum;
        MPI_Comm_free(&comms[t]);
    }
    EQUAL(total, THREADS * ROUNDS * (THREADS * ROUNDS - 1) / 2);
    cancel_under_a_waiter();
    return finish();
}
