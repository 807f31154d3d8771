/* The reductions, with every predefined operation and with operations of the program's own. */
#include "check.h"
#include <complex.h>
#include <stdbool.h>

#define CALL(function, ...) (large ? function##_c(__VA_ARGS__) : function(__VA_ARGS__))

/* Reduces INPUT, an expression of the rank r and the position i, and compares with folding it by FOLD of a and b. */
#define REDUCE(T, datatype, op, INPUT, FOLD)                                                                          \
    do {                                                                                                              \
        T mine[5], result[5];                                                                                         \
        for (int i = 0, r = rank; i < 5; i++)                                                                         \
            mine[i] = (T)(INPUT);                                                                                     \
        MPI_Allreduce(mine, result, 5, datatype, op, WORLD);                                                          \
        for (int i = 0; i < 5; i++) {                                                                                 \
            int r = 0;                                                                                                \
            T a = (T)(INPUT);                                                                                         \
            for (r = 1; r < size; r++) {                                                                              \
                T b = (T)(INPUT);                                                                                     \
                a = (T)(FOLD);                                                                                        \
            }                                                                                                         \
            check(result[i] == a, __FILE__, __LINE__, #op " of " #T);                                                 \
        }                                                                                                             \
    } while (0)
#define ARITHMETIC(T, datatype, UNIT)                                                                                 \
    REDUCE(T, datatype, MPI_SUM, (r + i) % 3 + UNIT, a + b);                                                          \
    REDUCE(T, datatype, MPI_PROD, r == i ? 2 + UNIT : 1, a * b)
#define REAL(T, datatype)                                                                                             \
    ARITHMETIC(T, datatype, 1);                                                                                       \
    REDUCE(T, datatype, MPI_MAX, (r + i) % 5 - 2, a > b ? a : b);                                                     \
    REDUCE(T, datatype, MPI_MIN, (r + i) % 5 - 2, a < b ? a : b)
#define LOGICAL(T, datatype)                                                                                          \
    REDUCE(T, datatype, MPI_LAND, r != 2 * i, a && b);                                                                \
    REDUCE(T, datatype, MPI_LOR, r == 2 * i, a || b);                                                                 \
    REDUCE(T, datatype, MPI_LXOR, r <= i, !a != !b)
#define BITWISE(T, datatype)                                                                                          \
    REDUCE(T, datatype, MPI_BAND, ~(1 << (r + i) % 7), a & b);                                                        \
    REDUCE(T, datatype, MPI_BOR, 1 << (r + i) % 7, a | b);                                                            \
    REDUCE(T, datatype, MPI_BXOR, r * 5 + i, a ^ b)
/* Ties go to the lowest index. */
#define LOCATION(T, datatype)                                                                                         \
    do {                                                                                                              \
        struct { T value; int index; } mine[2] = {{(T)(rank % 2), rank}, {(T)-rank, rank}}, result[2];                \
        MPI_Allreduce(mine, result, 2, datatype, MPI_MAXLOC, WORLD);                                                  \
        CHECK(result[0].value == (size > 1) && result[0].index == (size > 1) && result[1].index == 0);                \
        MPI_Allreduce(mine, result, 2, datatype, MPI_MINLOC, WORLD);                                                  \
        CHECK(result[0].index == 0 && result[1].value == 1 - size && result[1].index == size - 1);                    \
    } while (0)

static void predefined_operations(void) {
    REAL(char, MPI_CHAR);
    REAL(signed char, MPI_SIGNED_CHAR);
    REAL(unsigned char, MPI_UNSIGNED_CHAR);
    REAL(short, MPI_SHORT);
    REAL(unsigned short, MPI_UNSIGNED_SHORT);
    REAL(int, MPI_INT);
    REAL(unsigned, MPI_UNSIGNED);
    REAL(long, MPI_LONG);
    REAL(unsigned long, MPI_UNSIGNED_LONG);
    REAL(long long, MPI_LONG_LONG);
    REAL(unsigned long long, MPI_UNSIGNED_LONG_LONG);
    REAL(int8_t, MPI_INT8_T);
    REAL(uint8_t, MPI_UINT8_T);
    REAL(int16_t, MPI_INT16_T);
    REAL(uint16_t, MPI_UINT16_T);
    REAL(int32_t, MPI_INT32_T);
    REAL(uint32_t, MPI_UINT32_T);
    REAL(int64_t, MPI_INT64_T);
    REAL(uint64_t, MPI_UINT64_T);
    REAL(MPI_Aint, MPI_AINT);
    REAL(MPI_Count, MPI_COUNT);
    REAL(MPI_Offset, MPI_OFFSET);
    REAL(float, MPI_FLOAT);
    REAL(double, MPI_DOUBLE);
    REAL(long double, MPI_LONG_DOUBLE);
    ARITHMETIC(float complex, MPI_C_FLOAT_COMPLEX, I);
    ARITHMETIC(double complex, MPI_C_DOUBLE_COMPLEX, I);
    ARITHMETIC(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, I);
    LOGICAL(int, MPI_INT);
    LOGICAL(bool, MPI_C_BOOL);
    BITWISE(unsigned long, MPI_UNSIGNED_LONG);
    BITWISE(unsigned char, MPI_BYTE);
    LOCATION(float, MPI_FLOAT_INT);
    LOCATION(double, MPI_DOUBLE_INT);
    LOCATION(long double, MPI_LONG_DOUBLE_INT);
    LOCATION(short, MPI_SHORT_INT);
    LOCATION(int, MPI_2INT);
    LOCATION(long, MPI_LONG_INT);
}

/* The composition of maps x -> ax + b modulo 2^32, with a in the high half: associative, and not commutative. */
static uint64_t compose(uint64_t f, uint64_t g) {
    return ((f >> 32) * (g >> 32)) << 32 | (uint32_t)((f >> 32) * g + f);
}

static void compose_all_c(void *in, void *inout, MPI_Count *count, MPI_Datatype *datatype) {
    CHECK(*datatype == MPI_UINT64_T);
    for (MPI_Count i = 0; i < *count; i++)
        ((uint64_t *)inout)[i] = compose(((uint64_t *)in)[i], ((uint64_t *)inout)[i]);
}

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    compose_all_c(in, inout, &(MPI_Count){*count}, datatype);
}

static uint64_t input(int r, int i) { return (uint64_t)(2 * r + 3) << 32 | (uint32_t)(7 * r + i); }

/* Checks positions `first` onwards of the reduction over ranks 0 to `ranks` - 1. */
static void reduced(const uint64_t *result, MPI_Op op, int ranks, int first, int count) {
    for (int i = 0; i < count; i++) {
        uint64_t expected = input(0, first + i);
        for (int r = 1; r < ranks; r++)
            expected = op == MPI_SUM ? expected + input(r, first + i) : compose(expected, input(r, first + i));
        EQUAL(result[i], expected);
    }
}

static void every_reduction(MPI_Op op, int n, int large, int in_place, int root) {
    int total = n * size, first = 0, *counts = allocate(size * sizeof *counts);
    MPI_Count *large_counts = allocate(size * sizeof *large_counts);
    uint64_t *mine = allocate(total * sizeof *mine), *result = allocate(total * sizeof *result);
    const void *from = in_place ? MPI_IN_PLACE : mine;

    for (int r = 0; r < size; r++) {
        large_counts[r] = counts[r] = r % 3 == 1 ? 0 : n;
        first += r < rank ? counts[r] : 0;
    }
    for (int step = 0; step < 6; step++) {
        for (int i = 0; i < total; i++) {
            mine[i] = input(rank, i);
            result[i] = in_place ? mine[i] : 0;
        }
        switch (step) {
        case 0:
            CALL(MPI_Allreduce, from, result, total, MPI_UINT64_T, op, WORLD);
            reduced(result, op, size, 0, total);
            break;
        case 1:
            CALL(MPI_Reduce, rank == root ? from : mine, rank == root ? result : NULL, total, MPI_UINT64_T, op, root,
                 WORLD);
            reduced(result, op, size, 0, rank == root ? total : 0);
            break;
        case 2:
            CALL(MPI_Scan, from, result, total, MPI_UINT64_T, op, WORLD);
            reduced(result, op, rank + 1, 0, total);
            break;
        case 3:
            CALL(MPI_Exscan, from, result, total, MPI_UINT64_T, op, WORLD);
            reduced(result, op, rank, 0, rank ? total : 0);
            break;
        case 4:
            CALL(MPI_Reduce_scatter_block, from, result, n, MPI_UINT64_T, op, WORLD);
            reduced(result, op, size, rank * n, n);
            break;
        case 5:
            CALL(MPI_Reduce_scatter, from, result, large ? (void *)large_counts : counts, MPI_UINT64_T, op, WORLD);
            reduced(result, op, size, first, counts[rank]);
            break;
        }
        for (int i = 0; i < total; i++)
            EQUAL(mine[i], input(rank, i));
    }
    for (int i = 0; i < total; i++) {
        mine[i] = input(0, i);
        result[i] = input(1, i);
    }
    CALL(MPI_Reduce_local, mine, result, total, MPI_UINT64_T, op);
    reduced(result, op, 2, 0, total);
    free(counts);
    free(large_counts);
    free(mine);
    free(result);
}

int main(void) {
    MPI_Op ops[3] = {MPI_SUM};
    int commutative;

    start(MPI_THREAD_SINGLE);
    predefined_operations();
    MPI_Op_create(compose_all, 0, &ops[1]);
    MPI_Op_create_c(compose_all_c, 0, &ops[2]);
    for (int i = 0; i < 3; i++) {
        MPI_Op_commutative(ops[i], &commutative);
        EQUAL(commutative, i == 0);
        CHECK(MPI_Op_fromint(MPI_Op_toint(ops[i])) == ops[i]);
        every_reduction(ops[i], 0, 0, 0, 0);
        for (int way = 0; way < 4; way++)
            every_reduction(ops[i], 3, way / 2, way % 2, way % size);
        every_reduction(ops[i], 10000 / size, 0, i % 2, size - 1);
    }
    MPI_Op_free(&ops[1]);
    MPI_Op_free(&ops[2]);
    CHECK(ops[1] == MPI_OP_NULL);
    return finish();
}
