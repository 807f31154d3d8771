/* MPI-IO. The argument is a folder that all the ranks see. What is written is read back with plain POSIX calls. */
#include "check.h"
#include "fails.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define NEW (MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)
#define IGNORE MPI_STATUS_IGNORE

static char path[4096];

static MPI_File create(int mode, MPI_Info info) {
    MPI_File file;
    EQUAL(MPI_File_open(WORLD, path, mode, info, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

/* The whole file, once every rank has written. */
static void *contents(MPI_File file, size_t bytes) {
    char *all = allocate(bytes);
    MPI_Offset length;
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    int descriptor = open(path, O_RDONLY);
    EQUAL(read(descriptor, all, bytes + 1), bytes);
    MPI_File_get_size(file, &length);
    EQUAL(length, bytes);
    close(descriptor);
    MPI_Barrier(WORLD);
    return all;
}

/* Each form moves three ints. With pointers of their own the ranks take turns int by int, and with the shared one in threes. */
#define FORMS(verb, iverb, c)                                                                                          \
    switch (form) {                                                                                                    \
    case 0: MPI_File_##verb##c(file, data, 3, MPI_INT, &status); break;                                                \
    case 1: MPI_File_##verb##_all##c(file, data, 3, MPI_INT, &status); break;                                          \
    case 2: MPI_File_##verb##_at##c(file, 0, data, 3, MPI_INT, &status); break;                                        \
    case 3: MPI_File_##verb##_at_all##c(file, 0, data, 3, MPI_INT, &status); break;                                    \
    case 4: MPI_File_##iverb##c(file, data, 3, MPI_INT, &request); break;                                              \
    case 5: MPI_File_##iverb##_all##c(file, data, 3, MPI_INT, &request); break;                                        \
    case 6: MPI_File_##iverb##_at##c(file, 0, data, 3, MPI_INT, &request); break;                                      \
    case 7: MPI_File_##iverb##_at_all##c(file, 0, data, 3, MPI_INT, &request); break;                                  \
    case 8:                                                                                                            \
        MPI_File_##verb##_all_begin##c(file, data, 3, MPI_INT);                                                        \
        MPI_File_##verb##_all_end(file, data, &status);                                                                \
        break;                                                                                                         \
    case 9:                                                                                                            \
        MPI_File_##verb##_at_all_begin##c(file, 0, data, 3, MPI_INT);                                                  \
        MPI_File_##verb##_at_all_end(file, data, &status);                                                             \
        break;                                                                                                         \
    case 10: MPI_File_##verb##_ordered##c(file, data, 3, MPI_INT, &status); break;                                     \
    case 11:                                                                                                           \
        MPI_File_##verb##_ordered_begin##c(file, data, 3, MPI_INT);                                                    \
        MPI_File_##verb##_ordered_end(file, data, &status);                                                            \
        break;                                                                                                         \
    case 12: MPI_File_##verb##_shared##c(file, data, 3, MPI_INT, &status); break;                                      \
    default: MPI_File_##iverb##_shared##c(file, data, 3, MPI_INT, &request);                                           \
    }

static void move(MPI_File file, int form, int is_write, int is_large, int *data) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    for (int turn = 0; form >= 12 && turn < rank; turn++)
        MPI_Barrier(WORLD);
    if (is_write && is_large) { FORMS(write, iwrite, _c) }
    else if (is_write) { FORMS(write, iwrite, ) }
    else if (is_large) { FORMS(read, iread, _c) }
    else { FORMS(read, iread, ) }
    if (request != MPI_REQUEST_NULL)
        MPI_Wait(&request, &status);
    EQUAL(count_of(&status, MPI_INT), 3);
    for (int turn = rank; form >= 12 && turn < size; turn++)
        MPI_Barrier(WORLD);
}

static void every_form(void) {
    MPI_File file = create(NEW, MPI_INFO_NULL);
    MPI_Datatype spaced;
    MPI_Offset position;
    MPI_Type_create_resized(MPI_INT, 0, size * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < 28; round++) {
        int form = round / 2, is_shared = form >= 10, data[3], back[3] = {0};
        for (int i = 0; i < 3; i++)
            data[i] = 1000 * round + (is_shared ? 3 * rank + i : i * size + rank);
        MPI_File_set_view(file, is_shared ? 0 : rank * sizeof(int), MPI_INT, is_shared ? MPI_INT : spaced, "native", MPI_INFO_NULL);
        move(file, form, 1, round % 2, data);
        int *all = contents(file, 3 * size * sizeof(int));
        for (int i = 0; i < 3 * size; i++)
            EQUAL(all[i], 1000 * round + i);
        free(all);
        MPI_File_get_position(file, &position);
        EQUAL(position, form == 0 || form == 1 || form == 4 || form == 5 || form == 8 ? 3 : 0);
        MPI_File_get_position_shared(file, &position);
        EQUAL(position, is_shared ? 3 * size : 0);
        MPI_File_seek(file, 0, MPI_SEEK_SET);
        MPI_File_seek_shared(file, -position, MPI_SEEK_CUR);
        move(file, form, 0, round % 2, back);
        CHECK(memcmp(back, data, sizeof data) == 0);
    }
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL && access(path, F_OK) != 0);
}

/* Slabs of a cube, from memory with gaps, over many rounds. The last plane of each row is nobody's, and must keep its bytes. */
static void slabs(const char *stripe, const char *aggregators, const char *buffering) {
    enum { X = 9, Y = 7, Z = 5 };
    int row = Z * size + 1, sizes[] = {X, Y, row}, part[] = {X, Y, Z}, starts[] = {0, 0, Z * rank};
    int data[2 * X * Y * Z], back[2 * X * Y * Z], flag;
    char value[32];
    MPI_Datatype slab, alternate;
    MPI_Status status;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", stripe);
    MPI_Info_set(info, "cb_nodes", aggregators);
    MPI_File file = create(NEW, info);
    MPI_Info_set(info, "collective_buffering", buffering);
    MPI_File_set_info(file, info);
    MPI_Info_free(&info);
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, "cb_buffer_size", &(int){sizeof value}, value, &flag);
    CHECK(flag && strcmp(value, stripe) == 0);
    char name[sizeof path];
    MPI_Info_get_string(info, "filename", &(int){sizeof name}, name, &flag);
    CHECK(flag && strcmp(name, path) == 0);
    MPI_Info_free(&info);
    for (int i = 0; rank == 0 && i < X * Y; i++)
        MPI_File_write_at(file, (i * row + row - 1) * sizeof(int), &(int){i * row + row - 1}, 1, MPI_INT, IGNORE);

    MPI_Type_create_subarray(3, sizes, part, starts, MPI_ORDER_C, MPI_INT, &slab);
    MPI_Type_vector(X * Y * Z, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&slab);
    MPI_Type_commit(&alternate);
    MPI_File_set_view(file, 0, MPI_INT, slab, "native", MPI_INFO_NULL);
    for (int i = 0; i < X * Y * Z; i++)
        data[2 * i] = i / Z * row + Z * rank + i % Z, data[2 * i + 1] = back[2 * i] = back[2 * i + 1] = -1;
    MPI_File_write_all(file, data, 1, alternate, IGNORE);
    int *all = contents(file, X * Y * row * sizeof(int));
    for (int i = 0; i < X * Y * row; i++)
        EQUAL(all[i], i);
    MPI_File_read_at_all(file, 0, back, 1, alternate, IGNORE);
    CHECK(memcmp(back, data, sizeof data) == 0);

    /* The file now ends within rank 0's part of the second row. */
    MPI_File_set_size(file, (row + 2) * sizeof(int));
    MPI_File_read_at_all(file, 1, back, 3 * Z, MPI_INT, &status);
    EQUAL(count_of(&status, MPI_INT), Z - 1 + (rank == 0 ? 2 : 0));
    EQUAL(back[0], Z * rank + 1);
    MPI_Offset position;
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &position);
    EQUAL(position, Z + (rank == 0 ? 2 : 0));
    MPI_File_get_byte_offset(file, Z, &position);
    EQUAL(position, (row + Z * rank) * sizeof(int));
    free(all);
    MPI_Type_free(&slab);
    MPI_Type_free(&alternate);
    MPI_File_close(&file);
}

/* All write the same scattered bytes at once, and nobody sees a mixture. */
static void atomic_mode(void) {
    MPI_File file = create(NEW, MPI_INFO_NULL);
    MPI_Datatype spaced;
    int data[100], flag;
    MPI_Type_create_resized(MPI_INT, 0, 64, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, spaced, "internal", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &flag);
    CHECK(flag);
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < LENGTH(data); i++)
            data[i] = round * size + rank;
        MPI_File_write_at(file, 0, data, LENGTH(data), MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, data, LENGTH(data), MPI_INT, IGNORE);
        for (int i = 0; i < LENGTH(data); i++)
            EQUAL(data[i], data[0]);
    }
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

/* The last rank has plain bytes, and extends the file while the others are already in the collective read. */
static void own_writes_are_seen(void) {
    MPI_File file = create(NEW, MPI_INFO_NULL);
    MPI_Datatype spaced;
    int is_last = rank == size - 1, back[8] = {0};
    MPI_Type_create_resized(MPI_INT, 0, 8, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, is_last ? MPI_INT : spaced, "native", MPI_INFO_NULL);
    if (is_last) {
        usleep(50000);
        MPI_File_write_at(file, 100, &size, 1, MPI_INT, IGNORE);
    }
    MPI_File_read_at_all(file, is_last ? 100 : 0, back, is_last ? 1 : 8, MPI_INT, IGNORE);
    EQUAL(back[0], is_last ? size : 0);
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

static void sequential_and_appended(void) {
    MPI_File file = create(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL);
    MPI_Datatype etype, filetype;
    MPI_Offset offset;
    MPI_Group group;
    char representation[MPI_MAX_DATAREP_STRING];
    int number;
    MPI_File_write_ordered(file, "abc", 3, MPI_CHAR, IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT, "native", MPI_INFO_NULL);
    MPI_File_get_view(file, &offset, &etype, &filetype, representation);
    CHECK(offset == 3 * size && etype == MPI_SHORT && filetype == MPI_SHORT && strcmp(representation, "native") == 0);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write(file, &number, 1, MPI_SHORT, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION, "SEQUENTIAL");
    FAILS(MPI_File_read_shared(file, &number, 1, MPI_SHORT, IGNORE), MPI_ERR_ACCESS, path);
    MPI_File_close(&file);

    file = create(MPI_MODE_RDWR | MPI_MODE_APPEND, MPI_INFO_NULL);
    MPI_File_get_position(file, &offset);
    EQUAL(offset, 3 * size);
    MPI_File_get_position_shared(file, &offset);
    EQUAL(offset, 3 * size);
    MPI_File_get_amode(file, &number);
    EQUAL(number, MPI_MODE_RDWR | MPI_MODE_APPEND);
    MPI_File_get_group(file, &group);
    MPI_Group_rank(group, &number);
    EQUAL(number, rank);
    MPI_Group_free(&group);
    MPI_File_preallocate(file, 500);
    MPI_File_preallocate(file, 1);
    char *all = contents(file, 500);
    CHECK(memcmp(all, "abc", 3) == 0);
    free(all);
    MPI_File_close(&file);
    if (rank == 0)
        EQUAL(MPI_File_delete(path, MPI_INFO_NULL), MPI_SUCCESS);
}

/* A representation in which every long is one byte. */
static int narrow_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 1;
    return type == MPI_LONG && state == path ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow_c(void *memory, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++)
        if ((((char *)bytes)[i] = ((long *)memory)[position + i]) != ((long *)memory)[position + i])
            return MPI_ERR_OTHER;
    return type == MPI_LONG && state == path ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen_c(void *memory, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++)
        ((long *)memory)[position + i] = ((char *)bytes)[i];
    return type == MPI_LONG && state == path ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow(void *memory, MPI_Datatype type, int count, void *bytes, MPI_Offset position, void *state) {
    return narrow_c(memory, type, count, bytes, position, state);
}

static int widen(void *memory, MPI_Datatype type, int count, void *bytes, MPI_Offset position, void *state) {
    return widen_c(memory, type, count, bytes, position, state);
}

/* A long takes `width` bytes in the file, so each constructor's displacements in elements shrink, and those in bytes do not. */
static void representation(const char *name, int width) {
    MPI_File file = create(NEW, MPI_INFO_NULL);
    MPI_Datatype types[6];
    MPI_Request request;
    MPI_Aint extent;
    MPI_Count large;
    long data[2] = {rank + 1, size + rank + 1}, back[2] = {0};
    MPI_Type_vector(2, 1, size, MPI_LONG, &types[0]);
    MPI_Type_indexed_c(2, (MPI_Count[]){1, 1}, (MPI_Count[]){0, size}, MPI_LONG, &types[1]);
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){0, size * width}, MPI_LONG, &types[2]);
    MPI_Type_create_subarray_c(2, (MPI_Count[]){2, size}, (MPI_Count[]){2, 1}, (MPI_Count[]){0, 0}, MPI_ORDER_C, MPI_LONG, &types[3]);
    MPI_Type_create_darray(size, 0, 1, (int[]){2 * size}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){1}, &size, MPI_ORDER_C, MPI_LONG, &types[4]);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, size * width}, (MPI_Datatype[]){MPI_LONG, MPI_LONG}, &types[5]);
    for (int i = 0; i < LENGTH(types); i++) {
        MPI_Type_commit(&types[i]);
        MPI_File_set_size(file, 0);
        MPI_File_set_view(file, rank * width, MPI_LONG, types[i], name, MPI_INFO_NULL);
        MPI_Type_free(&types[i]);
        MPI_File_write_all(file, data, 2, MPI_LONG, IGNORE);
        char *all = contents(file, 2 * size * width);
        for (int at = 0; at < 2 * size * width; at++)
            EQUAL(all[at], at % width == width - 1 ? at / width + 1 : 0);
        free(all);
        MPI_File_iread_at(file, 0, memset(back, 0, sizeof back), 2, MPI_LONG, &request);
        MPI_Wait(&request, IGNORE);
        CHECK(memcmp(back, data, sizeof data) == 0);
    }
    MPI_File_get_type_extent(file, MPI_LONG, &extent);
    MPI_File_get_type_extent_c(file, MPI_LONG, &large);
    CHECK(extent == width && large == width);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write(file, &(long){1L << 40}, 1, MPI_LONG, IGNORE), MPI_ERR_CONVERSION, "");
    MPI_File_close(&file);
}

static int raised;

static void note(MPI_File *file, int *code, ...) { raised = *file == MPI_FILE_NULL ? -class_of(*code) : class_of(*code); }

static void errors(void) {
    MPI_Errhandler handler, found;
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_File file;
    int data[64] = {0};
    FAILS(MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE, path);
    FAILS(MPI_File_open(WORLD, "/", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_BAD_FILE, "\"/\"");
    FAILS(MPI_File_open(WORLD, "/sys/kernel/uevent_seqnum", MPI_MODE_RDWR, MPI_INFO_NULL, &file),
          access("/sys/kernel/uevent_seqnum", W_OK) && errno == EROFS ? MPI_ERR_READ_ONLY : MPI_ERR_ACCESS, "uevent_seqnum");
    FAILS(MPI_File_open(WORLD, path, rank ? NEW : MPI_MODE_CREATE, MPI_INFO_NULL, &file), MPI_ERR_AMODE, "exactly one");
    FAILS(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, path);
    FAILS(MPI_Register_datarep("narrow", widen, narrow, narrow_extent, NULL), MPI_ERR_DUP_DATAREP, "narrow");

    MPI_File_create_errhandler(note, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_File_sync(MPI_FILE_NULL);
    EQUAL(raised, -MPI_ERR_FILE);
    MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    MPI_File_get_errhandler(file, &found);
    CHECK(found == handler);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&handler);
    MPI_File_call_errhandler(file, MPI_ERR_QUOTA);
    EQUAL(raised, MPI_ERR_QUOTA);
    MPI_Type_create_resized(MPI_INT, 0, size * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    FAILS(MPI_File_write(file, data, 64, MPI_INT, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    FAILS(MPI_File_write_all(file, data, 64, MPI_INT, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    raised = 0;
    MPI_File_iwrite_all(file, data, 64, MPI_INT, &request);
    FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    EQUAL(raised, MPI_ERR_NO_SPACE);
    MPI_Type_free(&spaced);
    MPI_File_iwrite(file, data, rank == 0, MPI_INT, &request);
    MPI_Request_free(&request);
    FAILS(MPI_File_close(&file), MPI_ERR_NO_SPACE, "/dev/full");

    file = create(NEW, MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_open(WORLD, path, NEW, MPI_INFO_NULL, &(MPI_File){0}), MPI_ERR_FILE_EXISTS, path);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "ebcdic", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP, "ebcdic");
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG, "-1");
    FAILS(MPI_File_write_at(file, INT64_MAX, data, 2, MPI_INT, IGNORE), MPI_ERR_ARG, "largest offset");
    FAILS(MPI_File_read_all_end(file, data, IGNORE), MPI_ERR_IO, "no split");
    /* One rank's mistake leaves no other waiting. */
    EQUAL(class_of(MPI_File_write_all(file, data, rank ? 1 : -1, MPI_INT, IGNORE)), rank ? MPI_SUCCESS : MPI_ERR_COUNT);

    request = MPI_REQUEST_NULL;
    EQUAL(class_of(MPI_File_iwrite_all(file, data, 1, MPI_INT, rank ? &request : NULL)), rank ? MPI_SUCCESS : MPI_ERR_ARG);
    MPI_Wait(&request, IGNORE);
    MPI_Offset position;
    MPI_File_seek(file, INT64_MAX - 9, MPI_SEEK_SET);
    FAILS(MPI_File_write(file, data, 64, MPI_INT, IGNORE), MPI_ERR_ARG, "largest offset");
    MPI_File_get_position(file, &position);
    EQUAL(position, INT64_MAX - 9);

    /* The kernel takes part of this write, and then refuses the rest. */
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 30, limit.rlim_max});
    FAILS(MPI_File_write_at(file, (1 << 30) - 100, data, 64, MPI_INT, IGNORE), MPI_ERR_IO, path);
    setrlimit(RLIMIT_FSIZE, &limit);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    snprintf(path, sizeof path, "%s/a file", argv[1]);
    every_form();
    slabs("1048576", "1", "automatic");
    slabs("102", "2", "true");
    slabs("4096", "99", "false");
    atomic_mode();
    own_writes_are_seen();
    sequential_and_appended();
    MPI_Register_datarep("narrow", widen, narrow, narrow_extent, path);
    MPI_Register_datarep_c("large", widen_c, narrow_c, narrow_extent, path);
    representation("external32", 4);
    representation("narrow", 1);
    representation("large", 1);
    errors();
    EQUAL(failures, 0);
    return finish();
}
