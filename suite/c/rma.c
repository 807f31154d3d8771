/* Every one-sided operation, in every kind of epoch, on every flavour of window. Each rank's target is its right. */
#include "check.h"
#include "windows.h"

/* A short run, and one that no packet or bounce buffer holds. */
enum { SHORT = 5, CELLS = 9001 };

static long out[CELLS], in[CELLS];

static long value(int origin, int index) {
    return 1000003L * (origin + 1) + index;
}

static void reset(const struct window *w) {
    meet(w);
    memset(w->cells, 0, sizeof out);
    memset(in, 0, sizeof in);
    meet(w);
}

static void holds(const long *cells, int count, int origin, long times) {
    for (int i = 0; i < CELLS; i++)
        EQUAL(cells[i], i < count ? times * value(origin, i) : 0);
}

enum epoch { FENCE, PSCW, PSCW_TESTED, EXCLUSIVE, LOCK_ALL, UNCHECKED };

static void begin(const struct window *w, enum epoch epoch) {
    MPI_Group origins = only(left), targets = only(right);

    if (epoch == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    if (epoch == PSCW || epoch == PSCW_TESTED) {
        int unchecked = epoch == PSCW ? 0 : MPI_MODE_NOCHECK;
        MPI_Win_post(origins, unchecked, w->win);
        if (unchecked)
            MPI_Barrier(WORLD);
        MPI_Win_start(targets, unchecked, w->win);
    }
    if (epoch == EXCLUSIVE || epoch == UNCHECKED)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, epoch == UNCHECKED ? MPI_MODE_NOCHECK : 0, w->win);
    if (epoch == LOCK_ALL)
        MPI_Win_lock_all(0, w->win);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

static void end(const struct window *w, enum epoch epoch) {
    if (epoch == FENCE)
        MPI_Win_fence(MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED, w->win);
    if (epoch == PSCW || epoch == PSCW_TESTED)
        MPI_Win_complete(w->win);
    if (epoch == PSCW)
        MPI_Win_wait(w->win);
    for (int over = epoch != PSCW_TESTED; !over;)
        MPI_Win_test(w->win, &over);
    if (epoch == EXCLUSIVE || epoch == UNCHECKED)
        MPI_Win_unlock(right, w->win);
    if (epoch == LOCK_ALL)
        MPI_Win_unlock_all(w->win);
    if (epoch >= EXCLUSIVE)
        meet(w);
}

static void epochs(const struct window *w, enum epoch epoch, int count) {
    MPI_Aint at = cell(w, right, 0), last = cell(w, right, CELLS - 1);
    long one = 1, two = 2, old[4] = {-1, -1, -1, -1};

    reset(w);
    begin(w, epoch);
    MPI_Put(out, count, MPI_LONG, right, at, count, MPI_LONG, w->win);
    MPI_Put(out, count, MPI_LONG, MPI_PROC_NULL, at, count, MPI_LONG, w->win);
    MPI_Put(NULL, 0, MPI_LONG, right, at, 0, MPI_LONG, w->win);
    end(w, epoch);
    holds(w->cells, count, left, 1);

    meet(w);
    begin(w, epoch);
    MPI_Get(in, count, MPI_LONG, right, at, count, MPI_LONG, w->win);
    MPI_Get(old, 1, MPI_LONG, MPI_PROC_NULL, at, 1, MPI_LONG, w->win);
    end(w, epoch);
    holds(in, count, rank, 1);
    EQUAL(old[0], -1);

    /* Accumulates on one cell keep their order. */
    begin(w, epoch);
    MPI_Accumulate(out, count, MPI_LONG, right, at, count, MPI_LONG, MPI_SUM, w->win);
    MPI_Get_accumulate(out, count, MPI_LONG, in, count, MPI_LONG, right, at, count, MPI_LONG, MPI_SUM, w->win);
    MPI_Fetch_and_op(&one, &old[0], MPI_LONG, right, last, MPI_REPLACE, w->win);
    MPI_Compare_and_swap(&one, &two, &old[1], MPI_LONG, right, last, w->win);
    MPI_Compare_and_swap(&two, &one, &old[2], MPI_LONG, right, last, w->win);
    MPI_Fetch_and_op(&two, &old[3], MPI_LONG, right, last, MPI_BXOR, w->win);
    end(w, epoch);
    holds(in, count, rank, 2);
    holds(w->cells, count, left, 3);
    CHECK(old[0] == 0 && old[1] == 1 && old[2] == 1 && old[3] == 2);
}

static void requests_and_flushes(const struct window *w, int count) {
    MPI_Aint at = cell(w, right, 0);
    MPI_Request requests[2];

    reset(w);
    MPI_Win_lock_all(0, w->win);
    memcpy(in, out, (size_t)count * sizeof *in);
    MPI_Rput(in, count, MPI_LONG, right, at, count, MPI_LONG, w->win, &requests[0]);
    MPI_Rget(in, count, MPI_LONG, MPI_PROC_NULL, at, count, MPI_LONG, w->win, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    memset(in, 0, sizeof in);
    MPI_Win_flush(right, w->win);
    meet(w);
    holds(w->cells, count, left, 1);
    meet(w);

    MPI_Rget(in, count, MPI_LONG, right, at, count, MPI_LONG, w->win, requests);
    for (int done = 0; !done;)
        MPI_Test(requests, &done, MPI_STATUS_IGNORE);
    holds(in, count, rank, 1);

    MPI_Raccumulate(out, count, MPI_LONG, right, at, count, MPI_LONG, MPI_SUM, w->win, requests);
    MPI_Request_free(requests);
    MPI_Rget_accumulate(NULL, -1, MPI_DATATYPE_NULL, in, count, MPI_LONG, right, at, count, MPI_LONG, MPI_NO_OP, w->win,
                        requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    holds(in, count, rank, 2);

    MPI_Accumulate(in, count, MPI_LONG, right, at, count, MPI_LONG, MPI_SUM, w->win);
    MPI_Win_flush_local(right, w->win);
    memset(in, 0, sizeof in);
    MPI_Win_flush_all(w->win);
    MPI_Get(in, count, MPI_LONG, right, at, count, MPI_LONG, w->win);
    MPI_Win_flush_local_all(w->win);
    holds(in, count, rank, 4);
    MPI_Win_unlock_all(w->win);
}

static void large_counts(const struct window *w) {
    MPI_Aint at = cell(w, right, 0);
    MPI_Count n = SHORT;
    MPI_Request requests[2];

    reset(w);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w->win);
    MPI_Put_c(out, 1, MPI_LONG, right, at, 1, MPI_LONG, w->win);
    MPI_Rput_c(out + 1, n - 1, MPI_LONG, right, cell(w, right, 1), n - 1, MPI_LONG, w->win, requests);
    MPI_Win_flush(right, w->win);
    MPI_Accumulate_c(out, n, MPI_LONG, right, at, n, MPI_LONG, MPI_SUM, w->win);
    MPI_Raccumulate_c(out, n, MPI_LONG, right, at, n, MPI_LONG, MPI_SUM, w->win, requests + 1);
    MPI_Get_accumulate_c(out, n, MPI_LONG, in, n, MPI_LONG, right, at, n, MPI_LONG, MPI_SUM, w->win);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_flush_local(right, w->win);
    holds(in, SHORT, rank, 3);
    MPI_Rget_accumulate_c(out, n, MPI_LONG, in, n, MPI_LONG, right, at, n, MPI_LONG, MPI_SUM, w->win, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    holds(in, SHORT, rank, 4);
    MPI_Win_flush(right, w->win);
    MPI_Get_c(in, 1, MPI_LONG, right, at, 1, MPI_LONG, w->win);
    MPI_Rget_c(in + 1, n - 1, MPI_LONG, right, cell(w, right, 1), n - 1, MPI_LONG, w->win, requests);
    MPI_Win_unlock(right, w->win);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    holds(in, SHORT, rank, 5);
}

/* Blocks of `block` cells, `stride` cells apart, from cell 1 on. */
static MPI_Datatype blocks(int cells, int block, int stride) {
    MPI_Datatype vector, shifted;
    MPI_Type_vector(cells / block, block, stride, MPI_LONG, &vector);
    MPI_Type_create_hindexed(1, (int[]){1}, (MPI_Aint[]){sizeof(long)}, vector, &shifted);
    MPI_Type_commit(&shifted);
    MPI_Type_free(&vector);
    return shifted;
}

/* The two sides have gaps in different places, and their types are freed while the operations run. */
static void derived(const struct window *w, int cells, int block) {
    static long expected[CELLS], fetched[CELLS];
    MPI_Aint at = cell(w, right, 0);

    reset(w);
    for (int step = 0; step < 4; step++) {
        MPI_Datatype here = blocks(cells, 2 * block, 3 * block), there = blocks(cells, block, 2 * block);
        begin(w, step % 2 ? FENCE : EXCLUSIVE);
        if (step == 0)
            MPI_Put(out, 1, here, right, at, 1, there, w->win);
        if (step == 1)
            MPI_Accumulate(out, 1, here, right, at, 1, there, MPI_SUM, w->win);
        if (step == 2)
            MPI_Get_accumulate(out, 1, here, fetched, cells, MPI_LONG, right, at, 1, there, MPI_SUM, w->win);
        if (step == 3)
            MPI_Get(in, 1, here, right, at, 1, there, w->win);
        MPI_Type_free(&here);
        MPI_Type_free(&there);
        end(w, step % 2 ? FENCE : EXCLUSIVE);
    }
    memset(expected, 0, sizeof expected);
    for (int i = 0; i < cells; i++) {
        int from = 1 + i / (2 * block) * 3 * block + i % (2 * block);
        expected[1 + i / block * 2 * block + i % block] = 3 * value(left, from);
        EQUAL(fetched[i], 2 * out[from]);
        in[from] -= 3 * out[from];
    }
    holds(in, 0, rank, 0);
    CHECK(memcmp(w->cells, expected, sizeof expected) == 0);
}

/* Every rank updates rank 0, with operations and types other than the sum of longs. */
static void operations(const struct window *w) {
    struct {
        double value;
        int index;
    } best = {rank % 2 + 1, rank}, *winner = (void *)&w->cells[4];
    double half = 0.5, sum;
    long bit = 1L << rank, mine = rank;
    unsigned char bytes[3] = {1, 2, 3}, *added = (unsigned char *)&w->cells[3];

    reset(w);
    begin(w, FENCE);
    MPI_Accumulate(&bit, 1, MPI_LONG, 0, cell(w, 0, 0), 1, MPI_INT64_T, MPI_BOR, w->win);
    MPI_Accumulate(&mine, 1, MPI_LONG, 0, cell(w, 0, 1), 1, MPI_LONG, MPI_MAX, w->win);
    MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, cell(w, 0, 2), 1, MPI_DOUBLE, MPI_SUM, w->win);
    MPI_Accumulate(bytes, 3, MPI_UNSIGNED_CHAR, 0, cell(w, 0, 3), 3, MPI_UNSIGNED_CHAR, MPI_SUM, w->win);
    MPI_Accumulate(&best, 1, MPI_DOUBLE_INT, 0, cell(w, 0, 4), 1, MPI_DOUBLE_INT, MPI_MAXLOC, w->win);
    end(w, FENCE);
    if (rank != 0)
        return;
    memcpy(&sum, &w->cells[2], sizeof sum);
    CHECK(w->cells[0] == (1L << size) - 1 && w->cells[1] == size - 1 && sum == 0.5 * size);
    CHECK(added[0] == size && added[2] == 3 * size && added[3] == 0);
    CHECK(winner->index == (size > 1) && winner->value == 1 + (size > 1));
}

/* Only the last rank has memory; then none has. */
static void empty(enum flavour flavour) {
    for (int cells = size; cells >= 0; cells -= size) {
        struct window w = open_window(flavour, rank == size - 1 ? cells : 0);
        begin(&w, LOCK_ALL);
        MPI_Put(out, cells > 0, MPI_LONG, size - 1, cell(&w, size - 1, cells ? rank : 0), cells > 0, MPI_LONG, w.win);
        MPI_Get(in, 0, MPI_LONG, 0, cell(&w, 0, 0), 0, MPI_LONG, w.win);
        end(&w, LOCK_ALL);
        for (int origin = 0; origin < cells && rank == size - 1; origin++)
            EQUAL(w.cells[origin], value(origin, 0));
        close_window(&w);
    }
}

/* Many regions, of which every other one is detached and attached again. */
static void attachments(void) {
    enum { REGIONS = 300 };
    static long regions[REGIONS][2];
    MPI_Aint mine, theirs;
    MPI_Win win;

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Get_address(regions, &mine);
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < REGIONS; i += round)
            MPI_Win_attach(win, regions[i], sizeof(long));
        MPI_Sendrecv(&mine, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
        for (int i = 0; i < REGIONS; i += 7)
            MPI_Put(&out[i + round], 1, MPI_LONG, right, theirs + i * (MPI_Aint)sizeof *regions, 1, MPI_LONG, win);
        MPI_Win_unlock(right, win);
        MPI_Barrier(WORLD);
        MPI_Win_sync(win);
        for (int i = 0; i < REGIONS; i++)
            CHECK(regions[i][0] == (i % 7 ? 0 : value(left, i + round)) && regions[i][1] == 0);
        for (int i = 0; i < REGIONS; i += 2)
            MPI_Win_detach(win, regions[i]);
    }
    MPI_Win_free(&win);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < CELLS; i++)
        out[i] = value(rank, i);
    for (enum flavour flavour = CREATED, last = last_flavour(); flavour <= last; flavour++) {
        struct window w = open_window(flavour, CELLS);
        for (enum epoch epoch = FENCE; epoch <= UNCHECKED; epoch++)
            epochs(&w, epoch, SHORT);
        epochs(&w, flavour % 2 ? FENCE : EXCLUSIVE, CELLS - 1);
        requests_and_flushes(&w, SHORT);
        requests_and_flushes(&w, CELLS - 1);
        large_counts(&w);
        derived(&w, 60, 1);
        derived(&w, 4000, 250);
        operations(&w);
        close_window(&w);
        empty(flavour);
    }
    attachments();
    /* Programs forget to free their windows. */
    struct window forgotten = open_window(CREATED, CELLS);
    epochs(&forgotten, EXCLUSIVE, SHORT);
    return finish();
}
