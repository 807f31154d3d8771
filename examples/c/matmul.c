/* Block matrix multiplication, C = A B, whose threads compute while the next block travels.
 *
 *     mpicc -O2 -pthread matmul.c -o matmul && mpiexec -n 4 ./matmul [ORDER [THREADS]]
 *
 * Each rank holds a block of the rows of A, B and C. The blocks of B go round the ranks:
 *
 *     start passing this block on, and getting the next -> threads: C += A[:, block] B[block, :] -> wait
 *
 * Nothing calls MPI during the middle step, so the blocks move meanwhile only if the library moves them by itself.
 * Compare a run with IRONRAIL_HELPER=0.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The largest order keeps a block's length within an int. TILE rows of B stay in the cache together. */
enum { LARGEST_ORDER = 32768, MOST_THREADS = 256, TILE = 32 };
enum matrix { A, B, PROBE };

static int order = 1024, threads = 2;

static void give_up(const char *reason) {
    fprintf(stderr, "matmul: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static double *allocate_rows(int rows) {
    double *memory = calloc((size_t)rows * order + 1, sizeof *memory);
    if (!memory)
        give_up("out of memory; choose a smaller order");
    return memory;
}

/* Small whole numbers, so that every sum is exact in any order. */
static double entry(enum matrix matrix, int row, int column) {
    uint64_t mixed = (((uint64_t)matrix * order + row) * order + column + 1) * 0x9e3779b97f4a7c15u;
    return (double)((mixed ^ mixed >> 29) * 0x9e3779b97f4a7c15u >> 60) - 7.0;
}

struct rows {
    int first, count;
};

/* One of so many near-equal parts. */
static struct rows part(int rows, int index, int parts) {
    int first = (int)((int64_t)rows * index / parts);
    return (struct rows){first, (int)((int64_t)rows * (index + 1) / parts) - first};
}

static void fill(double *block, enum matrix matrix, struct rows rows) {
    for (int i = 0; i < rows.count; i++)
        for (int j = 0; j < order; j++)
            block[(size_t)i * order + j] = entry(matrix, rows.first + i, j);
}

/* One thread's share of a step: `rows` rows of A and C, and the rows of B in `block`. */
struct share {
    const double *a, *b;
    double *c;
    int rows;
    struct rows block;
};

static void *multiply(void *argument) {
    const struct share *share = argument;
    size_t n = order;
    for (int tile = 0; tile < share->block.count; tile += TILE)
        for (int i = 0; i < share->rows; i++)
            for (int k = tile; k < tile + TILE && k < share->block.count; k++) {
                double factor = share->a[i * n + share->block.first + k];
                for (size_t j = 0; j < n; j++)
                    share->c[i * n + j] += factor * share->b[k * n + j];
            }
    return NULL;
}

static void multiply_in_threads(struct share whole) {
    struct share shares[MOST_THREADS];
    pthread_t workers[MOST_THREADS];
    for (int t = 0; t < threads; t++) {
        struct rows rows = part(whole.rows, t, threads);
        size_t offset = (size_t)rows.first * order;
        shares[t] = (struct share){whole.a + offset, whole.b, whole.c + offset, rows.count, whole.block};
        if (pthread_create(&workers[t], NULL, multiply, &shares[t]) != 0)
            give_up("cannot start a thread; choose fewer");
    }
    for (int t = 0; t < threads; t++)
        pthread_join(workers[t], NULL);
}

/* Freivalds' check of this rank's rows: C x = A (B x), for a vector x with no zeros. */
static int is_right(const double *c, struct rows mine) {
    double *x = allocate_rows(1), *bx = allocate_rows(1);
    int right = 1;
    for (int j = 0; j < order; j++)
        x[j] = entry(PROBE, 0, j) + 8;
    for (int k = 0; k < order; k++)
        for (int j = 0; j < order; j++)
            bx[k] += entry(B, k, j) * x[j];
    for (int i = 0; i < mine.count; i++) {
        double difference = 0;
        for (int j = 0; j < order; j++)
            difference += c[(size_t)i * order + j] * x[j] - entry(A, mine.first + i, j) * bx[j];
        right &= difference == 0;
    }
    free(x);
    free(bx);
    return right;
}

static int parse(const char *text, int most, int *number) {
    char *end;
    long value = strtol(text, &end, 10);
    *number = (int)value;
    return !*end && value >= 1 && value <= most;
}

int main(int argc, char **argv) {
    int rank, size, provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 3 || (argc > 1 && !parse(argv[1], LARGEST_ORDER, &order)) ||
        (argc > 2 && !parse(argv[2], MOST_THREADS, &threads))) {
        if (rank == 0)
            fprintf(stderr, "usage: matmul [ORDER [THREADS]], from 1 to %d and from 1 to %d\n", LARGEST_ORDER, MOST_THREADS);
        MPI_Finalize();
        return 2;
    }

    int left = (rank + size - 1) % size, right = (rank + 1) % size, most = (order + size - 1) / size;
    struct rows mine = part(order, rank, size);
    double *a = allocate_rows(mine.count), *c = allocate_rows(mine.count);
    double *b = allocate_rows(most), *next = allocate_rows(most);
    fill(a, A, mine);
    fill(b, B, mine);

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime(), waited = 0;
    for (int step = 0; step < size; step++) {
        struct rows block = part(order, (rank + step) % size, size);
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Status statuses[2];
        if (step < size - 1) {
            MPI_Irecv(next, most * order, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(b, block.count * order, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[1]);
        }
        multiply_in_threads((struct share){a, b, c, mine.count, block});
        double computed = MPI_Wtime();
        MPI_Waitall(2, requests, statuses);
        waited += MPI_Wtime() - computed;
        double *used = b;
        b = next;
        next = used;
    }

    /* The slowest rank's times, and whether any rank's rows are wrong. */
    double outcome[3] = {MPI_Wtime() - start, waited};
    outcome[2] = !is_right(c, mine);
    MPI_Allreduce(MPI_IN_PLACE, outcome, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%d x %d on %d ranks of %d threads: %s\n", order, order, size, threads, outcome[2] ? "WRONG RESULT" : "verified");
        printf("time    %10.3f ms\nwaiting %10.3f ms\n", outcome[0] * 1e3, outcome[1] * 1e3);
    }
    free(a);
    free(b);
    free(c);
    free(next);
    MPI_Finalize();
    return outcome[2] != 0;
}
