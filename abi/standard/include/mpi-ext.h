/* Programs written for Open MPI include this for the MPIX_ functions, which mpi.h declares. */
#include "mpi.h"
