/* The C half of mixed.f90. */
#include <mpi.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

int barriers_seen(void) { return barriers; }

/* Gives the integer that Fortran has cached, and caches an address in its place. */
int swap_attribute(MPI_Fint comm, int key, MPI_Fint *ignored) {
    MPI_Aint *cached;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &cached, &found);
    int value = found && ignored == MPI_F_STATUS_IGNORE ? (int)*cached : -1;
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, (void *)4096);
    return value;
}
