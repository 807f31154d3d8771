/* The last rank ends the job in the way that the argument names, while the others wait for it. */
#include "check.h"

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    int values[2] = {0};
    MPI_Request request;

    if (strcmp(way, "before-init") == 0)
        MPI_Comm_size(WORLD, &size);
    start(MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    if (rank == size - 1) {
        printf("last words, with no end of line");
        if (strcmp(way, "abort") == 0)
            MPI_Abort(WORLD, 42);
        if (strcmp(way, "bad-rank") == 0)
            MPI_Send(values, 1, MPI_INT, 4242, 0, WORLD);
        if (strcmp(way, "in-status") == 0) {
            MPI_Irecv(values, 1, MPI_INT, rank, 0, WORLD, &request);
            MPI_Send((int[]){1, 2}, 2, MPI_INT, rank, 0, WORLD);
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        }
    }
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (strcmp(way, "after-finalize") == 0)
        MPI_Barrier(WORLD);
    printf("survived\n");
    return 0;
}
