/* Bad one-sided calls give the standard's class and a message with the value, touch no memory, and the job goes on. */
#include "check.h"
#include "fails.h"
#include "windows.h"

#include <sys/mman.h>

enum { CELLS = 100 };

static long ones[CELLS + 1], got[CELLS + 1];
static int handled;
static MPI_Win handled_win;

static void on_error(MPI_Win *win, int *code, ...) {
    handled_win = *win;
    handled = class_of(*code);
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    abort();
}

static void outside_epochs(const struct window *w) {
    MPI_Aint at = cell(w, right, 0);
    MPI_Group none = MPI_GROUP_EMPTY;
    MPI_Win win = w->win;
    MPI_Request request;
    int flag;

    FAILS(MPI_Put(ones, 1, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "MPI_Put");
    FAILS(MPI_Get(got, 1, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "MPI_Get");
    FAILS(MPI_Fetch_and_op(ones, got, MPI_LONG, right, at, MPI_SUM, win), MPI_ERR_RMA_SYNC, "MPI_Fetch_and_op");
    FAILS(MPI_Put(ones, 1, MPI_LONG, MPI_PROC_NULL, at, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_unlock(MPI_PROC_NULL, win), MPI_ERR_RMA_SYNC, "MPI_PROC_NULL");
    FAILS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_lock(4242, right, 0, win), MPI_ERR_LOCKTYPE, "4242");
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, 4242, 0, win), MPI_ERR_RANK, "4242");
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, right, MPI_MODE_NOPUT, win), MPI_ERR_ASSERT, "");
    FAILS(MPI_Win_fence(77, win), MPI_ERR_ASSERT, "77");
    FAILS(MPI_Win_post(MPI_GROUP_NULL, 0, win), MPI_ERR_GROUP, "MPI_GROUP_NULL");

    EQUAL(MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, win), MPI_SUCCESS);
    EQUAL(MPI_Put(ones, 1, MPI_LONG, MPI_PROC_NULL, at, 1, MPI_LONG, win), MPI_SUCCESS);
    EQUAL(MPI_Win_flush(MPI_PROC_NULL, win), MPI_SUCCESS);
    EQUAL(MPI_Win_flush_all(win), MPI_SUCCESS);
    EQUAL(MPI_Win_unlock(MPI_PROC_NULL, win), MPI_SUCCESS);

    EQUAL(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_SUCCESS);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_start(none, 0, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "");
    FAILS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_free");
    if (size > 1)
        FAILS(MPI_Put(ones, 1, MPI_LONG, rank, cell(w, rank, 0), 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "");
    EQUAL(MPI_Win_unlock(right, win), MPI_SUCCESS);

    EQUAL(MPI_Win_start(none, 0, win), MPI_SUCCESS);
    FAILS(MPI_Put(ones, 1, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "");
    EQUAL(MPI_Win_complete(win), MPI_SUCCESS);

    EQUAL(MPI_Win_fence(0, win), MPI_SUCCESS);
    FAILS(MPI_Rput(ones, 1, MPI_LONG, right, at, 1, MPI_LONG, win, &request), MPI_ERR_RMA_SYNC, "");
    EQUAL(MPI_Win_fence(MPI_MODE_NOSUCCEED, win), MPI_SUCCESS);
    FAILS(MPI_Put(ones, 1, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC, "");
}

static void bad_accesses(const struct window *w) {
    MPI_Aint at = cell(w, right, 0), end = cell(w, right, CELLS);
    MPI_Datatype spread, backwards, mixed;
    MPI_Win win = w->win;
    MPI_Request request;
    MPI_Op op;

    MPI_Type_vector(2, 1, CELLS, MPI_LONG, &spread);
    MPI_Type_vector(2, 1, -1, MPI_LONG, &backwards);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Op_create(never_called, 1, &op);
    MPI_Win_lock_all(0, win);
    FAILS(MPI_Put(ones, 2, MPI_LONG, right, at, 1, spread, win), MPI_ERR_TYPE, "not committed");
    MPI_Type_commit(&spread);
    MPI_Type_commit(&backwards);
    MPI_Type_commit(&mixed);

    FAILS(MPI_Put(ones, CELLS + 1, MPI_LONG, right, at, CELLS + 1, MPI_LONG, win), MPI_ERR_RMA_RANGE, "808");
    FAILS(MPI_Put(ones, 1, MPI_BYTE, right, end, 1, MPI_BYTE, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Put(ones, 1, MPI_LONG, right, cell(w, right, -1), 1, MPI_LONG, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Put(ones, 1, MPI_LONG, right, INTPTR_MAX, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Put(ones, 1, MPI_LONG, right, INTPTR_MIN, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Put(ones, 2, MPI_LONG, right, at, 1, spread, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Put(ones, 2, MPI_LONG, right, at, 1, backwards, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Rget(got, CELLS + 1, MPI_LONG, right, at, CELLS + 1, MPI_LONG, win, &request), MPI_ERR_RMA_RANGE, "808");
    FAILS(MPI_Accumulate(ones, 2, MPI_LONG, right, at, 1, spread, MPI_SUM, win), MPI_ERR_RMA_RANGE, "");
    FAILS(MPI_Compare_and_swap(ones, ones, got, MPI_LONG, right, end, win), MPI_ERR_RMA_RANGE, "");

    FAILS(MPI_Put(ones, 2, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_TRUNCATE, "16");
    FAILS(MPI_Get(got, 1, MPI_LONG, right, at, 2, MPI_LONG, win), MPI_ERR_TRUNCATE, "16");
    FAILS(MPI_Put(ones, -33, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_COUNT, "-33");
    FAILS(MPI_Put(ones, 1, MPI_LONG, right, at, -44, MPI_LONG, win), MPI_ERR_COUNT, "-44");
    FAILS(MPI_Put(NULL, 1, MPI_LONG, right, at, 1, MPI_LONG, win), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Put(ones, 1, MPI_LONG, size, at, 1, MPI_LONG, win), MPI_ERR_RANK, "the window has");
    FAILS(MPI_Get(got, 1, MPI_LONG, -77, at, 1, MPI_LONG, win), MPI_ERR_RANK, "-77");
    FAILS(MPI_Accumulate(ones, 1, MPI_LONG, right, at, 1, MPI_LONG, op, win), MPI_ERR_OP, "MPI_Op_create");
    FAILS(MPI_Accumulate(ones, 1, MPI_LONG, right, at, 1, MPI_LONG, MPI_NO_OP, win), MPI_ERR_OP, "MPI_NO_OP");
    FAILS(MPI_Accumulate(ones, 1, MPI_DOUBLE, right, at, 1, MPI_DOUBLE, MPI_BXOR, win), MPI_ERR_OP, "");
    FAILS(MPI_Accumulate(ones, 1, MPI_DOUBLE, right, at, 1, MPI_LONG, MPI_SUM, win), MPI_ERR_TYPE, "F64");
    FAILS(MPI_Accumulate(ones, 1, mixed, right, at, 1, mixed, MPI_REPLACE, win), MPI_ERR_TYPE, "one type");
    FAILS(MPI_Fetch_and_op(ones, got, spread, right, at, MPI_SUM, win), MPI_ERR_TYPE, "derived");
    FAILS(MPI_Compare_and_swap(ones, ones, got, MPI_DOUBLE, right, at, win), MPI_ERR_TYPE, "");
    FAILS(MPI_Compare_and_swap(ones, NULL, got, MPI_LONG, right, at, win), MPI_ERR_BUFFER, "null");
    EQUAL(MPI_Win_unlock_all(win), MPI_SUCCESS);
}

static void wrong_flavours(const struct window *w) {
    MPI_Aint bytes;
    void *base;
    int unit;

    if (w->flavour != DYNAMIC) {
        FAILS(MPI_Win_attach(w->win, got, 8), MPI_ERR_RMA_FLAVOR, "");
        FAILS(MPI_Win_detach(w->win, got), MPI_ERR_RMA_FLAVOR, "");
        return;
    }
    FAILS(MPI_Win_shared_query(w->win, 0, &bytes, &unit, &base), MPI_ERR_RMA_FLAVOR, "");
    FAILS(MPI_Win_attach(w->win, w->cells + 1, 8), MPI_ERR_RMA_ATTACH, "");
    FAILS(MPI_Win_attach(w->win, got, -8), MPI_ERR_SIZE, "-8");
    CHECK(MPI_Win_detach(w->win, got) != MPI_SUCCESS);
}

static void handlers(MPI_Win win) {
    MPI_Errhandler handler, current;

    MPI_Win_get_errhandler(win, &current);
    CHECK(current == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    FAILS(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ERRHANDLER, "made for windows");
    MPI_Win_get_errhandler(win, &current);
    CHECK(current == handler);
    MPI_Errhandler_free(&current);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(win, MPI_ERR_IO);
    CHECK(handled == MPI_ERR_IO && handled_win == win);
    FAILS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "");
    EQUAL(handled, MPI_ERR_RMA_SYNC);
}

static void bad_pointers_and_hints(int last, const char *culprit) {
    MPI_Info none = MPI_INFO_NULL, info, freed;
    MPI_Win win, *no_win = last ? NULL : &win;
    void *base, *no_base = last ? NULL : &base;

    MPI_Info_create(&info);
    freed = last ? info : none;
    MPI_Info_free(&info);
    FAILS(MPI_Win_create(got, 8, 1, freed, WORLD, &win), MPI_ERR_INFO, last ? "info" : culprit);
    CHECK(win == MPI_WIN_NULL);
    FAILS(MPI_Win_allocate(8, 1, freed, WORLD, &base, &win), MPI_ERR_INFO, "info");
    FAILS(MPI_Win_allocate_shared(8, 1, freed, WORLD, &base, &win), MPI_ERR_INFO, "info");
    FAILS(MPI_Win_create_dynamic(freed, WORLD, &win), MPI_ERR_INFO, "info");
    FAILS(MPI_Win_create(got, 8, 1, none, WORLD, no_win), MPI_ERR_ARG, last ? "win is a null" : culprit);
    FAILS(MPI_Win_allocate(8, 1, none, WORLD, &base, no_win), MPI_ERR_ARG, "win is a null");
    FAILS(MPI_Win_allocate_shared(8, 1, none, WORLD, &base, no_win), MPI_ERR_ARG, "win is a null");
    FAILS(MPI_Win_create_dynamic(none, WORLD, no_win), MPI_ERR_ARG, "win is a null");
    FAILS(MPI_Win_allocate(8, 1, none, WORLD, no_base, &win), MPI_ERR_ARG, "baseptr is a null");
    FAILS(MPI_Win_allocate_shared(8, 1, none, WORLD, no_base, &win), MPI_ERR_ARG, "baseptr is a null");
}

/* A fence opens an epoch only if an operation follows, and one that is refused does not count. */
static void broken_promise(void) {
    MPI_Info info;
    MPI_Win win;
    void *base;

    MPI_Info_create(&info);
    MPI_Info_set(info, "ironrail_accumulate", "adapter");
    MPI_Win_allocate(16, 1, info, WORLD, &base, &win);
    MPI_Info_free(&info);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    FAILS(MPI_Accumulate(ones, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE, "4 bytes");
    FAILS(MPI_Fetch_and_op(ones, got, MPI_LONG, right, 4, MPI_SUM, win), MPI_ERR_TYPE, "aligned");
    EQUAL(MPI_Win_free(&win), MPI_SUCCESS);
}

/* Only the last rank is at fault, and every rank hears why. */
static void failed_creations(int has_adapter) {
    int last = rank == size - 1;
    MPI_Aint huge = (MPI_Aint)1 << 46;
    char culprit[32];
    MPI_Win win;
    void *base;

    snprintf(culprit, sizeof culprit, "rank %d", size - 1);
    FAILS(MPI_Win_create(got, last ? -5 : 8, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE, "-5");
    FAILS(MPI_Win_create(last ? NULL : got, 8, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_BASE, last ? "null" : culprit);
    FAILS(MPI_Win_allocate(8, last ? -6 : 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_DISP, "-6");
    FAILS(MPI_Win_allocate(last ? huge : 8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, "memory");
    FAILS(MPI_Win_allocate(last ? INTPTR_MAX : 8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, "");
    bad_pointers_and_hints(last, culprit);
    if (last_flavour() == SHARED)
        FAILS(MPI_Win_allocate_shared(last ? huge : 8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM, "memory");
    else
        FAILS(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_RMA_SHARED, "host");
    if (has_adapter) {
        base = mmap(NULL, 4096, last ? PROT_NONE : PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        FAILS(MPI_Win_create(base, 4096, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_NO_MEM, culprit);
    }
    CHECK(win == MPI_WIN_NULL);
    FAILS(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN, "MPI_WIN_NULL");
    FAILS(MPI_Win_free(&win), MPI_ERR_WIN, "MPI_WIN_NULL");
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    for (int i = 0; i < LENGTH(ones); i++)
        ones[i] = got[i] = -1;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const char *channels = getenv("IRONRAIL_CHANNELS");
    failed_creations(size > 1 && (channels ? !strcmp(channels, "rc") : last_flavour() != SHARED));
    broken_promise();
    for (enum flavour flavour = CREATED, last = last_flavour(); flavour <= last; flavour++) {
        struct window w = open_window(flavour, CELLS);
        MPI_Win stale = w.win;
        int margin = flavour == CREATED || flavour == DYNAMIC;

        /* Each error must reach the window's handler, and not this one. */
        handlers(w.win);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
        outside_epochs(&w);
        bad_accesses(&w);
        wrong_flavours(&w);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        meet(&w);
        for (int i = -margin; i < CELLS + margin; i++)
            EQUAL(w.cells[i], 0);
        CHECK(memcmp(got, ones, sizeof got) == 0);
        close_window(&w);
        FAILS(MPI_Win_sync(stale), MPI_ERR_WIN, "freed");
    }
    EQUAL(failures, 0);
    return finish();
}
