/* Parallel odd-even transposition sort, checked against qsort and timed beside it.
 *
 *     mpicc -O2 sort.c -o sort && mpiexec -n 4 ./sort [LENGTH]
 *
 * Each rank sorts a block. Then, in each of p phases, neighbours merge their blocks, and the lower rank keeps the
 * smaller keys:
 *
 *     even phases   0<->1   2<->3   4
 *     odd phases    0   1<->2   3<->4
 *
 * p phases are only sure to be enough if the blocks are equal. So the blocks are filled from rank 0 up, and the last
 * ones may be short or empty: they act as full blocks padded with infinite keys, which never move.
 */
#include <limits.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) {
        fprintf(stderr, "sort: no memory for %zu keys; choose a smaller length\n", count);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return memory;
}

static int compare(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Writes the smallest `count` keys of two sorted blocks, of which `mine` has that many. */
static void keep_smallest(uint32_t *kept, const uint32_t *mine, int count, const uint32_t *theirs, int their_count) {
    for (int k = 0, i = 0, j = 0; k < count; k++)
        kept[k] = j < their_count && theirs[j] < mine[i] ? theirs[j++] : mine[i++];
}

/* The same for the largest. */
static void keep_largest(uint32_t *kept, const uint32_t *mine, int count, const uint32_t *theirs, int their_count) {
    for (int k = count - 1, i = count - 1, j = their_count - 1; k >= 0; k--)
        kept[k] = j >= 0 && theirs[j] > mine[i] ? theirs[j--] : mine[i--];
}

/* Sorts the `length` keys that rank 0 holds. */
static void parallel_sort(uint32_t *keys, int length, int rank, int size) {
    int full = length / size + (length % size != 0);
    int *counts = allocate(size, sizeof(int)), *starts = allocate(size, sizeof(int));
    for (int r = 0, start = 0; r < size; start += counts[r++]) {
        starts[r] = start;
        counts[r] = length - start < full ? length - start : full;
    }
    int count = counts[rank];
    uint32_t *mine = allocate(count, sizeof *mine), *kept = allocate(count, sizeof *kept);
    uint32_t *theirs = allocate(full, sizeof *theirs);

    MPI_Scatterv(keys, counts, starts, MPI_UINT32_T, mine, count, MPI_UINT32_T, 0, MPI_COMM_WORLD);
    qsort(mine, count, sizeof *mine, compare);
    for (int phase = 0; phase < size; phase++) {
        int partner = (rank + phase) % 2 == 0 ? rank + 1 : rank - 1;
        if (partner < 0 || partner == size)
            continue;
        MPI_Sendrecv(mine, count, MPI_UINT32_T, partner, 0, theirs, counts[partner], MPI_UINT32_T, partner, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        (rank < partner ? keep_smallest : keep_largest)(kept, mine, count, theirs, counts[partner]);
        uint32_t *old = mine;
        mine = kept;
        kept = old;
    }
    MPI_Gatherv(mine, count, MPI_UINT32_T, keys, counts, starts, MPI_UINT32_T, 0, MPI_COMM_WORLD);

    free(counts);
    free(starts);
    free(mine);
    free(kept);
    free(theirs);
}

/* The length on the command line, or -1 if it is not one. */
static int parse_length(int argc, char **argv) {
    if (argc < 2)
        return 4000000;
    char *end;
    long length = strtol(argv[1], &end, 10);
    return argc > 2 || end == argv[1] || *end || length < 0 || length > INT_MAX ? -1 : (int)length;
}

int main(int argc, char **argv) {
    int rank, size, status = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int length = parse_length(argc, argv);
    if (length < 0) {
        if (rank == 0)
            fprintf(stderr, "usage: sort [LENGTH], where LENGTH is a whole number from 0 to %d\n", INT_MAX);
        MPI_Finalize();
        return 2;
    }

    int held = rank == 0 ? length : 0;
    uint32_t *keys = allocate(held, sizeof *keys), *expected = allocate(held, sizeof *expected);
    uint64_t state = 1;
    for (int i = 0; i < held; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        keys[i] = expected[i] = state >> 32;
    }

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    parallel_sort(keys, length, rank, size);
    double parallel = MPI_Wtime() - start;

    if (rank == 0) {
        start = MPI_Wtime();
        qsort(expected, length, sizeof *expected, compare);
        double sequential = MPI_Wtime() - start;
        status = memcmp(keys, expected, length * sizeof *keys) != 0;
        printf("%d keys on %d ranks: %s\n", length, size, status ? "WRONG RESULT" : "verified");
        printf("parallel   %10.3f ms\nsequential %10.3f ms\n", parallel * 1e3, sequential * 1e3);
    }
    free(keys);
    free(expected);
    MPI_Finalize();
    return status;
}
