/* cg-ORDER: conjugate gradients on a sparse matrix whose entries lie all over it. Each rank holds some columns, so a product
 * ends in an exchange of partial sums with every other rank, and each iteration has two sums of one number. */
#include "race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BANDS = 8, ITERATIONS = 25 };

static int order, share, first;
/* The rows of each of this rank's columns that are -1. The diagonal outweighs them, which makes the matrix definite. */
static int (*rows)[2 * BANDS];
static const double DIAGONAL = 2 * BANDS + 4;
static double *b, *x, *r, *p, *q, *sums, *theirs;

static double solution(int row) { return byte_of(0, (size_t)row); }

static void multiply(const double *from, double *into) {
    memset(sums, 0, (size_t)order * sizeof *sums);
    for (int column = 0; column < share; column++)
        for (int k = 0; k < 2 * BANDS; k++) sums[rows[column][k]] -= from[column];
    for (int i = 0; i < share; i++) into[i] = DIAGONAL * from[i] + sums[first + i];
    for (int distance = 1; distance < ranks; distance++) {
        int to = (rank + distance) % ranks, source = (rank + ranks - distance) % ranks;
        MPI_Request request;
        MPI_Irecv(theirs, share, MPI_DOUBLE, source, 0, WORLD, &request);
        MPI_Send(sums + to * share, share, MPI_DOUBLE, to, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < share; i++) into[i] += theirs[i];
    }
}

static double dot(const double *left, const double *right) {
    double own = 0, all;
    for (int i = 0; i < share; i++) own += left[i] * right[i];
    MPI_Allreduce(&own, &all, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return all;
}

static void solve(void) {
    for (int i = 0; i < share; i++) x[i] = 0, r[i] = p[i] = b[i];
    double residual = dot(r, r);
    for (int iteration = 0; iteration < ITERATIONS && residual > 0; iteration++) {
        multiply(p, q);
        double step = residual / dot(p, q), last = residual;
        for (int i = 0; i < share; i++) x[i] += step * p[i], r[i] -= step * q[i];
        residual = dot(r, r);
        for (int i = 0; i < share; i++) p[i] = r[i] + residual / last * p[i];
    }
}

/* The matrix is symmetric, so the right-hand side needs no message. */
static void reset(void) {
    for (int i = 0; i < share; i++) {
        b[i] = DIAGONAL * solution(first + i);
        for (int k = 0; k < 2 * BANDS; k++) b[i] -= solution(rows[i][k]);
    }
}

static int is_right(void) {
    for (int i = 0; i < share; i++)
        if (!(fabs(x[i] - solution(first + i)) < 1e-4)) return 0;
    return 1;
}

static void close_row(void) {
    free(rows);
    free(b);
}

int open_cg_row(const char *name, struct row *row) {
    if (!is_named(name, "cg", &order)) return 0;
    if (order % ranks != 0) fail(name, "the order must be a multiple of the number of ranks");
    share = order / ranks, first = rank * share;
    rows = zeroed(name, (size_t)share, sizeof *rows);
    b = zeroed(name, 6 * (size_t)share + (size_t)order, sizeof *b);
    x = b + share, r = x + share, p = r + share, q = p + share, theirs = q + share, sums = theirs + share;
    for (int column = 0; column < share; column++)
        for (int k = 0; k < BANDS; k++) {
            int offset = (int)((k + 1u) * 2654435761u % (unsigned)order);
            rows[column][2 * k] = (first + column + offset) % order;
            rows[column][2 * k + 1] = (first + column + order - offset) % order;
        }
    *row = (struct row){reset, solve, is_right, close_row, 1, 0};
    return 1;
}
