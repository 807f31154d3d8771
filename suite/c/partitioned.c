/* Partitioned communication round a ring. */
#include "check.h"
#include "fails.h"
#include <pthread.h>

static MPI_Request send, receive;

static void *ready(void *partition) {
    MPI_Pready((int)(intptr_t)partition, send);
    return NULL;
}

static int has_arrived(int partition) {
    int flag;
    MPI_Parrived(receive, partition, &flag);
    return flag;
}

/* Six partitions leave, and `cuts` arrive, `stride` ints apart. */
static void exchange(int length, int cuts, int stride) {
    int *out = allocate(6 * length * sizeof(int)), *in = allocate(6 * length * stride * sizeof(int));
    MPI_Datatype spaced;
    MPI_Status status;
    pthread_t thread;
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Precv_init(in, cuts, 6 * length / cuts, spaced, left, 7, WORLD, MPI_INFO_NULL, &receive);
    MPI_Psend_init(out, 6, length, MPI_INT, right, 7, WORLD, MPI_INFO_NULL, &send);
    MPI_Type_free(&spaced);
    for (int run = 0; run < 2; run++) {
        FAILS(MPI_Pready(0, send), MPI_ERR_REQUEST, "MPI_Start");
        MPI_Startall(2, (MPI_Request[]){receive, send});
        for (int i = 0; i < 6 * length; i++)
            out[i] = i + rank + run;
        MPI_Pready_range(3, 5, send);
        FAILS(MPI_Pready_list(2, (int[]){0, 4}, send), MPI_ERR_ARG, "partition 4");
        FAILS(MPI_Pready(6, send), MPI_ERR_ARG, "no partition 6");
        while (!has_arrived(cuts - 1)) {}
        EQUAL(in[(6 * length - 1) * stride], 6 * length - 1 + left + run);
        CHECK(!has_arrived(0));
        MPI_Barrier(WORLD);
        MPI_Pready_list(2, (int[]){2, 0}, send);
        pthread_create(&thread, NULL, ready, (void *)1);
        MPI_Wait(&receive, &status);
        pthread_join(thread, NULL);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK(status.MPI_SOURCE == left && status.MPI_TAG == 7 && count_of(&status, MPI_INT) == 6 * length);
        for (int i = 0; i < 6 * length * stride; i++)
            EQUAL(in[i], i % stride ? 0 : i / stride + left + run);
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    free(out);
    free(in);
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Precv_init(&rank, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &receive), MPI_ERR_RANK, "ANY_SOURCE");
    for (int length = 2; length < 30000; length *= 100)
        for (int stride = 1; stride <= 2; stride++) {
            exchange(length, 6, stride);
            exchange(length, 4, stride);
        }
    EQUAL(failures, 0);
    return finish();
}
