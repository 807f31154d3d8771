/* Calls whose trace is known.
 *
 *   traced                  one of each sort, on an even number of ranks
 *   traced crash COUNT      so many messages, and then rank 0 is killed
 *   traced disorder         odd and even ranks start two persistent collectives in opposite orders
 *   traced subgroup         the ranks but 0 make the first collective
 *   traced pingpong COUNT   so many round trips of 8 bytes; it prints the nanoseconds of one way */
#include "check.h"

#include <signal.h>
#include <unistd.h>

static char out[70000], in[70000];

static void messages(void) {
    MPI_Request requests[2];
    for (int turn = 0; turn < 3; turn++)
        MPI_Sendrecv(out, 1000, MPI_BYTE, right, 0, in, 1000, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) {
        usleep(300000);
        MPI_Send(out, 70000, MPI_BYTE, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Recv(in, 70000, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Send_init(out, 7, MPI_BYTE, right, 1, WORLD, &requests[0]);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Irecv(in, 7, MPI_BYTE, left, 1, WORLD, &requests[1]);
        MPI_Start(&requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    for (int poll = 0, found; poll < 1000; poll++)
        MPI_Iprobe(left, 9, WORLD, &found, MPI_STATUS_IGNORE);
}

static void windows(void) {
    MPI_Win window;
    char *base;
    MPI_Win_allocate(100, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 64, MPI_BYTE, right, 0, 64, MPI_BYTE, window);
    MPI_Get(in, 32, MPI_BYTE, right, 64, 32, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void collectives(void) {
    MPI_Comm half;
    MPI_Request request;
    int counts[64], own[64], places[64];
    CHECK(size <= LENGTH(counts));
    for (int other = 0; other < size; other++)
        counts[other] = 100 * other, own[other] = 100 * rank, places[other] = 1000 * other;
    MPI_Alltoallv(out, counts, places, MPI_BYTE, in, own, places, MPI_BYTE, WORLD);
    for (int turn = 0; turn < 5; turn++) {
        MPI_Bcast(out, 100, MPI_BYTE, 1, WORLD);
        for (int inner = 0; inner < 2; inner++)
            MPI_Allreduce(out, in, 8, MPI_BYTE, MPI_BOR, WORLD);
    }
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Comm_set_name(half, "<script>alert(\"half\")</script>\033[2J");
    MPI_Barrier_init(half, MPI_INFO_NULL, &request);
    for (int turn = 0; turn < 4; turn++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Comm_free(&half);
}

static double ping_pong(long count) {
    double began = MPI_Wtime();
    for (long turn = 0; turn < count && rank < 2; turn++) {
        if (rank == 0)
            MPI_Send(out, 8, MPI_BYTE, 1, 0, WORLD);
        MPI_Recv(in, 8, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(out, 8, MPI_BYTE, 0, 0, WORLD);
    }
    return (MPI_Wtime() - began) * 1e9 / 2 / (double)count;
}

static void disorder(void) {
    MPI_Request requests[2];
    MPI_Gatherv_init(out, 1000, MPI_BYTE, in, (int[]){1000, 1000, 1000, 1000}, (int[]){0, 1000, 2000, 3000}, MPI_BYTE, 0, WORLD,
                     MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(in + 4000, 10, MPI_BYTE, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int i = 0; i < 2; i++)
        MPI_Start(&requests[(rank + i) % 2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++)
        MPI_Request_free(&requests[i]);
}

static void subgroup(void) {
    MPI_Group all, others;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, (int[]){0}, &others);
    if (rank != 0) {
        MPI_Comm_create_group(WORLD, others, 0, &comm);
        MPI_Bcast(out, 100, MPI_BYTE, 0, comm);
        MPI_Comm_free(&comm);
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    if (argc == 2) {
        strcmp(argv[1], "disorder") == 0 ? disorder() : subgroup();
        return finish();
    } else if (argc < 3) {
        messages();
        windows();
        collectives();
        return finish();
    }
    double latency = ping_pong(atol(argv[2]));
    if (rank == 0 && !strcmp(argv[1], "crash"))
        raise(SIGKILL);
    if (rank == 0)
        printf("%.1f ns\n", latency);
    return finish();
}
