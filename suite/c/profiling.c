/* A tool that defines MPI_ functions sees the program's calls, and none of the library's own work. */
#include "check.h"

static int sends, receives, waits, reductions;

int MPI_Isend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    sends++;
    return PMPI_Isend(buf, count, type, dest, tag, comm, request);
}

int MPI_Recv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status) {
    receives++;
    return PMPI_Recv(buf, count, type, source, tag, comm, status);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    waits++;
    return PMPI_Wait(request, status);
}

int MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    reductions++;
    return PMPI_Allreduce(from, to, count, type, op, comm);
}

int main(void) {
    MPI_Request request;
    MPI_Comm comm;
    int value;

    start(MPI_THREAD_SINGLE);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Isend(&rank, 1, MPI_INT, right, 0, comm, &request);
    MPI_Recv(&value, 1, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, left, 0, right, 0, comm, MPI_STATUS_IGNORE);
    EQUAL(value, rank);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, comm);
    EQUAL(value, size - 1);
    MPI_Comm_free(&comm);
    finish();
    CHECK(sends == 1 && receives == 1 && waits == 1 && reductions == 1);
    return 0;
}
