/* The collectives that move data, in both forms, in place and not, with empty, small and large blocks. */
#include "check.h"

/* Calls the large-count form of a function or the plain one. COUNTS and DISPLS pick the arrays that it takes. */
#define CALL(function, ...) (large ? function##_c(__VA_ARGS__) : function(__VA_ARGS__))
#define COUNTS(layout) (large ? (void *)(layout).large_counts : (void *)(layout).counts)
#define DISPLS(layout) (large ? (void *)(layout).large_displs : (void *)(layout).displs)
#define UNTOUCHED (-1)

/* Blocks in reverse order of rank, with a gap after each. */
struct layout {
    int *counts, *displs;
    MPI_Count *large_counts;
    MPI_Aint *large_displs;
};

static int large, in_place, n, root, *out, *in, capacity;

static int value(int from, int to, int i) { return (from * 64 + to) * 100003 + i; }

static void put(int *block, int count, int from, int to) {
    for (int i = 0; i < count; i++)
        block[i] = value(from, to, i);
}

/* Checks a block and resets it, so that `nothing_else_was_written` can follow. */
static void take(int *block, int count, int from, int to) {
    for (int i = 0; i < count; i++) {
        EQUAL(block[i], value(from, to, i));
        block[i] = UNTOUCHED;
    }
}

static void nothing_else_was_written(void) {
    for (int i = 0; i < capacity; i++)
        EQUAL(in[i], UNTOUCHED);
}

static int uneven(int a, int b) { return (a + b) % 3 == 2 ? 0 : n + (a + b) % 3; }

static struct layout layout_for(int other, int unit) {
    struct layout l = {allocate(size * sizeof(int)), allocate(size * sizeof(int)), allocate(size * sizeof(MPI_Count)),
                       allocate(size * sizeof(MPI_Aint))};
    for (int r = 0; r < size; r++) {
        l.large_counts[r] = l.counts[r] = uneven(r, other);
        l.large_displs[r] = l.displs[r] = (size - 1 - r) * (n + 2) * unit;
    }
    return l;
}

static void release(struct layout l) {
    free(l.counts);
    free(l.displs);
    free(l.large_counts);
    free(l.large_displs);
}

static void bcast(void) {
    if (rank == root)
        put(in, n, root, 0);
    CALL(MPI_Bcast, in, n, MPI_INT, root, WORLD);
    take(in, n, root, 0);
}

/* Arguments that the standard says are ignored are given invalid values throughout. */
static void gather(void) {
    put(out, n, rank, root);
    if (rank != root) {
        CALL(MPI_Gather, out, n, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, root, WORLD);
        return;
    }
    if (in_place) {
        put(in + rank * n, n, rank, root);
        CALL(MPI_Gather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, n, MPI_INT, root, WORLD);
    } else
        CALL(MPI_Gather, out, n, MPI_INT, in, n, MPI_INT, root, WORLD);
    for (int r = 0; r < size; r++)
        take(in + r * n, n, r, root);
}

static void gatherv(void) {
    struct layout l = layout_for(0, 1);
    put(rank == root && in_place ? in + l.displs[rank] : out, l.counts[rank], rank, root);
    if (rank != root)
        CALL(MPI_Gatherv, out, l.counts[rank], MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, root, WORLD);
    else
        CALL(MPI_Gatherv, in_place ? MPI_IN_PLACE : out, l.counts[rank], MPI_INT, in, COUNTS(l), DISPLS(l), MPI_INT,
             root, WORLD);
    for (int r = 0; rank == root && r < size; r++)
        take(in + l.displs[r], l.counts[r], r, root);
    release(l);
}

static void scatter(void) {
    for (int r = 0; r < size; r++)
        put(out + r * n, n, rank, r);
    if (rank != root)
        CALL(MPI_Scatter, NULL, -1, MPI_DATATYPE_NULL, in, n, MPI_INT, root, WORLD);
    else if (in_place)
        CALL(MPI_Scatter, out, n, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, root, WORLD);
    else
        CALL(MPI_Scatter, out, n, MPI_INT, in, n, MPI_INT, root, WORLD);
    take(rank == root && in_place ? out + rank * n : in, n, root, rank);
}

static void scatterv(void) {
    struct layout l = layout_for(0, 1);
    for (int r = 0; r < size; r++)
        put(out + l.displs[r], l.counts[r], rank, r);
    if (rank != root)
        CALL(MPI_Scatterv, NULL, NULL, NULL, MPI_DATATYPE_NULL, in, l.counts[rank], MPI_INT, root, WORLD);
    else
        CALL(MPI_Scatterv, out, COUNTS(l), DISPLS(l), MPI_INT, in_place ? MPI_IN_PLACE : in, l.counts[rank], MPI_INT,
             root, WORLD);
    take(rank == root && in_place ? out + l.displs[rank] : in, l.counts[rank], root, rank);
    release(l);
}

static void allgather(void) {
    put(in_place ? in + rank * n : out, n, rank, 0);
    if (in_place)
        CALL(MPI_Allgather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, n, MPI_INT, WORLD);
    else
        CALL(MPI_Allgather, out, n, MPI_INT, in, n, MPI_INT, WORLD);
    for (int r = 0; r < size; r++)
        take(in + r * n, n, r, 0);
}

static void allgatherv(void) {
    struct layout l = layout_for(0, 1);
    put(in_place ? in + l.displs[rank] : out, l.counts[rank], rank, 0);
    CALL(MPI_Allgatherv, in_place ? MPI_IN_PLACE : out, l.counts[rank], MPI_INT, in, COUNTS(l), DISPLS(l), MPI_INT,
         WORLD);
    for (int r = 0; r < size; r++)
        take(in + l.displs[r], l.counts[r], r, 0);
    release(l);
}

static void alltoall(void) {
    for (int r = 0; r < size; r++)
        put((in_place ? in : out) + r * n, n, rank, r);
    CALL(MPI_Alltoall, in_place ? MPI_IN_PLACE : out, n, MPI_INT, in, n, MPI_INT, WORLD);
    for (int r = 0; r < size; r++)
        take(in + r * n, n, r, rank);
}

static void alltoall_uneven(int typed) {
    struct layout l = layout_for(rank, 1), bytes = layout_for(rank, sizeof(int));
    MPI_Datatype *types = allocate(size * sizeof *types);

    for (int r = 0; r < size; r++) {
        put((in_place ? in : out) + l.displs[r], l.counts[r], rank, r);
        types[r] = (r + rank) % 2 ? MPI_INT : MPI_UNSIGNED;
    }
    if (typed && in_place)
        CALL(MPI_Alltoallw, MPI_IN_PLACE, NULL, NULL, NULL, in, COUNTS(l), DISPLS(bytes), types, WORLD);
    else if (typed)
        CALL(MPI_Alltoallw, out, COUNTS(l), DISPLS(bytes), types, in, COUNTS(l), DISPLS(bytes), types, WORLD);
    else if (in_place)
        CALL(MPI_Alltoallv, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, COUNTS(l), DISPLS(l), MPI_INT, WORLD);
    else
        CALL(MPI_Alltoallv, out, COUNTS(l), DISPLS(l), MPI_INT, in, COUNTS(l), DISPLS(l), MPI_INT, WORLD);
    for (int r = 0; r < size; r++)
        take(in + l.displs[r], l.counts[r], r, rank);
    release(l);
    release(bytes);
    free(types);
}

static void alltoallv(void) { alltoall_uneven(0); }
static void alltoallw(void) { alltoall_uneven(1); }

/* No rank leaves the barrier, and so none sends, until rank 0 has entered it. */
static void barrier_holds_ranks_back(void) {
    int found = 0;
    for (int i = 0; rank == 0 && i < 200 && !found; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Barrier(WORLD);
    if (rank != 0)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    for (int r = 1; rank == 0 && r < size; r++)
        MPI_Recv(NULL, 0, MPI_INT, r, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(void) {
    void (*const collectives[])(void) = {bcast,     gather,     gatherv,  scatter,   scatterv,
                                         allgather, allgatherv, alltoall, alltoallv, alltoallw};
    MPI_Request wildcard;
    int matched;

    start(MPI_THREAD_SINGLE);
    barrier_holds_ranks_back();
    /* A wildcard receive must not take a collective's message. */
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    for (int round = 0; round < 8; round++) {
        n = round < 2 ? 0 : round < 6 ? 5 : 40000 / size;
        in_place = round % 2;
        large = round / 2 % 2;
        root = round % size;
        capacity = size * (n + 2);
        out = allocate(capacity * sizeof *out);
        in = memset(allocate(capacity * sizeof *in), UNTOUCHED, capacity * sizeof *in);
        for (int i = 0; i < LENGTH(collectives); i++) {
            collectives[i]();
            nothing_else_was_written();
        }
        free(out);
        free(in);
    }
    MPI_Test(&wildcard, &matched, MPI_STATUS_IGNORE);
    CHECK(!matched);
    MPI_Send(NULL, 0, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    return finish();
}
