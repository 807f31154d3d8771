/* Each constructor's type map, bounds and contents, and packing. No message is sent. */
#include "check.h"
#include <stddef.h>

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})

enum { ORIGIN = 100, CELLS = 300, BLOCK = MPI_DISTRIBUTE_BLOCK, CYCLIC = MPI_DISTRIBUTE_CYCLIC };
enum { DEFAULT = MPI_DISTRIBUTE_DFLT_DARG };

static MPI_Datatype type;
static char text[1000];

static void same(const char *actual, const char *expected, int line) {
    if (strcmp(actual, expected) != 0)
        fprintf(stderr, "got    \"%s\"\nwanted \"%s\"\n", actual, expected);
    check(strcmp(actual, expected) == 0, __FILE__, line, "the description");
}

#define SAY(...) sprintf(text + strlen(text), __VA_ARGS__)

/* "LB EXTENT: CELLS", for a type of ints. The bounds are in bytes, and the cells are those that two elements pick. */
static const char *map(MPI_Datatype datatype) {
    int cells[CELLS], packed[CELLS], back[CELLS] = {0}, position = 0, read = 0, bytes, written = 0;
    MPI_Aint lb, extent;

    for (int i = 0; i < CELLS; i++)
        cells[i] = i;
    MPI_Type_commit(&datatype);
    MPI_Pack(cells + ORIGIN, 2, datatype, packed, sizeof packed, &position, WORLD);
    MPI_Pack_size(2, datatype, WORLD, &bytes);
    MPI_Unpack(packed, position, &read, back + ORIGIN, 2, datatype, WORLD);
    CHECK(position == bytes && read == bytes);
    MPI_Type_get_extent(datatype, &lb, &extent);
    sprintf(text, "%ld %ld:", (long)lb, (long)extent);
    for (int i = 0; i < bytes / 4; i++) {
        SAY(" %d", packed[i] - ORIGIN);
        EQUAL(back[packed[i]], packed[i]);
    }
    for (int i = 0; i < CELLS; i++)
        written += back[i] != 0;
    EQUAL(written, bytes / 4);
    return text;
}

/* The arguments that made a type: i for an int, a for an address, c for a large count, and t for MPI_INT. */
static const char *contents(MPI_Datatype datatype, int combiner) {
    MPI_Count n[4], counts[20];
    MPI_Aint addresses[2][20] = {0};
    MPI_Datatype types[2][20] = {0};
    int ints[2][20] = {0}, small[3], actual;

    MPI_Type_get_envelope_c(datatype, &n[0], &n[1], &n[2], &n[3], &actual);
    EQUAL(actual, combiner);
    MPI_Type_get_contents_c(datatype, n[0], n[1], n[2], n[3], ints[0], addresses[0], counts, types[0]);
    if (n[2] == 0) {
        MPI_Type_get_envelope(datatype, &small[0], &small[1], &small[2], &actual);
        CHECK(small[0] == n[0] && small[1] == n[1] && small[2] == n[3] && actual == combiner);
        MPI_Type_get_contents(datatype, 20, 20, 20, ints[1], addresses[1], types[1]);
        CHECK(!memcmp(ints[0], ints[1], sizeof *ints) && !memcmp(addresses[0], addresses[1], sizeof *addresses));
        CHECK(!memcmp(types[0], types[1], sizeof *types));
    }
    text[0] = 0;
    for (int i = 0; i < n[0]; i++)
        SAY("i%d ", ints[0][i]);
    for (int i = 0; i < n[1]; i++)
        SAY("a%ld ", (long)addresses[0][i]);
    for (int i = 0; i < n[2]; i++)
        SAY("c%lld ", (long long)counts[i]);
    for (int i = 0; i < n[3]; i++)
        SAY(types[0][i] == MPI_INT ? "t" : "?");
    return text;
}

static void is(int combiner, const char *arguments, const char *cells, int line) {
    if (arguments)
        same(contents(type, combiner), arguments, line);
    same(map(type), cells, line);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

#define IS(combiner, arguments, cells) is(MPI_COMBINER_##combiner, arguments, cells, __LINE__)
#define PICKS(cells) is(0, NULL, cells, __LINE__)

static void constructors(void) {
    MPI_Type_dup(MPI_INT, &type);
    IS(DUP, "t", "0 4: 0 1");
    MPI_Type_contiguous(2, MPI_INT, &type);
    IS(CONTIGUOUS, "i2 t", "0 8: 0 1 2 3");
    MPI_Type_contiguous_c(2, MPI_INT, &type);
    IS(CONTIGUOUS, "c2 t", "0 8: 0 1 2 3");
    MPI_Type_vector(2, 1, 3, MPI_INT, &type);
    IS(VECTOR, "i2 i1 i3 t", "0 16: 0 3 4 7");
    MPI_Type_vector_c(2, 1, -3, MPI_INT, &type);
    IS(VECTOR, "c2 c1 c-3 t", "-12 16: 0 -3 4 1");
    MPI_Type_create_hvector(2, 2, -12, MPI_INT, &type);
    IS(HVECTOR, "i2 i2 a-12 t", "-12 20: 0 1 -3 -2 5 6 2 3");
    MPI_Type_create_hvector_c(2, 1, 8, MPI_INT, &type);
    IS(HVECTOR, "c2 c1 c8 t", "0 12: 0 2 3 5");
    MPI_Type_indexed(3, INTS(1, 0, 2), INTS(4, -50, 1), MPI_INT, &type);
    IS(INDEXED, "i3 i1 i0 i2 i4 i-50 i1 t", "4 16: 4 1 2 8 5 6");
    MPI_Type_indexed_c(2, COUNTS(1, 2), COUNTS(4, 1), MPI_INT, &type);
    IS(INDEXED, "c2 c1 c2 c4 c1 t", "4 16: 4 1 2 8 5 6");
    MPI_Type_create_hindexed(2, INTS(2, 1), AINTS(-8, 4), MPI_INT, &type);
    IS(HINDEXED, "i2 i2 i1 a-8 a4 t", "-8 16: -2 -1 1 2 3 5");
    MPI_Type_create_hindexed_c(1, COUNTS(2), COUNTS(12), MPI_INT, &type);
    IS(HINDEXED, "c1 c2 c12 t", "12 8: 3 4 5 6");
    MPI_Type_create_indexed_block(2, 1, INTS(2, 0), MPI_INT, &type);
    IS(INDEXED_BLOCK, "i2 i1 i2 i0 t", "0 12: 2 0 5 3");
    MPI_Type_create_indexed_block_c(2, 1, COUNTS(2, 0), MPI_INT, &type);
    IS(INDEXED_BLOCK, "c2 c1 c2 c0 t", "0 12: 2 0 5 3");
    MPI_Type_create_hindexed_block(2, 1, AINTS(8, 0), MPI_INT, &type);
    IS(HINDEXED_BLOCK, "i2 i1 a8 a0 t", "0 12: 2 0 5 3");
    MPI_Type_create_hindexed_block_c(2, 1, COUNTS(8, 0), MPI_INT, &type);
    IS(HINDEXED_BLOCK, "c2 c1 c8 c0 t", "0 12: 2 0 5 3");
    MPI_Type_create_struct(2, INTS(1, 2), AINTS(12, 0), TYPES(MPI_INT, MPI_INT), &type);
    IS(STRUCT, "i2 i1 i2 a12 a0 tt", "0 16: 3 0 1 7 4 5");
    MPI_Type_create_struct_c(2, COUNTS(1, 2), COUNTS(12, 0), TYPES(MPI_INT, MPI_INT), &type);
    IS(STRUCT, "c2 c1 c2 c12 c0 tt", "0 16: 3 0 1 7 4 5");
    MPI_Type_create_resized(MPI_INT, -4, 12, &type);
    IS(RESIZED, "a-4 a12 t", "-4 12: 0 3");
    MPI_Type_create_resized_c(MPI_INT, 0, -8, &type);
    IS(RESIZED, "c0 c-8 t", "0 -8: 0 -2");
}

/* The ABI fixes the constants in the contents: the orders are 12 and 15, and the distributions 16 to 19. */
static void arrays(void) {
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 1), INTS(1, 2), MPI_ORDER_C, MPI_INT, &type);
    IS(SUBARRAY, "i2 i3 i4 i2 i1 i1 i2 i12 t", "0 48: 6 10 18 22");
    MPI_Type_create_subarray_c(2, COUNTS(3, 4), COUNTS(2, 1), COUNTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &type);
    IS(SUBARRAY, "i2 i15 c3 c4 c2 c1 c1 c2 t", "0 48: 7 8 19 20");
    MPI_Type_create_darray(4, 2, 2, INTS(3, 5), INTS(BLOCK, CYCLIC), INTS(DEFAULT, 2), INTS(2, 2), MPI_ORDER_C, MPI_INT,
                           &type);
    IS(DARRAY, "i4 i2 i2 i3 i5 i17 i18 i19 i2 i2 i2 i12 t", "0 60: 10 11 14 25 26 29");
    MPI_Type_create_darray_c(2, 1, 2, COUNTS(2, 3), INTS(MPI_DISTRIBUTE_NONE, CYCLIC), INTS(0, DEFAULT), INTS(1, 2),
                             MPI_ORDER_FORTRAN, MPI_INT, &type);
    IS(DARRAY, "i2 i1 i2 i16 i18 i0 i19 i1 i2 i15 c2 c3 t", "0 24: 2 3 8 9");
    MPI_Type_create_darray(3, 2, 1, INTS(4), INTS(BLOCK), INTS(DEFAULT), INTS(3), MPI_ORDER_C, MPI_INT, &type);
    PICKS("0 16:");
}

static void empty_types(void) {
    MPI_Status status;
    int elements;

    MPI_Type_vector(0, 3, 5, MPI_INT, &type);
    PICKS("0 0:");
    MPI_Type_vector(3, 0, 5, MPI_INT, &type);
    PICKS("0 0:");
    MPI_Type_indexed(0, NULL, NULL, MPI_INT, &type);
    IS(INDEXED, "i0 t", "0 0:");
    MPI_Type_create_struct(0, NULL, NULL, NULL, &type);
    MPI_Status_set_elements(&status, MPI_INT, 0);
    MPI_Get_elements(&status, type, &elements);
    CHECK(count_of(&status, type) == 0 && elements == 0);
    MPI_Status_set_elements(&status, MPI_INT, 1);
    EQUAL(count_of(&status, type), MPI_UNDEFINED);
    IS(STRUCT, "i0 ", "0 0:");
}

static void bounds(void) {
    struct padded {
        double real;
        char letters[3];
    };
    MPI_Datatype inner;
    MPI_Aint lb, extent;
    MPI_Status status;
    MPI_Count large;
    int number;

    /* Explicit bounds stick, and hide the data beyond them. */
    MPI_Type_create_resized(MPI_INT, -4, 12, &inner);
    MPI_Type_create_struct(2, INTS(2, 1), AINTS(0, 40), TYPES(inner, MPI_INT), &type);
    MPI_Type_free(&inner);
    MPI_Type_get_true_extent(type, &lb, &extent);
    CHECK(lb == 0 && extent == 44);
    PICKS("-4 24: 0 3 10 6 9 16");

    MPI_Type_create_struct(2, INTS(1, 3), AINTS(0, offsetof(struct padded, letters)), TYPES(MPI_DOUBLE, MPI_CHAR),
                           &type);
    MPI_Type_get_extent(type, &lb, &extent);
    EQUAL(extent, sizeof(struct padded));
    MPI_Status_set_elements(&status, type, 6);
    MPI_Get_elements(&status, type, &number);
    CHECK(number == 6 && count_of(&status, MPI_BYTE) == 11 + 9 && count_of(&status, type) == MPI_UNDEFINED);
    MPI_Type_free(&type);

    MPI_Type_contiguous_c(5000000000, MPI_SHORT, &type);
    MPI_Type_size(type, &number);
    MPI_Type_size_c(type, &large);
    CHECK(number == MPI_UNDEFINED && large == 10000000000);
    MPI_Pack_size(3, type, WORLD, &number);
    MPI_Pack_size_c(3, type, WORLD, &large);
    CHECK(number == MPI_UNDEFINED && large == 30000000000);
    MPI_Type_free(&type);
}

static const char *name_of(MPI_Datatype datatype) {
    int length;
    MPI_Type_get_name(datatype, text, &length);
    EQUAL(length, strlen(text));
    return text;
}

static void parts_and_names(void) {
    MPI_Datatype inner, outer, parts[2][3];
    MPI_Aint addresses[3];
    int ints[4];

    MPI_Type_vector(2, 1, 2, MPI_INT, &inner);
    MPI_Type_set_name(inner, " odd cells  ");
    same(name_of(inner), " odd cells", __LINE__);
    MPI_Type_create_struct(3, INTS(1, 1, 1), AINTS(0, 16, 20), TYPES(inner, MPI_INT32_T, MPI_INTEGER), &outer);
    MPI_Type_free(&inner);
    same(name_of(outer), "", __LINE__);
    for (int i = 0; i < 2; i++)
        MPI_Type_get_contents(outer, 4, 3, 3, ints, addresses, parts[i]);
    MPI_Type_free(&outer);
    for (int i = 0; i < 2; i++) {
        CHECK(parts[i][1] == MPI_INT32_T && parts[i][2] == MPI_INTEGER);
        type = parts[i][0];
        IS(VECTOR, "i2 i1 i2 t", "0 12: 0 2 3 5");
    }
    MPI_Type_set_name(MPI_FLOAT, "single");
    same(name_of(MPI_FLOAT), "single", __LINE__);
    same(name_of(MPI_REAL), "MPI_REAL", __LINE__);
}

/* Every level is a struct that cannot be folded into the one below. */
static void deep_nesting(void) {
    enum { LEVELS = 100000 };
    char *cells = fill(allocate(3 * LEVELS + 1), 3 * LEVELS + 1, 1), *packed = allocate(LEVELS + 1);
    MPI_Count position = 0;
    MPI_Datatype inner;

    MPI_Type_dup(MPI_CHAR, &type);
    for (int level = 1; level <= LEVELS; level++) {
        inner = type;
        MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 3 * level - level % 2),
                               TYPES(inner, level % 3 ? MPI_CHAR : MPI_BYTE), &type);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    MPI_Pack_c(cells, 1, type, packed, LEVELS + 1, &position, WORLD);
    EQUAL(position, LEVELS + 1);
    for (int level = 0; level <= LEVELS; level++)
        EQUAL(packed[level], cells[3 * level - level % 2]);
    position = 0;
    MPI_Unpack_c(fill(packed, LEVELS + 1, 2), LEVELS + 1, &position, cells, 1, type, WORLD);
    EQUAL(cells[3 * LEVELS], packed[LEVELS]);
    MPI_Type_free(&type);
    free(cells), free(packed);
}

static void external32(void) {
    struct record {
        short small;
        long wide;
        double real;
    } records[2] = {{0x0102, -2, 1.0}, {3, 0x04050607, -2.0}}, back[2];
    const char expected[] = "\1\2\377\377\377\376\77\360\0\0\0\0\0\0\0\3\4\5\6\7\300\0\0\0\0\0\0\0";
    MPI_Aint bytes, at = 0;
    MPI_Count large_bytes, large_at;
    char packed[28];

    MPI_Type_create_struct(3, INTS(1, 1, 1), AINTS(0, offsetof(struct record, wide), offsetof(struct record, real)),
                           TYPES(MPI_SHORT, MPI_LONG, MPI_DOUBLE), &type);
    MPI_Type_commit(&type);
    MPI_Pack_external_size("external32", 2, type, &bytes);
    MPI_Pack_external_size_c("external32", 2, MPI_INT64_T, &large_bytes);
    CHECK(bytes == 28 && large_bytes == 16);
    MPI_Pack_external("external32", records, 1, type, packed, bytes, &at);
    large_at = at;
    MPI_Pack_external_c("external32", records + 1, 1, type, packed, bytes, &large_at);
    CHECK(large_at == 28 && memcmp(packed, expected, 28) == 0);
    memset(back, 0x55, sizeof back);
    large_at = 0;
    MPI_Unpack_external_c("external32", packed, bytes, &large_at, back, 1, type);
    MPI_Unpack_external("external32", packed, bytes, &at, back + 1, 1, type);
    for (int i = 0; i < 2; i++)
        CHECK(back[i].small == records[i].small && back[i].wide == records[i].wide && back[i].real == records[i].real);
    CHECK(at == 28 && ((char *)back)[2] == 0x55);
    MPI_Type_free(&type);
}

static int size_of(MPI_Datatype datatype) {
    int bytes;
    MPI_Type_size(datatype, &bytes);
    return bytes;
}

static void found_types(void) {
    MPI_Datatype found, again;
    double sum = 1.5;

    MPI_Type_create_f90_integer(5, &found);
    same(contents(found, MPI_COMBINER_F90_INTEGER), "i5 ", __LINE__);
    EQUAL(size_of(found), 4);
    MPI_Type_create_f90_complex(6, 38, &found);
    same(contents(found, MPI_COMBINER_F90_COMPLEX), "i6 i38 ", __LINE__);
    EQUAL(size_of(found), 16);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &found);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    CHECK(found == again);
    same(contents(found, MPI_COMBINER_F90_REAL), "i7 i-32766 ", __LINE__);
    MPI_Reduce_local(&(double){2}, &sum, 1, found, MPI_SUM);
    CHECK(sum == 3.5);
    MPI_Type_dup(found, &type);
    MPI_Type_get_contents(type, 0, 0, 1, NULL, NULL, &again);
    CHECK(again == found);
    MPI_Type_free(&type);

    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &found);
    MPI_Type_match_size(MPI_TYPECLASS_INTEGER, 2, &again);
    CHECK(found == MPI_REAL8 && again == MPI_INTEGER2);
    MPI_Type_get_value_index(MPI_LONG, MPI_INT, &found);
    MPI_Type_get_value_index(MPI_FLOAT, MPI_FLOAT, &again);
    CHECK(found == MPI_LONG_INT && again == MPI_DATATYPE_NULL);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    constructors();
    arrays();
    empty_types();
    bounds();
    parts_and_names();
    deep_nesting();
    external32();
    found_types();
    return finish();
}
