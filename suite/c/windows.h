/* Windows of every flavour behind one face, so that a check is written once. Include check.h first. */

enum flavour { CREATED, ALLOCATED, DYNAMIC, SHARED };

struct window {
    MPI_Win win;
    enum flavour flavour;
    long *cells;
    /* The address of each rank's cells, if the window is dynamic. */
    MPI_Aint *starts;
};

/* Only ranks of one host can have the last flavour. */
static inline enum flavour last_flavour(void) {
    MPI_Comm host;
    int neighbours;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    return neighbours == size ? SHARED : DYNAMIC;
}

/* The displacement of one of a rank's cells. */
static inline MPI_Aint cell(const struct window *w, int target, MPI_Aint index) {
    return w->flavour == DYNAMIC ? MPI_Aint_add(w->starts[target], index * (MPI_Aint)sizeof(long)) : index;
}

/* A window of so many zeros. A created or attached one has a cell on either side that is not part of it. */
static inline struct window open_window(enum flavour flavour, MPI_Aint cells) {
    struct window w = {MPI_WIN_NULL, flavour, NULL, allocate((size_t)size * sizeof(MPI_Aint))};
    MPI_Aint bytes = cells * (MPI_Aint)sizeof(long), address;

    if (flavour == CREATED || flavour == DYNAMIC)
        w.cells = (long *)allocate((size_t)bytes + 2 * sizeof(long)) + 1;
    if (flavour == CREATED)
        MPI_Win_create(w.cells, bytes, sizeof(long), MPI_INFO_NULL, WORLD, &w.win);
    if (flavour == ALLOCATED)
        MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, WORLD, &w.cells, &w.win);
    if (flavour == SHARED)
        MPI_Win_allocate_shared(bytes, sizeof(long), MPI_INFO_NULL, WORLD, &w.cells, &w.win);
    if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w.win);
        MPI_Win_attach(w.win, w.cells, bytes);
    }
    MPI_Get_address(w.cells, &address);
    MPI_Allgather(&address, 1, MPI_AINT, w.starts, 1, MPI_AINT, WORLD);
    return w;
}

static inline void close_window(struct window *w) {
    EQUAL(MPI_Win_free(&w->win), MPI_SUCCESS);
    CHECK(w->win == MPI_WIN_NULL);
    if (w->flavour == CREATED || w->flavour == DYNAMIC)
        free(w->cells - 1);
    free(w->starts);
}

/* Afterwards each rank sees in its cells what all have completed before, and all see what it has stored. */
static inline void meet(const struct window *w) {
    MPI_Win_sync(w->win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(w->win);
}

static inline MPI_Group only(int member) {
    MPI_Group all, one;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}
