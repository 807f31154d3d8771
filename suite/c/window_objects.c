/* What a window says of itself, and the attributes that it, a communicator and a datatype can carry. */
#include "check.h"
#include "fails.h"
#include "windows.h"

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found = 0;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static int hint_is(MPI_Win win, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL];
    int length = sizeof value, found;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    MPI_Info_free(&info);
    return expected ? found && strcmp(value, expected) == 0 : !found;
}

static MPI_Info hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void properties(enum flavour flavour) {
    int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};
    struct window w = open_window(flavour, rank + 1);
    char name[MPI_MAX_OBJECT_NAME];
    int length, comparison, dynamic = flavour == DYNAMIC;
    MPI_Group group, all;

    CHECK(attribute(w.win, MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : w.cells));
    EQUAL(*(MPI_Aint *)attribute(w.win, MPI_WIN_SIZE), dynamic ? 0 : (size_t)(rank + 1) * sizeof(long));
    EQUAL(*(int *)attribute(w.win, MPI_WIN_DISP_UNIT), dynamic ? 1 : sizeof(long));
    EQUAL(*(int *)attribute(w.win, MPI_WIN_CREATE_FLAVOR), flavors[flavour]);
    EQUAL(*(int *)attribute(w.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    CHECK(MPI_Win_fromint(MPI_Win_toint(w.win)) == w.win);

    MPI_Win_get_name(w.win, name, &length);
    CHECK(length == 0 && name[0] == 0);
    MPI_Win_set_name(w.win, "halo  ");
    MPI_Win_get_name(w.win, name, &length);
    CHECK(length == 4 && strcmp(name, "halo") == 0);

    MPI_Win_get_group(w.win, &group);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_compare(group, all, &comparison);
    EQUAL(comparison, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    close_window(&w);
}

static void hints(void) {
    MPI_Info info = hint("accumulate_ordering", "none"), later = hint("no_locks", "true");
    MPI_Win win;
    char *memory;

    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Info_set(info, "unheard_of", "true");
    MPI_Win_allocate_c(100 + rank, 1, info, WORLD, &memory, &win);
    EQUAL((uintptr_t)memory % 65536, 0);
    CHECK(hint_is(win, "accumulate_ordering", "none") && hint_is(win, "no_locks", "false"));
    CHECK(hint_is(win, "accumulate_ops", "same_op_no_op") && hint_is(win, "unheard_of", NULL));
    /* A promise can be added, but the window relies on those that it was made with. */
    MPI_Info_set(later, "accumulate_ordering", "rar,raw,war,waw");
    MPI_Win_set_info(win, later);
    CHECK(hint_is(win, "no_locks", "true") && hint_is(win, "accumulate_ordering", "none"));
    MPI_Win_free(&win);

    MPI_Alloc_mem(100, info, &memory);
    EQUAL((uintptr_t)memory % 65536, 0);
    MPI_Win_create_c(memory, 100, 4, MPI_INFO_NULL, WORLD, &win);
    CHECK(hint_is(win, "accumulate_ordering", "rar,raw,war,waw"));
    MPI_Win_free(&win);
    MPI_Free_mem(memory);
    MPI_Info_free(&info);
    MPI_Info_free(&later);
}

/* Rank r has r ints, so rank 0 has none. */
static void loads_and_stores(void) {
    int *mine, *first, *theirs, unit;
    MPI_Aint bytes, large_unit;
    MPI_Win win;

    MPI_Win_allocate_shared_c(rank * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &mine, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    EQUAL(bytes, size > 1 ? sizeof(int) : 0);
    CHECK(rank == 0 || mine == first + rank * (rank - 1) / 2);
    MPI_Win_shared_query_c(win, right, &bytes, &large_unit, &theirs);
    CHECK(bytes == right * (MPI_Aint)sizeof(int) && large_unit == sizeof(int));
    MPI_Win_fence(0, win);
    for (int i = 0; i < right; i++)
        theirs[i] = 100 * rank + i;
    MPI_Win_fence(0, win);
    for (int i = 0; i < rank; i++)
        EQUAL(mine[i], 100 * left + i);
    MPI_Win_free(&win);
}

/* The values that the delete functions have been given, as digits. */
static long deleted;
static int verdict = MPI_SUCCESS;

static int note(void *value, void *extra) {
    CHECK(extra == &deleted);
    if (verdict == MPI_SUCCESS)
        deleted = 10 * deleted + (long)value;
    return verdict;
}

static long taken(void) {
    long digits = deleted;
    deleted = 0;
    return digits;
}

/* The standard gives the three kinds of object the same calls, so they get the same checks. */
#define CACHING(Kind, Handle, COPY)                                                                                   \
    static int delete_of_##Kind(Handle object, int key, void *value, void *extra) {                                   \
        void *same;                                                                                                   \
        int found;                                                                                                    \
        MPI_##Kind##_get_attr(object, key, &same, &found);                                                            \
        CHECK(found && same == value);                                                                                \
        return note(value, extra);                                                                                    \
    }                                                                                                                 \
                                                                                                                      \
    /* Leaves 4 and then 3 on the object, under keys that are freed. */                                               \
    static void cache_on_##Kind(Handle object) {                                                                      \
        int keys[2], found;                                                                                           \
        void *value;                                                                                                  \
        MPI_##Kind##_create_keyval(COPY##_DUP_FN, delete_of_##Kind, &keys[0], &deleted);                              \
        MPI_##Kind##_create_keyval(COPY##_NULL_COPY_FN, delete_of_##Kind, &keys[1], &deleted);                        \
        MPI_##Kind##_set_attr(object, keys[0], (void *)1);                                                            \
        MPI_##Kind##_set_attr(object, keys[1], (void *)2);                                                            \
        MPI_##Kind##_delete_attr(object, keys[1]);                                                                    \
        MPI_##Kind##_get_attr(object, keys[1], &value, &found);                                                       \
        CHECK(!found);                                                                                                \
        MPI_##Kind##_set_attr(object, keys[1], (void *)4);                                                            \
        MPI_##Kind##_set_attr(object, keys[0], (void *)3);                                                            \
        EQUAL(taken(), 21);                                                                                           \
        MPI_##Kind##_free_keyval(&keys[0]);                                                                           \
        MPI_##Kind##_free_keyval(&keys[1]);                                                                           \
        EQUAL(keys[0], MPI_KEYVAL_INVALID);                                                                           \
    }

CACHING(Comm, MPI_Comm, MPI_COMM)
CACHING(Type, MPI_Datatype, MPI_TYPE)
CACHING(Win, MPI_Win, MPI_WIN)

static int add_one(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *flag) {
    (void)comm, (void)key;
    *(void **)copy = (char *)value + 1;
    *flag = 1;
    return extra == &deleted ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static void caching(void) {
    struct window w = open_window(ALLOCATED, 1);
    MPI_Comm comm, copy;
    MPI_Datatype type, twin;
    MPI_Request request;
    int key, refusing, saved;

    cache_on_Win(w.win);
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    verdict = MPI_ERR_IO;
    FAILS(MPI_Win_free(&w.win), MPI_ERR_IO, "delete function");
    verdict = MPI_SUCCESS;
    FAILS(MPI_Win_set_attr(w.win, MPI_WIN_SIZE, NULL), MPI_ERR_KEYVAL, "603");
    MPI_Keyval_create(add_one, delete_of_Comm, &key, &deleted);
    FAILS(MPI_Win_set_attr(w.win, key, NULL), MPI_ERR_KEYVAL, "of communicators");
    close_window(&w);
    EQUAL(taken(), 34);

    MPI_Type_dup(MPI_INT, &type);
    cache_on_Type(type);
    MPI_Type_dup(type, &twin);
    MPI_Type_free(&twin);
    MPI_Type_free(&type);
    EQUAL(taken(), 334);

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    cache_on_Comm(comm);
    MPI_Attr_put(comm, key, (void *)5);
    MPI_Comm_idup(comm, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    EQUAL(taken(), 63);
    MPI_Comm_create_keyval(add_one, MPI_COMM_NULL_DELETE_FN, &refusing, NULL);
    MPI_Comm_set_attr(comm, refusing, NULL);
    FAILS(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER, "copy function");
    CHECK(copy == MPI_COMM_NULL && taken() == 63);
    MPI_Attr_delete(comm, saved = key);
    MPI_Keyval_free(&key);
    FAILS(MPI_Comm_set_attr(comm, saved, NULL), MPI_ERR_KEYVAL, "freed");
    MPI_Comm_free(&comm);
    EQUAL(taken(), 534);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    for (enum flavour flavour = CREATED, last = last_flavour(); flavour <= last; flavour++)
        properties(flavour);
    hints();
    if (last_flavour() == SHARED)
        loads_and_stores();
    caching();
    cache_on_Comm(MPI_COMM_SELF);
    EQUAL(failures, 0);
    finish();
    EQUAL(taken(), 34);
    return 0;
}
