/* mg-SIDE: multigrid V-cycles for a screened Poisson equation on a periodic cube. Each rank holds a slab, and exchanges its two
 * faces before each sweep, so the messages run from a whole plane down to a few numbers. */
#include "race.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CYCLES = 4, SWEEPS = 2, MOST_LEVELS = 16 };

/* Each array has a plane more before and after the slab. The equation is (6 + screening) u - neighbours = f. */
static struct level {
    int side, depth, plane;
    double screening, *u, *f, *r;
} levels[MOST_LEVELS];
static int level_count;
static double residual;

static void exchange(const struct level *l) {
    int below = (rank + ranks - 1) % ranks, above = (rank + 1) % ranks;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(l->u - l->plane, l->plane, MPI_DOUBLE, below, 0, WORLD, &requests[0]);
    MPI_Irecv(l->u + l->depth * l->plane, l->plane, MPI_DOUBLE, above, 1, WORLD, &requests[1]);
    MPI_Send(l->u + (l->depth - 1) * l->plane, l->plane, MPI_DOUBLE, above, 0, WORLD);
    MPI_Send(l->u, l->plane, MPI_DOUBLE, below, 1, WORLD);
    MPI_Waitall(2, requests, statuses);
}

/* Leaves f minus the operator applied to u in r. The planes around u are filled. */
static void subtract(const struct level *l) {
    int n = l->side, last = n - 1;
    for (int z = 0; z < l->depth; z++)
        for (int y = 0; y < n; y++) {
            int at = (z * n + y) * n;
            const double *u = l->u + at, *before = l->u + (z * n + ((y - 1) & last)) * n, *after = l->u + (z * n + ((y + 1) & last)) * n;
            for (int x = 0; x < n; x++)
                l->r[at + x] = l->f[at + x] - (6 + l->screening) * u[x] + u[(x - 1) & last] + u[(x + 1) & last] + before[x] +
                               after[x] + u[x - l->plane] + u[x + l->plane];
        }
}

static void smooth(const struct level *l) {
    double weight = 1 / (7 + l->screening);
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        exchange(l), subtract(l);
        for (int at = 0; at < l->depth * l->plane; at++) l->u[at] += weight * l->r[at];
    }
}

static void clear(const struct level *l, double *values) { memset(values, 0, (size_t)(l->depth * l->plane) * sizeof *values); }

/* Sums the residuals of each eight cells into the coarser level, or hands its correction back to them. */
static void transfer(const struct level *fine, int is_downwards) {
    const struct level *coarse = fine + 1;
    for (int z = 0, at = 0; z < fine->depth; z++)
        for (int y = 0; y < fine->side; y++)
            for (int x = 0, line = (z / 2 * coarse->side + y / 2) * coarse->side; x < fine->side; x++, at++) {
                if (is_downwards) coarse->f[line + x / 2] += fine->r[at] / 2;
                else fine->u[at] += coarse->u[line + x / 2];
            }
}

static void cycle(const struct level *l) {
    smooth(l);
    if (l + 1 < levels + level_count) {
        exchange(l), subtract(l);
        clear(l + 1, l[1].u), clear(l + 1, l[1].f);
        transfer(l, 1), cycle(l + 1), transfer(l, 0);
    }
    smooth(l);
}

static void solve(void) {
    clear(levels, levels->u);
    for (int i = 0; i < CYCLES; i++) {
        double own = 0;
        cycle(levels);
        for (int at = 0; at < levels->depth * levels->plane; at++) own += levels->r[at] * levels->r[at];
        MPI_Allreduce(&own, &residual, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
}

static double solution(int at) {
    int cube = levels->side * levels->plane;
    return byte_of(0, (size_t)((rank * levels->depth * levels->plane + at + cube) % cube));
}

/* Each rank can work out the solution beyond its slab, so the right-hand side needs no message. */
static void reset(void) {
    for (int at = -levels->plane; at < (levels->depth + 1) * levels->plane; at++) levels->u[at] = solution(at);
    clear(levels, levels->f), subtract(levels);
    for (int at = 0; at < levels->depth * levels->plane; at++) levels->f[at] = -levels->r[at];
}

static int is_right(void) {
    for (int at = 0; at < levels->depth * levels->plane; at++)
        if (!(fabs(levels->u[at] - solution(at)) < 0.1)) return 0;
    return isfinite(residual);
}

static void close_row(void) {
    for (int i = 0; i < level_count; i++) free(levels[i].u - levels[i].plane);
}

int open_mg_row(const char *name, struct row *row) {
    int side;
    if (!is_named(name, "mg", &side)) return 0;
    if ((side & (side - 1)) != 0 || side % ranks != 0) fail(name, "the side must be a power of two that the ranks divide");
    level_count = 0;
    for (double screening = 0.25; side >= ranks; side /= 2, screening *= 4) {
        int plane = side * side, whole = (side / ranks + 2) * plane;
        double *u = (double *)zeroed(name, 3 * (size_t)whole, sizeof *u) + plane;
        levels[level_count++] = (struct level){side, side / ranks, plane, screening, u, u + whole, u + 2 * whole};
    }
    *row = (struct row){reset, solve, is_right, close_row, 1, 0};
    return 1;
}
