/* ft-SIDE: moves a cube of complex numbers one place along each axis, by a Fourier transform and its inverse. Each rank holds a
 * slab, so each transform has an all-to-all of the whole cube in its middle. */
#include "race.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef double complex number;

/* A slab is `depth` planes, of `side` lines, of `side` numbers. */
static int side, depth;
static size_t plane, volume;
static number *input, *slab, *spare, *roots;

/* Without the standard's care for infinities, which is a call. */
static number times(number a, number b) {
    return CMPLX(creal(a) * creal(b) - cimag(a) * cimag(b), creal(a) * cimag(b) + cimag(a) * creal(b));
}

/* Transforms `width` sequences at once, whose elements are `width` apart, by Stockham's method. */
static void transform(number *values, size_t width, int is_inverse) {
    number *from = values, *to = spare;
    size_t run = width;
    for (size_t half = (size_t)side / 2; half > 0; half /= 2, run *= 2) {
        for (size_t k = 0; k < half; k++) {
            number root = roots[k * (size_t)side / (2 * half)];
            if (is_inverse) root = conj(root);
            for (size_t i = 0; i < run; i++) {
                number a = from[k * run + i], b = from[(k + half) * run + i];
                to[2 * k * run + i] = a + b;
                to[(2 * k + 1) * run + i] = times(a - b, root);
            }
        }
        number *used = from;
        from = to, to = used;
    }
    if (from != values) memcpy(values, from, (size_t)side * width * sizeof *values);
}

static void along_lines(int is_inverse) {
    for (size_t at = 0; at < volume; at += (size_t)side) transform(slab + at, 1, is_inverse);
}

static void across_lines(int is_inverse) {
    for (size_t at = 0; at < volume; at += plane) transform(slab + at, (size_t)side, is_inverse);
}

/* Exchanges the two slower axes. */
static void transpose(void) {
    size_t line = (size_t)side * sizeof *slab;
    number *received = spare + volume;
    int count = (int)(2 * volume / (size_t)ranks);
    for (int y = 0; y < side; y++)
        for (int z = 0; z < depth; z++) memcpy(spare + (y * depth + z) * side, slab + (z * side + y) * side, line);
    MPI_Alltoall(spare, count, MPI_DOUBLE, received, count, MPI_DOUBLE, WORLD);
    for (int from = 0; from < ranks; from++)
        for (int y = 0; y < depth; y++)
            memcpy(slab + (y * side + from * depth) * side, received + (from * depth + y) * depth * side, (size_t)depth * line);
}

static void step(void) {
    memcpy(slab, input, volume * sizeof *slab);
    along_lines(0), across_lines(0), transpose(), across_lines(0);
    double scale = 1.0 / ((double)plane * side);
    number *at = slab;
    for (int y = rank * depth; y < (rank + 1) * depth; y++)
        for (int z = 0; z < side; z++)
            for (int x = 0; x < side; x++, at++) *at = scale * times(*at, roots[(x + y + z) & (side - 1)]);
    across_lines(1), transpose(), across_lines(1), along_lines(1);
}

/* What the input holds `back` places before an element of this rank's slab, on each axis. */
static number given(size_t at, size_t back) {
    size_t n = (size_t)side, x = (at + n - back) % n, y = (at / n + n - back) % n;
    size_t z = (at / plane + (size_t)(rank * depth) + n - back) % n, place = (z * n + y) * n + x;
    return CMPLX(byte_of(0, place), byte_of(1, place));
}

static void reset(void) {
    for (size_t at = 0; at < volume; at++) input[at] = given(at, 0);
}

static int is_right(void) {
    for (size_t at = 0; at < volume; at++)
        if (!(cabs(slab[at] - given(at, 1)) < 1e-8)) return 0;
    return 1;
}

static void close_row(void) { free(input); }

int open_ft_row(const char *name, struct row *row) {
    if (!is_named(name, "ft", &side)) return 0;
    if ((side & (side - 1)) != 0 || side % ranks != 0) fail(name, "the side must be a power of two that the ranks divide");
    depth = side / ranks, plane = (size_t)side * (size_t)side, volume = plane * (size_t)depth;
    input = zeroed(name, 4 * volume + (size_t)side, sizeof *input);
    slab = input + volume, spare = slab + volume, roots = spare + 2 * volume;
    for (int k = 0; k < side; k++) roots[k] = cexp(-2 * acos(-1) * I * k / side);
    *row = (struct row){reset, step, is_right, close_row, 1, 0};
    return 1;
}
