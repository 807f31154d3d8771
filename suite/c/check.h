/* What the programs of the C suite share: checks, a ring of ranks, and data that can be verified. */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)
#define EQUAL(actual, expected) equal((long long)(actual), (long long)(expected), __FILE__, __LINE__, #actual)
#define WORLD MPI_COMM_WORLD

/* Sizes in bytes that reach every protocol of every channel. The odd ones end inside a word. */
#define SIZES {0, 1, 8, 57, 200, 1024, 4093, 16384, 65536, 300001}
#define LARGE 300001

/* This rank, the number of ranks, and its neighbours in a ring. One rank is its own neighbour. */
static int rank, size, left, right;

static inline void check(int holds, const char *file, int line, const char *text) {
    if (holds)
        return;
    fprintf(stderr, "%s:%d: rank %d: %s does not hold\n", file, line, rank, text);
    exit(1);
}

static inline void equal(long long actual, long long expected, const char *file, int line, const char *text) {
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: rank %d: %s is %lld, not %lld\n", file, line, rank, text, actual, expected);
    exit(1);
}

static inline void start(int threads) {
    int provided;
    MPI_Init_thread(NULL, NULL, threads, &provided);
    CHECK(provided >= threads);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

/* The driver looks for this line, so that a rank that left early with status 0 does not pass. */
static inline int finish(void) {
    MPI_Barrier(WORLD);
    MPI_Finalize();
    printf("rank %d passed\n", rank);
    return 0;
}

static inline void *allocate(size_t bytes) {
    void *memory = calloc(bytes + 1, 1);
    CHECK(memory != NULL);
    return memory;
}

/* No two seeds and no two offsets give the same run of bytes. */
static inline unsigned char pattern(size_t offset, int seed) {
    return (unsigned char)(((offset + 1) * 0x9e3779b97f4a7c15u + (uint64_t)seed * 0xc2b2ae3d27d4eb4fu) >> 56);
}

static inline void *fill(void *memory, size_t bytes, int seed) {
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)memory)[i] = pattern(i, seed);
    return memory;
}

static inline int filled(const void *memory, size_t bytes, int seed) {
    for (size_t i = 0; i < bytes; i++)
        if (((const unsigned char *)memory)[i] != pattern(i, seed))
            return 0;
    return 1;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype datatype) {
    int count = -1;
    MPI_Get_count(status, datatype, &count);
    return count;
}

static inline int class_of(int code) {
    int class = -1;
    MPI_Error_class(code, &class);
    return class;
}
