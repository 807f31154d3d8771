/* `cases CASE SIZE` does something at a size, and prints its seconds and the kilobytes that all ranks together held for it. */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static int rank, ranks, size, is_wrong;
static long peak;
static double unclocked;

/* A shared page counts once over all the ranks. */
static long kilobytes(void) {
    FILE *sums = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    long found = 0;
    while (sums && fgets(line, sizeof line, sums)) sscanf(line, "Pss: %ld", &found);
    if (sums) fclose(sums);
    return found;
}

static void note_peak(void) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    peak = kilobytes();
    MPI_Barrier(WORLD);
    unclocked += MPI_Wtime() - start;
}

static void *allocate(size_t each) {
    void *memory = malloc((size_t)size * each);
    if (!memory) MPI_Abort(WORLD, 1);
    return memory;
}

static void sum_ones(MPI_Comm comm) {
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    is_wrong |= sum != ranks;
}

static void job(void) {
    int left;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % ranks, 0, &left, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    is_wrong |= (left + 1) % ranks != rank;
    sum_ones(WORLD);
    note_peak();
}

static void communicators(void) {
    MPI_Comm *all = allocate(sizeof *all);
    for (int i = 0; i < size; i++) MPI_Comm_dup(WORLD, &all[i]);
    for (int i = 0; i < size; i++) sum_ones(all[i]);
    note_peak();
    for (int i = 0; i < size; i++) MPI_Comm_free(&all[i]);
}

static void windows(void) {
    MPI_Win *all = allocate(sizeof *all);
    int **cells = allocate(sizeof *cells);
    for (int i = 0; i < size; i++) MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &cells[i], &all[i]);
    for (int i = 0; i < size; i++) {
        MPI_Win_fence(0, all[i]);
        MPI_Put(&i, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, all[i]);
        MPI_Win_fence(0, all[i]);
        is_wrong |= *cells[i] != i;
    }
    note_peak();
    for (int i = 0; i < size; i++) MPI_Win_free(&all[i]);
}

/* One rank starts all its operations before the other starts any, and tags are received in reverse. */
static void pending(int first) {
    MPI_Request *requests = allocate(sizeof *requests);
    int *values = allocate(sizeof *values);
    if (rank != first) note_peak();
    for (int i = 0, tag = size - 1; i < size; i++, tag--) {
        values[i] = i;
        if (rank == 0) MPI_Isend(&values[i], 1, MPI_INT, 1, i, WORLD, &requests[i]);
        else MPI_Irecv(&values[i], 1, MPI_INT, 0, tag, WORLD, &requests[i]);
    }
    if (rank == first) note_peak();
    for (int i = 0; i < size; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        is_wrong |= values[i] != (rank == 0 ? i : size - 1 - i);
    }
}

static void receives(void) { pending(1); }
static void sends(void) { pending(0); }

static void bytes(void) {
    char *message = memset(allocate(1), rank + 1, (size_t)size);
    for (int i = 0; i < 20; i++) {
        if (rank == i % 2) MPI_Send(message, size, MPI_BYTE, 1 - rank, 0, WORLD);
        else MPI_Recv(message, size, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
    is_wrong |= message[0] != 1 || message[size - 1] != 1;
    note_peak();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"ranks", job},         {"communicators", communicators}, {"windows", windows},
                 {"receives", receives}, {"sends", sends},                 {"bytes", bytes}};
    void (*run)(void) = NULL;
    for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) run = cases[i].run;
    if (!run || (size = atoi(argv[2])) < 1) return fputs("usage: cases CASE SIZE\n", stderr), 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (run != job) note_peak();

    long before = peak, held;
    double start = MPI_Wtime() - unclocked;
    run();
    MPI_Barrier(WORLD);
    double took = MPI_Wtime() - unclocked - start;
    peak -= before;
    MPI_Reduce(&peak, &held, 1, MPI_LONG, MPI_SUM, 0, WORLD);
    if (rank == 0) printf("%f %ld\n", took, held);
    MPI_Finalize();
    return is_wrong;
}
