/* The life cycle, queries, info objects, predefined datatypes and statuses. */
#include "check.h"
#include <stdbool.h>
#include <unistd.h>
#include <wchar.h>

static void is_in_phase(int initialized, int finalized) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int flag, major, minor, length;

    MPI_Initialized(&flag);
    EQUAL(flag, initialized);
    MPI_Finalized(&flag);
    EQUAL(flag, finalized);
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Get_library_version(library, &length);
    CHECK(length > 0 && length == (int)strlen(library));
}

static int has(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL];
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found && strcmp(value, expected) == 0 && length == (int)strlen(expected) + 1;
}

static void info_objects(void) {
    char key[MPI_MAX_INFO_KEY], value[8] = "intact";
    int keys, found, length = 0;
    MPI_Info info, copy;

    MPI_Info_create(&info);
    MPI_Info_set(info, "shape", "square");
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "shape", "circle");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "shape");
    MPI_Info_get_nkeys(info, &keys);
    CHECK(keys == 1 && !has(info, "shape", "circle") && has(copy, "shape", "circle") && has(copy, "colour", "red"));
    MPI_Info_get_nthkey(copy, 1, key);
    CHECK(strcmp(key, "colour") == 0);
    MPI_Info_get_string(copy, "shape", &length, value, &found);
    CHECK(found && length == 7 && strcmp(value, "intact") == 0);
    length = 4;
    MPI_Info_get_string(copy, "shape", &length, value, &found);
    CHECK(found && length == 7 && memcmp(value, "cir\0ct", 7) == 0);
    MPI_Info_get(copy, "colour", 3, value, &found);
    CHECK(found && strcmp(value, "red") == 0);
    MPI_Info_get_valuelen(copy, "shape", &length, &found);
    CHECK(found && length == 6);
    MPI_Info_get_valuelen(copy, "Shape", &length, &found);
    CHECK(!found && MPI_Info_fromint(MPI_Info_toint(info)) == info);
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
    CHECK(info == MPI_INFO_NULL);
}

static void predefined_info(int argc, char **argv) {
    char ranks[16];
    MPI_Info info;

    snprintf(ranks, sizeof ranks, "%d", size);
    CHECK(has(MPI_INFO_ENV, "maxprocs", ranks));
    MPI_Info_create_env(argc, argv, &info);
    CHECK(has(info, "command", argv[0]) && !has(info, "maxprocs", ranks));
    MPI_Info_free(&info);
    MPI_Abi_get_info(&info);
    CHECK(has(info, "mpi_aint_size", "8") && has(info, "mpi_count_size", "8") && has(info, "mpi_offset_size", "8"));
    MPI_Info_free(&info);
}

static void has_layout(MPI_Datatype datatype, const char *name, int bytes, int extent, int true_extent) {
    char actual[MPI_MAX_OBJECT_NAME];
    MPI_Count large[2][5];
    MPI_Aint spans[4];
    int length, actual_bytes;

    MPI_Type_get_name(datatype, actual, &length);
    check(strcmp(actual, name) == 0 && length == (int)strlen(name), __FILE__, __LINE__, name);
    MPI_Type_size(datatype, &actual_bytes);
    MPI_Type_get_extent(datatype, &spans[0], &spans[1]);
    MPI_Type_get_true_extent(datatype, &spans[2], &spans[3]);
    check(actual_bytes == bytes && !spans[0] && spans[1] == extent && !spans[2] && spans[3] == true_extent, __FILE__,
          __LINE__, name);
    MPI_Type_size_c(datatype, &large[0][0]);
    MPI_Type_get_extent_c(datatype, &large[0][1], &large[0][2]);
    MPI_Type_get_true_extent_c(datatype, &large[0][3], &large[0][4]);
    MPI_Type_size_x(datatype, &large[1][0]);
    MPI_Type_get_extent_x(datatype, &large[1][1], &large[1][2]);
    MPI_Type_get_true_extent_x(datatype, &large[1][3], &large[1][4]);
    for (int i = 0; i < 2; i++)
        CHECK(memcmp(large[i], (MPI_Count[]){bytes, 0, extent, 0, true_extent}, sizeof large[i]) == 0);
    CHECK(MPI_Type_fromint(MPI_Type_toint(datatype)) == datatype);
}

#define SCALAR(datatype, bytes) has_layout(datatype, #datatype, bytes, bytes, bytes)
#define PAIR(datatype, T)                                                                                             \
    has_layout(datatype, #datatype, sizeof(T) + 4, sizeof(struct { T value; int index; }),                            \
               (sizeof(T) < 4 ? 4 : sizeof(T)) + 4)

static void predefined_datatypes(void) {
    SCALAR(MPI_CHAR, 1), SCALAR(MPI_BYTE, 1), SCALAR(MPI_PACKED, 1), SCALAR(MPI_WCHAR, sizeof(wchar_t));
    SCALAR(MPI_SHORT, sizeof(short)), SCALAR(MPI_INT, sizeof(int)), SCALAR(MPI_LONG, sizeof(long));
    SCALAR(MPI_FLOAT, sizeof(float)), SCALAR(MPI_DOUBLE, sizeof(double)), SCALAR(MPI_LONG_DOUBLE, sizeof(long double));
    SCALAR(MPI_C_BOOL, sizeof(bool)), SCALAR(MPI_CXX_BOOL, 1), SCALAR(MPI_CXX_FLOAT_COMPLEX, 8);
    SCALAR(MPI_CXX_DOUBLE_COMPLEX, 16), SCALAR(MPI_CXX_LONG_DOUBLE_COMPLEX, 2 * sizeof(long double));
    SCALAR(MPI_CHARACTER, 1), SCALAR(MPI_LOGICAL, 4), SCALAR(MPI_INTEGER, 4), SCALAR(MPI_REAL, 4);
    SCALAR(MPI_DOUBLE_PRECISION, 8), SCALAR(MPI_COMPLEX, 8), SCALAR(MPI_DOUBLE_COMPLEX, 16);
    SCALAR(MPI_2INTEGER, 8), SCALAR(MPI_2REAL, 8), SCALAR(MPI_2DOUBLE_PRECISION, 16);
    SCALAR(MPI_INTEGER1, 1), SCALAR(MPI_INTEGER2, 2), SCALAR(MPI_INTEGER4, 4), SCALAR(MPI_INTEGER8, 8);
    SCALAR(MPI_LOGICAL1, 1), SCALAR(MPI_LOGICAL2, 2), SCALAR(MPI_LOGICAL4, 4), SCALAR(MPI_LOGICAL8, 8);
    SCALAR(MPI_REAL4, 4), SCALAR(MPI_REAL8, 8), SCALAR(MPI_REAL16, 16);
    SCALAR(MPI_COMPLEX8, 8), SCALAR(MPI_COMPLEX16, 16), SCALAR(MPI_COMPLEX32, 32);
    SCALAR(MPI_INTEGER16, 16), SCALAR(MPI_LOGICAL16, 16), SCALAR(MPI_REAL2, 2), SCALAR(MPI_COMPLEX4, 4);
    PAIR(MPI_SHORT_INT, short), PAIR(MPI_2INT, int), PAIR(MPI_LONG_INT, long);
    PAIR(MPI_FLOAT_INT, float), PAIR(MPI_DOUBLE_INT, double), PAIR(MPI_LONG_DOUBLE_INT, long double);
}

static void statuses(void) {
    const MPI_Count huge = 5000000000;
    MPI_Status status;
    MPI_Count elements;
    int source, tag, error, cancelled;

    memset(&status, 0, sizeof status);
    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_OTHER);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements(&status, MPI_INT, 6);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_OTHER && cancelled && count_of(&status, MPI_INT) == 6);
    CHECK(status.MPI_SOURCE == 3 && status.MPI_TAG == 4 && status.MPI_ERROR == MPI_ERR_OTHER);
    MPI_Status_set_elements_c(&status, MPI_SHORT, huge);
    MPI_Get_elements_x(&status, MPI_SHORT, &elements);
    CHECK(elements == huge && count_of(&status, MPI_SHORT) == MPI_UNDEFINED);
    MPI_Status_set_elements_x(&status, MPI_DOUBLE, huge + 1);
    MPI_Get_elements_c(&status, MPI_DOUBLE, &elements);
    EQUAL(elements, huge + 1);
}

static int attribute(int key) {
    int *value, *same, found;
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    CHECK(found);
    MPI_Attr_get(WORLD, key, &same, &found);
    CHECK(found && *same == *value);
    return *value;
}

static void queries(void) {
    char name[MPI_MAX_PROCESSOR_NAME], host[MPI_MAX_PROCESSOR_NAME];
    int length, level, is_main;
    MPI_Comm parent;
    double before = MPI_Wtime();

    usleep(2000);
    CHECK(MPI_Wtime() - before >= 0.0019 && MPI_Wtick() > 0 && MPI_Wtick() <= 0.01);
    MPI_Get_processor_name(name, &length);
    CHECK(gethostname(host, sizeof host) == 0 && strcmp(name, host) == 0 && length == (int)strlen(host));
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    MPI_Comm_get_parent(&parent);
    CHECK(level == MPI_THREAD_SINGLE && is_main && parent == MPI_COMM_NULL);
    CHECK(attribute(MPI_TAG_UB) >= 32767 && attribute(MPI_IO) == MPI_ANY_SOURCE && !attribute(MPI_WTIME_IS_GLOBAL));
    CHECK(attribute(MPI_HOST) == MPI_PROC_NULL && attribute(MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE);
    EQUAL(attribute(MPI_APPNUM), 0);
    CHECK(MPI_Win_fromint(MPI_Win_toint(MPI_WIN_NULL)) == MPI_WIN_NULL);
    CHECK(MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
    CHECK(MPI_Session_fromint(MPI_Session_toint(MPI_SESSION_NULL)) == MPI_SESSION_NULL);
    EQUAL(MPI_Pcontrol(1, "ignored", 2.0), MPI_SUCCESS);
}

static void memory(void) {
    char *out, *in, *nothing;
    MPI_Aint first, tenth;
    MPI_Info hints;

    MPI_Alloc_mem(LARGE, MPI_INFO_NULL, &out);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_minimum_memory_alignment", " 8192 ");
    MPI_Alloc_mem(LARGE, hints, &in);
    MPI_Info_free(&hints);
    EQUAL((uintptr_t)in % 8192, 0);
    MPI_Alloc_mem(0, MPI_INFO_NULL, &nothing);
    MPI_Sendrecv(fill(out, LARGE, rank), LARGE, MPI_BYTE, right, 0, in, LARGE, MPI_BYTE, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(filled(in, LARGE, left));
    MPI_Get_address(out, &first);
    MPI_Get_address(out + 10, &tenth);
    CHECK(first == (MPI_Aint)out && MPI_Aint_add(first, 10) == tenth && MPI_Aint_diff(first, tenth) == -10);
    MPI_Free_mem(out);
    MPI_Free_mem(in);
    MPI_Free_mem(nothing);
}

int main(int argc, char **argv) {
    is_in_phase(0, 0);
    info_objects();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    is_in_phase(1, 0);
    info_objects();
    predefined_info(argc, argv);
    predefined_datatypes();
    statuses();
    queries();
    memory();
    finish();
    is_in_phase(1, 1);
    info_objects();
    return 0;
}
