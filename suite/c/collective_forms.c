/* Each collective gives the same in its blocking, non-blocking and persistent forms: within a group, between two, and
 * among neighbours. The blocking forms' results are checked here for the last two. */
#include "check.h"

enum { MOST = 8, N = 3, ROOM = MOST * N * 2 };
static int in[ROOM], out[ROOM], first[ROOM], plain[ROOM], counts[MOST], places[MOST], offsets[MOST];
static MPI_Count wide_counts[MOST], wide_shares[MOST];
static MPI_Aint wide_places[MOST], wide_offsets[MOST];
static MPI_Datatype types[MOST];

static int value(int from, int at) { return 1000 * from + at; }

static void reset(void) {
    for (int i = 0; i < ROOM; i++)
        in[i] = value(rank, i), out[i] = -1;
}

/* Leaves the result in `out`. */
#define EACH_FORM(c, blocking, started, ...)                                                                           \
    do {                                                                                                               \
        MPI_Request request;                                                                                           \
        reset();                                                                                                       \
        MPI_##blocking##c(__VA_ARGS__);                                                                                \
        memcpy(first, out, sizeof out);                                                                                \
        reset();                                                                                                       \
        MPI_##started##c(__VA_ARGS__, &request);                                                                       \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                                         \
        CHECK(request == MPI_REQUEST_NULL && memcmp(first, out, sizeof out) == 0);                                     \
        MPI_##blocking##_init##c(__VA_ARGS__, MPI_INFO_NULL, &request);                                                \
        for (int run = 0; run < 2; run++) {                                                                            \
            reset();                                                                                                   \
            MPI_Start(&request);                                                                                       \
            MPI_Wait(&request, MPI_STATUS_IGNORE);                                                                     \
            CHECK(memcmp(first, out, sizeof out) == 0);                                                                \
        }                                                                                                              \
        MPI_Request_free(&request);                                                                                    \
    } while (0)

/* The same, and again with large counts, for which the arrays are hidden by wider ones. */
#define FORMS(...)                                                                                                     \
    do {                                                                                                               \
        EACH_FORM(, __VA_ARGS__);                                                                                      \
        memcpy(plain, out, sizeof out);                                                                                \
        MPI_Count *counts = wide_counts, *shares = wide_shares;                                                        \
        MPI_Aint *places = wide_places, *offsets = wide_offsets;                                                       \
        (void)counts, (void)shares, (void)places, (void)offsets;                                                       \
        EACH_FORM(_c, __VA_ARGS__);                                                                                    \
        CHECK(memcmp(plain, out, sizeof out) == 0);                                                                    \
    } while (0)

/* Block b of `out`, at this pitch, is from the rank `others[b]` of the world, and starts at element `at` of its input. */
static void expect(int blocks, const int *others, int pitch, int at) {
    for (int b = 0; b < blocks; b++)
        for (int i = 0; i < N; i++)
            EQUAL(out[b * pitch + i], value(others[b], at + i));
}

static int sum(int blocks, const int *others, int at) {
    int total = 0;
    for (int b = 0; b < blocks; b++)
        total += value(others[b], at);
    return total;
}

/* `others` are the world's ranks of those that `comm` sends to. `root` is as this rank gives it, and `source` is its rank
 * in the world. */
static void every_collective(MPI_Comm comm, int partners, const int *others, int root, int source) {
    int me, ours, is_root = rank == source, has_own = root >= 0;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ours);
    EACH_FORM(, Barrier, Ibarrier, comm);
    FORMS(Bcast, Ibcast, is_root ? in : out, N, MPI_INT, root, comm);
    expect(has_own && !is_root, &source, N, 0);
    FORMS(Gather, Igather, in, N, MPI_INT, out, N, MPI_INT, root, comm);
    expect(is_root * partners, others, N, 0);
    FORMS(Gatherv, Igatherv, in, N, MPI_INT, out, counts, places, MPI_INT, root, comm);
    expect(is_root * partners, others, 2 * N, 0);
    FORMS(Scatter, Iscatter, in, N, MPI_INT, out, N, MPI_INT, root, comm);
    expect(has_own, &source, N, me * N);
    FORMS(Scatterv, Iscatterv, in, counts, places, MPI_INT, out, N, MPI_INT, root, comm);
    expect(has_own, &source, N, me * 2 * N);
    FORMS(Allgather, Iallgather, in, N, MPI_INT, out, N, MPI_INT, comm);
    expect(partners, others, N, 0);
    FORMS(Allgatherv, Iallgatherv, in, N, MPI_INT, out, counts, places, MPI_INT, comm);
    expect(partners, others, 2 * N, 0);
    FORMS(Alltoall, Ialltoall, in, N, MPI_INT, out, N, MPI_INT, comm);
    expect(partners, others, N, me * N);
    FORMS(Alltoallv, Ialltoallv, in, counts, places, MPI_INT, out, counts, places, MPI_INT, comm);
    expect(partners, others, 2 * N, me * 2 * N);
    FORMS(Alltoallw, Ialltoallw, in, counts, offsets, types, out, counts, offsets, types, comm);
    expect(partners, others, 2 * N, me * 2 * N);
    FORMS(Reduce, Ireduce, in, out, N, MPI_INT, MPI_SUM, root, comm);
    EQUAL(out[2], is_root ? sum(partners, others, 2) : -1);
    FORMS(Allreduce, Iallreduce, in, out, N, MPI_INT, MPI_SUM, comm);
    EQUAL(out[2], sum(partners, others, 2));
    /* Both groups' vectors must be equally long. */
    FORMS(Reduce_scatter_block, Ireduce_scatter_block, in, out, partners, MPI_INT, MPI_SUM, comm);
    EQUAL(out[0], sum(partners, others, me * partners));
    int shares[MOST] = {0};
    memset(wide_shares, 0, sizeof wide_shares);
    wide_shares[ours - 1] = shares[ours - 1] = N;
    FORMS(Reduce_scatter, Ireduce_scatter, in, out, shares, MPI_INT, MPI_SUM, comm);
    EQUAL(out[1], me == ours - 1 ? sum(partners, others, 1) : -1);
}

static void between_groups(void) {
    /* Rank 0 and every third rank after it, in reverse, against the rest. */
    int side = rank % 3 != 0, others[MOST], partners = 0, flag, result;
    MPI_Comm half, inter, copy, part, merged;
    for (int r = size - 1; r >= 0; r--)
        if ((r % 3 != 0) != side)
            others[partners++] = r;
    MPI_Comm_split(WORLD, side, -rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, others[0], 5, &inter);
    MPI_Comm_test_inter(inter, &flag);
    MPI_Comm_remote_size(inter, &result);
    CHECK(flag && result == partners);
    MPI_Group remote, all;
    MPI_Comm_remote_group(inter, &remote);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_translate_ranks(remote, 1, (int[]){0}, all, &result);
    EQUAL(result, others[0]);
    MPI_Comm_dup(inter, &copy);
    MPI_Comm_compare(inter, copy, &result);
    EQUAL(result, MPI_CONGRUENT);
    every_collective(inter, partners, others, side ? partners - 1 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, 0);
    every_collective(copy, partners, others, !side ? partners - 1 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, 1);

    /* Only ranks 0 and 1 give a colour that both groups have. */
    MPI_Comm_split(inter, rank < 2 ? 0 : 1 + side, 0, &part);
    EQUAL(part != MPI_COMM_NULL, rank < 2);
    if (rank < 2) {
        MPI_Status status;
        MPI_Sendrecv(&rank, 1, MPI_INT, 0, 0, &result, 1, MPI_INT, MPI_ANY_SOURCE, 0, part, &status);
        CHECK(result == 1 - rank && status.MPI_SOURCE == 0);
        MPI_Comm_free(&part);
    }
    for (int last = 0; last < 2; last++) {
        MPI_Comm_rank(half, &flag);
        MPI_Intercomm_merge(inter, side == last, &merged);
        MPI_Scan(&(int){1}, &result, 1, MPI_INT, MPI_SUM, merged);
        EQUAL(result - 1, flag + (side == last ? partners : 0));
        MPI_Comm_free(&merged);
    }
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    EQUAL(class_of(MPI_Scan(in, out, 1, MPI_INT, MPI_SUM, inter)), MPI_ERR_COMM);
    EQUAL(class_of(MPI_Allreduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, inter)), MPI_ERR_COMM);
    EQUAL(class_of(MPI_Bcast(in, 1, MPI_INT, partners, inter)), MPI_ERR_ROOT);
    EQUAL(class_of(MPI_Send(in, 1, MPI_INT, partners, 0, inter)), MPI_ERR_RANK);
}

/* Block b comes from `sources[b]`, for which this rank is destination number `at[b]`. */
static void among_neighbours(MPI_Comm comm, int blocks, const int *sources, const int *at) {
#define BLOCKS(pitch, step)                                                                                            \
    for (int b = 0; b < blocks; b++)                                                                                   \
    EQUAL(out[b * (pitch) + 1], sources[b] == MPI_PROC_NULL ? -1 : value(sources[b], at[b] * (step) + 1))
    FORMS(Neighbor_allgather, Ineighbor_allgather, in, N, MPI_INT, out, N, MPI_INT, comm);
    BLOCKS(N, 0);
    FORMS(Neighbor_allgatherv, Ineighbor_allgatherv, in, N, MPI_INT, out, counts, places, MPI_INT, comm);
    BLOCKS(2 * N, 0);
    FORMS(Neighbor_alltoall, Ineighbor_alltoall, in, N, MPI_INT, out, N, MPI_INT, comm);
    BLOCKS(N, N);
    FORMS(Neighbor_alltoallv, Ineighbor_alltoallv, in, counts, places, MPI_INT, out, counts, places, MPI_INT, comm);
    BLOCKS(2 * N, 2 * N);
    FORMS(Neighbor_alltoallw, Ineighbor_alltoallw, in, counts, wide_offsets, types, out, counts, wide_offsets, types, comm);
    BLOCKS(2 * N, 2 * N);
    MPI_Comm_free(&comm);
}

static void grids(void) {
    int dims[3] = {0, 0, 1}, wraps[3] = {1, 0, 1}, got[3][3], sources[6], kind, found;
    MPI_Comm grid, copy, row;
    MPI_Dims_create(size, 3, dims);
    CHECK(dims[0] * dims[1] == size && dims[0] >= dims[1]);
    MPI_Cart_create(WORLD, 3, dims, wraps, 0, &grid);
    MPI_Comm_dup(grid, &copy);
    MPI_Topo_test(copy, &kind);
    MPI_Cart_get(copy, 3, got[0], got[1], got[2]);
    CHECK(kind == MPI_CART && !memcmp(got[0], dims, sizeof dims) && !memcmp(got[1], wraps, sizeof wraps));
    CHECK(got[2][0] == rank / dims[1] && got[2][1] == rank % dims[1]);
    MPI_Cart_coords(copy, size - 1, 3, got[0]);
    MPI_Cart_map(WORLD, 1, (int[]){1}, wraps, &found);
    CHECK(got[0][0] == dims[0] - 1 && got[0][1] == dims[1] - 1 && found == (rank == 0 ? 0 : MPI_UNDEFINED));
    got[2][0] -= dims[0];
    MPI_Cart_rank(copy, got[2], &found);
    EQUAL(found, rank);
    MPI_Cart_sub(grid, (int[]){0, 1, 0}, &row);
    MPI_Cartdim_get(row, &kind);
    MPI_Comm_rank(row, &found);
    CHECK(kind == 1 && found == rank % dims[1]);
    for (int axis = 0; axis < 3; axis++)
        MPI_Cart_shift(grid, axis, 1, &sources[2 * axis], &sources[2 * axis + 1]);
    CHECK(sources[1] == (rank + dims[1]) % size && (sources[2] == MPI_PROC_NULL) == (rank % dims[1] == 0));
    among_neighbours(copy, 6, sources, (int[]){1, 0, 3, 2, 5, 4});

    MPI_Comm_set_errhandler(grid, MPI_ERRORS_RETURN);
    EQUAL(class_of(MPI_Graphdims_get(grid, &kind, &found)), MPI_ERR_TOPOLOGY);
    EQUAL(class_of(MPI_Cart_shift(grid, 3, 1, &kind, &found)), MPI_ERR_DIMS);
    EQUAL(class_of(MPI_Cart_create(grid, 1, (int[]){size + 1}, wraps, 0, &copy)), MPI_ERR_ARG);
    MPI_Cart_create(WORLD, 0, NULL, NULL, 1, &copy);
    EQUAL(copy != MPI_COMM_NULL, rank == 0);
}

static void graphs(void) {
    int index[MOST], edges[2 * MOST], degrees[3], ranks[2], weights[2];
    MPI_Comm graph;
    for (int r = 0; r < size; r++)
        index[r] = 2 * r + 2, edges[2 * r] = (r + size - 1) % size, edges[2 * r + 1] = (r + 1) % size;
    MPI_Graph_create(WORLD, size, index, edges, 0, &graph);
    MPI_Graph_map(WORLD, size, index, edges, &degrees[0]);
    MPI_Graph_neighbors_count(graph, 0, &degrees[1]);
    MPI_Graph_get(graph, 1, 2, &degrees[2], ranks);
    CHECK(degrees[0] == rank && degrees[1] == 2 && degrees[2] == 2 && ranks[0] == size - 1);
    MPI_Graph_neighbors(graph, rank, 2, ranks);
    CHECK(ranks[0] == left && ranks[1] == right);
    /* Edges that join the same two ranks pair in order. */
    among_neighbours(graph, 2, ranks, size > 2 ? (int[]){1, 0} : (int[]){0, 1});

    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, MPI_UNWEIGHTED, 1, &right, MPI_UNWEIGHTED, MPI_INFO_NULL, 1, &graph);
    MPI_Dist_graph_neighbors_count(graph, &degrees[0], &degrees[1], &degrees[2]);
    CHECK(degrees[0] == 1 && degrees[1] == 1 && !degrees[2]);
    among_neighbours(graph, 1, &left, (int[]){0});

    /* Each rank describes the edge that leaves its right neighbour. */
    int beyond = (right + 1) % size, weight = 10 + right;
    MPI_Dist_graph_create(WORLD, 1, &right, (int[]){1}, &beyond, &weight, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors(graph, 1, &ranks[0], &weights[0], 1, &ranks[1], &weights[1]);
    CHECK(ranks[0] == left && ranks[1] == right && weights[0] == 10 + left && weights[1] == 10 + rank);
    among_neighbours(graph, 1, &left, (int[]){0});
}

static void keep_first(void *input, void *inout, int *count, MPI_Datatype *type) {
    int bytes;
    MPI_Type_size(*type, &bytes);
    memcpy(inout, input, (size_t)(*count * bytes));
}

/* A request outlives its operation, its type and its communicator. */
static void handles_may_be_freed(void) {
    MPI_Op op;
    MPI_Datatype type;
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Op_create(keep_first, 0, &op);
    MPI_Type_contiguous(N, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Comm_dup(WORLD, &comm);
    reset();
    MPI_Iallreduce(in, out, 1, type, op, comm, &requests[0]);
    MPI_Allreduce_init(MPI_IN_PLACE, in + N, 1, type, op, comm, MPI_INFO_NULL, &requests[1]);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    MPI_Startall(1, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(out[2] == 2 && in[N + 2] == N + 2);
    MPI_Request_free(&requests[1]);
}

int main(void) {
    int everybody[MOST];
    start(MPI_THREAD_SINGLE);
    CHECK(size < 7);
    for (int b = 0; b < MOST; b++) {
        everybody[b] = b, wide_counts[b] = counts[b] = N, wide_places[b] = places[b] = 2 * N * b, types[b] = MPI_INT;
        wide_offsets[b] = offsets[b] = places[b] * (int)sizeof(int);
    }
    every_collective(WORLD, size, everybody, size / 2, size / 2);
    FORMS(Scan, Iscan, in, out, N, MPI_INT, MPI_SUM, WORLD);
    FORMS(Exscan, Iexscan, in, out, N, MPI_INT, MPI_SUM, WORLD);
    handles_may_be_freed();
    if (size > 1)
        between_groups();
    grids();
    graphs();
    return finish();
}
