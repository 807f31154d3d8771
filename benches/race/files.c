/* The row of MPI-IO: the ranks write a cube of doubles together. It is cut along its fastest axis, so their runs alternate. */
#define _POSIX_C_SOURCE 200809L
#include "race.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char path[4096];
static MPI_File file;
static unsigned char *slab;
/* The bytes in a row of the cube and in this rank's part of one, where that part begins, and the number of rows. */
static size_t row_len, part_len, part_start, rows;

static void reset(void) {
    for (size_t i = 0; i < rows * part_len; i++) slab[i] = byte_of(0, i / part_len * row_len + part_start + i % part_len);
}

static void step(void) {
    int count = (int)(rows * part_len / sizeof(double));
    if (MPI_File_write_at_all(file, 0, slab, count, MPI_DOUBLE, MPI_STATUS_IGNORE) != MPI_SUCCESS) fail(path, "the write failed");
}

static int is_right(void) {
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    FILE *plain = fopen(path, "rb");
    size_t place = 0;
    while (plain && place < rows * row_len && getc(plain) == byte_of(0, place)) place++;
    if (plain) fclose(plain);
    return place == rows * row_len;
}

static void close_row(void) {
    MPI_File_close(&file);
    free(slab);
}

int open_file_row(const char *name, struct row *row) {
    MPI_Datatype filetype;
    int side;
    if (!is_named(name, "subarray", &side)) return 0;
    int start = side * rank / ranks, width = side * (rank + 1) / ranks - start;
    row_len = (size_t)side * sizeof(double), part_len = (size_t)width * sizeof(double), part_start = (size_t)start * sizeof(double);
    rows = (size_t)side * (size_t)side;
    slab = zeroed(name, rows, part_len);
    snprintf(path, sizeof path, "%s/race-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (rank == 0 && close(mkstemp(path)) != 0) fail(path, "cannot make this file");
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    if (MPI_File_open(WORLD, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file) != MPI_SUCCESS) fail(path, "cannot open this file");
    MPI_Type_create_subarray(3, (int[]){side, side, side}, (int[]){side, side, width}, (int[]){0, 0, start}, MPI_ORDER_C, MPI_DOUBLE, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 0, MPI_DOUBLE, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&filetype);
    *row = (struct row){reset, step, is_right, close_row, 1, 0};
    return 1;
}
