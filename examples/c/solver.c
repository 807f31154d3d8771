/* Solves a tridiagonal system by Jacobi's iteration, and goes on when ranks die.
 *
 *   mpiexec -n 4 --survive ./solver [STEP]      the last rank kills itself at that step
 *
 * Every rank keeps the last vector that all have agreed on. After a death, the survivors share out the rows again and repeat the step.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 1000, STEPS = 50 };

/* Row i is 4 x[i] - x[i-1] - x[i+1] = b[i], with b chosen so that x[i] = i + 1. */
static double relax(const double *x, int i) {
    double b = i == ROWS - 1 ? 3.0 * ROWS + 1 : 2.0 * (i + 1);
    return (b + (i > 0 ? x[i - 1] : 0) + (i < ROWS - 1 ? x[i + 1] : 0)) / 4;
}

int main(int argc, char **argv) {
    static double x[ROWS], next[ROWS];
    int rank, size;
    MPI_Comm team;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int fatal_step = argc > 1 && rank == size - 1 ? atoi(argv[1]) : -1;
    MPIX_Comm_shrink(MPI_COMM_WORLD, &team);
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);

    for (int step = 0; step < STEPS;) {
        if (step == fatal_step)
            raise(SIGKILL);
        MPI_Comm_rank(team, &rank);
        MPI_Comm_size(team, &size);
        for (int i = 0; i < ROWS; i++)
            next[i] = i % size == rank ? relax(x, i) : 0;
        /* A collective may fail on some ranks only, so they agree on whether to keep its result. */
        int is_whole = MPI_Allreduce(MPI_IN_PLACE, next, ROWS, MPI_DOUBLE, MPI_SUM, team) == MPI_SUCCESS;
        if (MPIX_Comm_agree(team, &is_whole) == MPI_SUCCESS && is_whole) {
            memcpy(x, next, sizeof x);
            step++;
        } else {
            MPI_Comm survivors;
            MPIX_Comm_shrink(team, &survivors);
            MPI_Comm_free(&team);
            team = survivors;
        }
    }

    int wrong = 0;
    for (int i = 0; i < ROWS; i++)
        wrong += x[i] < i + 1 - 1e-9 || x[i] > i + 1 + 1e-9;
    if (rank == 0)
        printf("%d of %d unknowns are right, on %d ranks\n", ROWS - wrong, ROWS, size);
    MPI_Comm_free(&team);
    MPI_Finalize();
    return wrong > 0;
}
