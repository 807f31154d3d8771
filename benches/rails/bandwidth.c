/* Usage: bandwidth BYTES COUNT, on two ranks. For each way of moving COUNT buffers of BYTES, all started at once, prints
 * its name and the median of three rounds in Mbit/s. An untimed round comes first, and every round's bytes are checked. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SEND, PUT, GET, PUT_BOTH, WAYS, ROUNDS = 3 };

static int rank, bytes, count;
static unsigned *ours, *window_memory;
static MPI_Win window;

static unsigned word_of(int from, int round, size_t place) {
    return ((unsigned)place + 7919u * (unsigned)(from + 2 * round)) * 2654435761u;
}

static void move(int way) {
    MPI_Request *requests = malloc((size_t)count * sizeof *requests);
    for (int i = 0; i < count; i++) {
        MPI_Aint at = (MPI_Aint)i * bytes;
        char *here = (char *)ours + at;
        if (way == SEND && rank == 0) MPI_Isend(here, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        if (way == SEND && rank == 1)
            MPI_Irecv((char *)window_memory + at, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        if ((way == PUT && rank == 0) || way == PUT_BOTH)
            MPI_Put(here, bytes, MPI_BYTE, 1 - rank, at, bytes, MPI_BYTE, window);
        if (way == GET && rank == 0) MPI_Get(here, bytes, MPI_BYTE, 1, at, bytes, MPI_BYTE, window);
    }
    if (way == SEND) MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    else MPI_Win_flush(1 - rank, window);
    free(requests);
}

static double time_round(int way, int round) {
    size_t words = (size_t)bytes * (size_t)count / sizeof *ours;
    unsigned *source = way == GET ? window_memory : ours, *destination = way == GET ? ours : window_memory;
    for (size_t i = 0; i < words; i++) source[i] = word_of(rank, round, i);
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    move(way);
    double ours_took = MPI_Wtime() - start, took;
    MPI_Allreduce(&ours_took, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Win_sync(window);
    int received = way == PUT_BOTH || rank == (way == GET ? 0 : 1);
    for (size_t i = 0; received && i < words; i++) {
        if (destination[i] == word_of(1 - rank, round, i)) continue;
        fprintf(stderr, "rank %d: word %zu of round %d is wrong\n", rank, i, round);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return took;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    static const char *const names[WAYS] = {"send", "put", "get", "put-both-ways"};
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2 || argc != 3 || (bytes = atoi(argv[1])) <= 0 || (count = atoi(argv[2])) <= 0) {
        fprintf(stderr, "usage: mpiexec -n 2 %s BYTES COUNT\n", argv[0]);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Aint all = (MPI_Aint)bytes * count;
    MPI_Alloc_mem(all, MPI_INFO_NULL, &ours);
    MPI_Win_allocate(all, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_memory, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    time_round(PUT_BOTH, 0);
    for (int way = 0, round = 1; way < WAYS; way++) {
        double seconds[ROUNDS];
        for (int i = 0; i < ROUNDS; i++) seconds[i] = time_round(way, round++);
        qsort(seconds, ROUNDS, sizeof *seconds, ascending);
        if (rank == 0) printf("%s %.2f\n", names[way], (way == PUT_BOTH ? 2 : 1) * 8e-6 * (double)all / seconds[ROUNDS / 2]);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Free_mem(ours);
    return MPI_Finalize();
}
