/* Blocked LU factorisation, in which ranks fetch the blocks that they need under passive locks.
 *
 *     mpicc -O2 lu.c -o lu && mpiexec -n 4 ./lu [ORDER [allocate|create]]
 *
 * The matrix is cut into square blocks, and its columns of blocks are dealt out to the ranks' windows. In step k:
 *
 *     owner of column k     factor it, and say so ──┐   update its later columns
 *     every other rank                              └─► lock, get the blocks, unlock; update its later columns
 *
 * The owner of column k + 1 updates and factors that one first. So a column is ready a step early, and its owner is
 * computing when the others come for it. The matrix is diagonally dominant, so it needs no pivoting.
 */
#include <float.h>
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

enum { SIDE = 64, LARGEST_ORDER = 65536 };

/* By rows. */
typedef double block[SIDE][SIDE];

static int rank, size, order = 1024;
/* The blocks along each side of the matrix. */
static int blocks;
/* This rank's columns, one after another. */
static block *matrix;
static MPI_Win window;

static void *allocate(size_t count, size_t each) {
    void *memory = calloc(count + 1, each);
    if (!memory) {
        fprintf(stderr, "lu: out of memory; choose a smaller order\n");
        MPI_Abort(WORLD, 1);
    }
    return memory;
}

static int owner(int column) { return column % size; }

/* Where a column starts in its owner's window, in blocks. */
static MPI_Aint place(int column) { return (MPI_Aint)(column / size) * blocks; }

/* An identity matrix fills the last blocks up. */
static double entry(int row, int column) {
    if (row >= order || column >= order)
        return row == column;
    uint64_t mixed = ((uint64_t)row * order + column + 1) * 0x9e3779b97f4a7c15u;
    double random = (double)((mixed ^ mixed >> 29) * 0x9e3779b97f4a7c15u >> 11) / 0x1p53 - 0.5;
    return row == column ? order + random : random;
}

static void fill(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    for (int column = rank; column < blocks; column += size)
        for (int i = 0; i < blocks * SIDE; i++)
            for (int j = 0; j < SIDE; j++)
                matrix[place(column) + i / SIDE][i % SIDE][j] = entry(i, column * SIDE + j);
    MPI_Win_unlock(rank, window);
}

static void subtract_row(double *restrict row, double factor, const double *restrict other) {
    for (int j = 0; j < SIDE; j++)
        row[j] -= factor * other[j];
}

/* Turns column k, from its diagonal down, into its part of L and U. Then the others may fetch it. */
static void factor(int k, MPI_Request *announcements) {
    block *column = matrix + place(k), *diagonal = column + k;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    for (int i = k * SIDE; i < blocks * SIDE; i++) {
        double *row = column[i / SIDE][i % SIDE];
        for (int p = 0; p < SIDE && k * SIDE + p < i; p++) {
            double multiplier = row[p] /= (*diagonal)[p][p];
            for (int j = p + 1; j < SIDE; j++)
                row[j] -= multiplier * (*diagonal)[p][j];
        }
    }
    MPI_Win_unlock(rank, window);
    for (int other = 0; other < size; other++) {
        MPI_Wait(&announcements[other], MPI_STATUS_IGNORE);
        if (other != rank)
            MPI_Isend(NULL, 0, MPI_BYTE, other, 0, WORLD, &announcements[other]);
    }
}

/* Copies the blocks of column k, from its diagonal down, to the same places in `room`. */
static void fetch(int k, block *room) {
    MPI_Win_lock(MPI_LOCK_SHARED, owner(k), 0, window);
    for (int i = k; i < blocks; i++)
        MPI_Get(room + i, SIDE * SIDE, MPI_DOUBLE, owner(k), place(k) + i, SIDE * SIDE, MPI_DOUBLE, window);
    MPI_Win_unlock(owner(k), window);
}

/* Applies the factored column k to a later one: solves for its block of U, and subtracts from the blocks below. */
static void update(block *column, int k, block *factored) {
    for (int b = k; b < blocks; b++)
        for (int i = 0; i < SIDE; i++)
            for (int p = 0; p < (b == k ? i : SIDE); p++)
                subtract_row(column[b][i], factored[b][i][p], column[k][p]);
}

/* Returns the time spent in fetching. */
static double factorise(void) {
    block *room = allocate(blocks, sizeof *room);
    MPI_Request *announcements = allocate(size, sizeof *announcements);
    double fetching = 0;
    for (int other = 0; other < size; other++)
        announcements[other] = MPI_REQUEST_NULL;
    if (owner(0) == rank)
        factor(0, announcements);
    for (int k = 0; k < blocks; k++) {
        /* This rank's first column after k. */
        int later = k + 1 + (rank + size - owner(k + 1)) % size;
        if (owner(k) != rank) {
            MPI_Recv(NULL, 0, MPI_BYTE, owner(k), 0, WORLD, MPI_STATUS_IGNORE);
            double start = MPI_Wtime();
            if (later < blocks)
                fetch(k, room);
            fetching += MPI_Wtime() - start;
        }
        for (; later < blocks; later += size) {
            update(matrix + place(later), k, owner(k) == rank ? matrix + place(k) : room);
            if (later == k + 1)
                factor(later, announcements);
        }
    }
    for (int other = 0; other < size; other++)
        MPI_Wait(&announcements[other], MPI_STATUS_IGNORE);
    free(announcements);
    free(room);
    return fetching;
}

enum part { WHOLE, UPPER, LOWER };

/* Multiplies a vector by the original matrix, or by one of its factors. The diagonal of L is ones. */
static double *times(enum part part, const double *vector) {
    double *product = allocate((size_t)blocks * SIDE, sizeof *product);
    for (int column = rank; column < blocks; column += size)
        for (int i = 0; i < blocks * SIDE; i++)
            for (int j = column * SIDE; j < (column + 1) * SIDE; j++) {
                int is_stored = part == UPPER ? i <= j : i > j;
                double stored = matrix[place(column) + i / SIDE][i % SIDE][j % SIDE];
                product[i] += vector[j] * (part == WHOLE ? entry(i, j) : is_stored ? stored : i == j);
            }
    MPI_Allreduce(MPI_IN_PLACE, product, blocks * SIDE, MPI_DOUBLE, MPI_SUM, WORLD);
    return product;
}

/* Whether L (U x) = A x, within rounding, for a vector x with no zeros. */
static int is_right(void) {
    double *x = allocate((size_t)blocks * SIDE, sizeof *x);
    int right = 1;
    for (int j = 0; j < blocks * SIDE; j++)
        x[j] = 1 + j % 7 / 7.0;
    double *ax = times(WHOLE, x), *ux = times(UPPER, x), *lux = times(LOWER, ux);
    for (int i = 0; i < blocks * SIDE; i++)
        right &= fabs(lux[i] - ax[i]) <= 16 * DBL_EPSILON * order * order;
    free(x);
    free(ax);
    free(ux);
    free(lux);
    return right;
}

static int parse(int argc, char **argv, int *is_created) {
    char *end = "";
    long wanted = argc > 1 ? strtol(argv[1], &end, 10) : order;
    order = (int)wanted;
    *is_created = argc > 2 && strcmp(argv[2], "create") == 0;
    int has_flavour = argc < 3 || *is_created || strcmp(argv[2], "allocate") == 0;
    return argc < 4 && !*end && wanted >= 1 && wanted <= LARGEST_ORDER && has_flavour;
}

int main(int argc, char **argv) {
    int is_created;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (!parse(argc, argv, &is_created)) {
        if (rank == 0)
            fprintf(stderr, "usage: lu [ORDER [allocate|create]], with an order from 1 to %d\n", LARGEST_ORDER);
        MPI_Finalize();
        return 2;
    }

    blocks = (order + SIDE - 1) / SIDE;
    size_t mine = (size_t)((blocks + size - 1 - rank) / size) * blocks;
    MPI_Aint bytes = (MPI_Aint)(mine * sizeof(block));
    if (is_created)
        MPI_Win_create(matrix = allocate(mine, sizeof(block)), bytes, sizeof(block), MPI_INFO_NULL, WORLD, &window);
    else
        MPI_Win_allocate(bytes, sizeof(block), MPI_INFO_NULL, WORLD, &matrix, &window);
    fill();

    MPI_Barrier(WORLD);
    double start = MPI_Wtime(), fetching = factorise();

    /* The slowest rank's times, and whether any rank found the factors wrong. */
    double outcome[3] = {MPI_Wtime() - start, fetching};
    outcome[2] = !is_right();
    MPI_Allreduce(MPI_IN_PLACE, outcome, 3, MPI_DOUBLE, MPI_MAX, WORLD);
    if (rank == 0) {
        printf("%d x %d on %d ranks: %s\n", order, order, size, outcome[2] ? "WRONG RESULT" : "verified");
        printf("time     %10.3f ms\nfetching %10.3f ms\n", outcome[0] * 1e3, outcome[1] * 1e3);
        fflush(stdout);
    }
    MPI_Win_free(&window);
    if (is_created)
        free(matrix);
    MPI_Finalize();
    return outcome[2] != 0;
}
