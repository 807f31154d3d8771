/* Collectives on derived datatypes. */
#include "check.h"

enum { GAP = -1 };

static int *gaps(int ints) {
    return memset(allocate(ints * sizeof(int)), GAP, ints * sizeof(int));
}

/* Commits `type` within new bounds, given in ints, and frees it. */
static MPI_Datatype resized(MPI_Datatype type, MPI_Aint lb, MPI_Aint extent) {
    MPI_Datatype bounded;
    MPI_Type_create_resized(type, lb * 4, extent * 4, &bounded);
    MPI_Type_free(&type);
    MPI_Type_commit(&bounded);
    return bounded;
}

/* The matrix has a column for each rank, and one more that is never written. */
static void columns_are(int *matrix, int rows, int step, int offset) {
    for (int i = 0; i < rows * (size + 1); i++) {
        int row = i / (size + 1), column = i % (size + 1);
        EQUAL(matrix[i], column == size ? GAP : row * 1000 + column * step + offset);
    }
}

static void columns(int rows) {
    int cells = rows * (size + 1), root = size - 1;
    int *matrix = gaps(cells), *other = gaps(cells), *mine = gaps(rows), *ones = gaps(size), *places = gaps(size);
    MPI_Datatype column;

    MPI_Type_vector(rows, 1, size + 1, MPI_INT, &column);
    column = resized(column, 0, 1);
    for (int i = 0; i < rows; i++)
        mine[i] = i * 1000 + rank;
    for (int i = 0; i < size; i++)
        ones[i] = 1, places[i] = size - 1 - i;

    MPI_Gather(mine, rows, MPI_INT, matrix, 1, column, root, WORLD);
    MPI_Bcast(matrix, size, column, root, WORLD);
    columns_are(matrix, rows, 1, 0);
    MPI_Scatterv(matrix, ones, places, column, mine, rows, MPI_INT, 0, WORLD);
    MPI_Allgather(mine, rows, MPI_INT, other, 1, column, WORLD);
    columns_are(other, rows, -1, size - 1);
    MPI_Alltoall(matrix, 1, column, other, 1, column, WORLD);
    columns_are(other, rows, 0, rank);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, other, 1, column, WORLD);
    columns_are(other, rows, 1, 0);
    MPI_Scatter(matrix, 1, column, other + size - 1 - rank, 1, column, root, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, other, ones, places, column, WORLD);
    columns_are(other, rows, -1, size - 1);
    MPI_Reduce_local(matrix, other, size, column, MPI_SUM);
    for (int i = 0; i < cells; i++)
        EQUAL(other[i], i % (size + 1) == size ? GAP : i / (size + 1) * 2000 + size - 1);
    MPI_Allreduce(matrix, other, size, column, MPI_MAX, WORLD);
    columns_are(other, rows, 1, 0);
    MPI_Type_free(&column);
    free(matrix), free(other), free(mine), free(ones), free(places);
}

static MPI_Datatype int_at(const int *place) {
    MPI_Datatype type;
    MPI_Aint address;

    MPI_Get_address(place, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Both sides are MPI_BOTTOM, which is no overlap. */
static void absolute_addresses(void) {
    int *out = gaps(size), *in = gaps(size), *ones = gaps(size), *zeros = allocate(size * sizeof(int));
    int *places = gaps(size);
    MPI_Datatype *sent = allocate(2 * size * sizeof *sent), *received = sent + size;

    for (int i = 0; i < size; i++) {
        out[i] = 100 * rank + i, ones[i] = 1, places[i] = size - 1 - i;
        sent[i] = int_at(out + i), received[i] = int_at(in + i);
    }
    MPI_Alltoallw(MPI_BOTTOM, ones, zeros, sent, MPI_BOTTOM, ones, zeros, received, WORLD);
    for (int i = 0; i < size; i++)
        EQUAL(in[i], 100 * i + rank);
    MPI_Allgatherv(MPI_BOTTOM, 1, sent[0], MPI_BOTTOM, ones, places, received[0], WORLD);
    for (int i = 0; i < size; i++)
        EQUAL(in[size - 1 - i], 100 * i);
    MPI_Allgather(MPI_BOTTOM, 1, sent[0], MPI_BOTTOM, 1, received[0], WORLD);
    for (int i = 0; i < size; i++)
        EQUAL(in[i], 100 * i);
    for (int i = 0; i < 2 * size; i++)
        MPI_Type_free(&sent[i]);
    free(out), free(in), free(ones), free(zeros), free(places), free(sent);
}

/* An element is the first and last rank of a range, two ints apart. Joining ranges does not commute. */
static MPI_Datatype range;

static int *element(void *base, int index) {
    MPI_Aint lb, extent, first, span;
    MPI_Type_get_extent(range, &lb, &extent);
    MPI_Type_get_true_extent(range, &first, &span);
    return (int *)((intptr_t)base + first + index * extent);
}

static void join(void *input, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == range);
    for (int i = 0; i < *count; i++) {
        EQUAL(element(input, i)[2] + 1, element(inout, i)[0]);
        element(inout, i)[0] = element(input, i)[0];
    }
}

/* Sees that `count` elements hold the ranks up to `last`, and that nothing else in `memory` was written. */
static void joined(int *memory, int cells, void *base, int count, int from, int last) {
    for (int i = 0; i < count; i++) {
        CHECK(element(base, i)[0] == from + i && element(base, i)[2] == from + i + last);
        element(base, i)[0] = element(base, i)[2] = GAP;
    }
    for (int i = 0; i < cells; i++)
        EQUAL(memory[i], GAP);
}

/* The elements are `step` ints apart, and the first is `offset` bytes from the buffer's address. */
static void reductions(int each, int step, MPI_Aint offset, int from_bottom) {
    int count = each * size, cells = 4 * count, *in = gaps(cells), *out = gaps(cells), start = step < 0 ? cells - 4 : 0;
    void *input, *output;
    MPI_Op op;

    if (from_bottom)
        MPI_Get_address(out + start, &offset);
    input = (void *)((intptr_t)(in + start) - offset), output = (void *)((intptr_t)(out + start) - offset);
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){offset, offset + 8}, MPI_INT, &range);
    range = resized(range, offset / 4, step);
    MPI_Op_create(join, 0, &op);
    for (int i = 0; i < count; i++)
        element(input, i)[0] = element(input, i)[2] = i + rank;

    MPI_Allreduce(input, output, count, range, op, WORLD);
    joined(out, cells, output, count, 0, size - 1);
    MPI_Reduce(input, output, count, range, op, size / 2, WORLD);
    joined(out, cells, output, rank == size / 2 ? count : 0, 0, size - 1);
    MPI_Scan(input, output, count, range, op, WORLD);
    joined(out, cells, output, count, 0, rank);
    MPI_Exscan(input, output, count, range, op, WORLD);
    joined(out, cells, output, rank ? count : 0, 0, rank - 1);
    MPI_Reduce_scatter_block(input, output, each, range, op, WORLD);
    joined(out, cells, output, each, rank * each, size - 1);
    memcpy(out, in, cells * sizeof(int));
    MPI_Allreduce(MPI_IN_PLACE, output, count, range, op, WORLD);
    joined(out, cells, output, count, 0, size - 1);
    MPI_Op_free(&op);
    MPI_Type_free(&range);
    free(in), free(out);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    columns(3);
    columns(3000);
    absolute_addresses();
    for (int each = 1; each <= 1500; each += 1499) {
        reductions(each, 4, 0, 0);
        reductions(each, 4, -100000, 0);
        reductions(each, -4, 40, 0);
        reductions(each, 3, 0, 1);
    }
    return finish();
}
