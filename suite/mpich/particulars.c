/* What the MPICH ABI has and the standard one does not. */
#include "../c/check.h"

int MPIX_Query_cuda_support(void);
int MPIX_Stream_create(MPI_Info info, int *stream);

int main(void) {
    start(MPI_THREAD_SINGLE);
    int major, minor, key, found;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == -1 && minor == -1);

    MPI_Status status = {0};
    MPI_Count count;
    MPI_Status_set_elements_c(&status, MPI_BYTE, (3LL << 32) + 5);
    MPI_Status_set_cancelled(&status, 1);
    CHECK(status.count_lo == 5 && status.count_hi_and_cancelled == 7);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    EQUAL(count, (3LL << 32) + 5);

    uint16_t halves[2] = {0x3c00, 0x4000}; /* 1.0 and 2.0 */
    MPI_Reduce_local(&halves[0], &halves[1], 1, MPIX_C_FLOAT16, MPI_SUM);
    EQUAL(halves[1], 0x4200);

    MPI_Datatype marked;
    MPI_Aint lower, extent;
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-8, 0, 24}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &marked);
    MPI_Type_get_extent(marked, &lower, &extent);
    CHECK(lower == -8 && extent == 32);

    /* A marker that stands alone sticks alone. */
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 16}, (MPI_Datatype[]){MPI_INT, MPI_UB}, &marked);
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, marked}, &marked);
    MPI_Type_get_extent(marked, &lower, &extent);
    CHECK(lower == 0 && extent == 24);
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){-4, 0}, (MPI_Datatype[]){MPI_LB, MPI_INT}, &marked);
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){marked, MPI_INT}, &marked);
    MPI_Type_get_extent(marked, &lower, &extent);
    CHECK(lower == -4 && extent == 16);

    MPI_Comm copy;
    void *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &key);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(found && value == &key);

    char message[MPI_MAX_ERROR_STRING];
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int code = MPIX_Stream_create(MPI_INFO_NULL, &key);
    MPI_Error_string(code, message, &found);
    CHECK(class_of(code) == 44 && strstr(message, "MPIX_Stream_create") && !MPIX_Query_cuda_support());
    MPI_Error_string(MPI_Start(&(MPI_Request){MPI_REQUEST_NULL}), message, &found);
    CHECK(strstr(message, "MPI_REQUEST_NULL") != NULL);
    MPI_Error_string(MPI_Barrier(0), message, &found);
    CHECK(strstr(message, "was the variable set?") != NULL);
    /* Its low byte is that of MPI_INT. */
    EQUAL(class_of(MPI_Type_size(0x4c000805, &found)), MPI_ERR_TYPE);
    return finish();
}
