/* What a library adds to MPI: generalized requests, error codes and Fortran's properties. And the removed calls. */
#include "check.h"
#include "fails.h"
#include <pthread.h>
#include <unistd.h>

struct errand {
    MPI_Request request;
    int queries, frees, cancels, code;
};

static int query(void *state, MPI_Status *status) {
    struct errand *errand = state;
    errand->queries++;
    status->MPI_SOURCE = 77;
    MPI_Status_set_elements(status, MPI_INT, 5);
    MPI_Status_set_cancelled(status, errand->cancels);
    return errand->code;
}

static int release(void *state) { return ((struct errand *)state)->frees++; }

static int cancel(void *state, int is_complete) {
    ((struct errand *)state)->cancels += !is_complete;
    return MPI_SUCCESS;
}

static void *complete_later(void *state) {
    usleep(50000);
    MPI_Grequest_complete(((struct errand *)state)->request);
    return NULL;
}

static MPI_Request begin(struct errand *errand, int code) {
    *errand = (struct errand){.code = code};
    MPI_Grequest_start(query, release, cancel, errand, &errand->request);
    return errand->request;
}

static void generalized_requests(int own_code) {
    struct errand errand;
    MPI_Request request = begin(&errand, MPI_SUCCESS);
    MPI_Status status;
    pthread_t thread;
    int flag;
    MPI_Test(&request, &flag, &status);
    CHECK(!flag && !MPIX_Request_is_complete(request) && errand.queries == 0);
    MPI_Cancel(&request);
    pthread_create(&thread, NULL, complete_later, &errand);
    MPI_Wait(&request, &status);
    pthread_join(thread, NULL);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag && status.MPI_SOURCE == 77 && count_of(&status, MPI_INT) == 5 && errand.queries == 1 && errand.frees == 1);

    request = begin(&errand, MPI_SUCCESS);
    MPI_Request_free(&request);
    EQUAL(errand.frees, 0);
    MPI_Grequest_complete(errand.request);
    CHECK(errand.frees == 1 && errand.queries == 0);

    MPI_Grequest_complete(request = begin(&errand, own_code));
    FAILS(MPI_Grequest_complete(request), MPI_ERR_REQUEST, "already");
    EQUAL(MPI_Wait(&request, &status), own_code);
    CHECK(request == MPI_REQUEST_NULL && errand.frees == 1);
}

/* A program may ask only once whether its send to itself was cancelled. */
static void cancelled_send(void) {
    MPI_Request request;
    MPI_Status status;
    int flag;
    MPI_Issend(NULL, 0, MPI_BYTE, rank, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Test(&request, &flag, &status);
    CHECK(flag && MPI_Test_cancelled(&status, &flag) == MPI_SUCCESS && flag);
}

static int last_class(void) {
    int *value, flag;
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &value, &flag);
    return *value;
}

static void error_codes(void) {
    int class, code;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "the solver diverged");
    CHECK(class > MPI_ERR_LASTCODE && last_class() == class);
    FAILS(code, class, "the solver diverged");
    generalized_requests(code);
    FAILS(MPI_Add_error_code(code, &(int){0}), MPI_ERR_ARG, "not an error class");
    FAILS(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG, "has added");
    FAILS(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
    MPI_Remove_error_string(code);
    FAILS(MPI_Remove_error_class(class), MPI_ERR_ARG, "still has the code");
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(class);
    FAILS(MPI_Error_class(code, &class), MPI_ERR_ARG, "not an error code");
    EQUAL(last_class(), MPI_ERR_LASTCODE);
}

static void fortran_and_hardware(void) {
    int truth = 0, falsehood = 1, flag;
    MPI_Info info, back;
    MPI_Abi_get_fortran_info(&info);
    MPI_Abi_get_fortran_booleans(4, &truth, &falsehood, &flag);
    CHECK(info == MPI_INFO_NULL && !flag);
    MPI_Abi_set_fortran_booleans(4, &(int){-1}, &(int){0});
    MPI_Abi_get_fortran_booleans(4, &truth, &falsehood, &flag);
    CHECK(flag && truth == -1 && falsehood == 0);
    FAILS(MPI_Abi_set_fortran_booleans(4, &truth, &falsehood), MPI_ERR_ABI, "already");
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_integer_size", "8");
    FAILS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI, "mpi_integer_size is 8");
    MPI_Info_set(info, "mpi_integer_size", "4");
    MPI_Abi_set_fortran_info(info);
    MPI_Abi_get_fortran_info(&back);
    MPI_Info_get_nkeys(back, &flag);
    EQUAL(flag, 1);
    MPI_Info_free(&info);
    MPI_Info_free(&back);
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_valuelen(info, "mpi_shared_memory", &truth, &flag);
    CHECK(flag);
    MPI_Info_free(&info);
}

static void conversions(void) {
    MPI_Status status = {.MPI_SOURCE = 3, .MPI_TAG = 4}, back;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
    CHECK(MPI_Errhandler_f2c(MPI_Errhandler_c2f(MPI_ERRORS_RETURN)) == MPI_ERRORS_RETURN);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    CHECK(MPI_Group_f2c(MPI_Group_c2f(MPI_GROUP_EMPTY)) == MPI_GROUP_EMPTY);
    CHECK(MPI_Info_f2c(MPI_Info_c2f(MPI_INFO_ENV)) == MPI_INFO_ENV);
    CHECK(MPI_Message_f2c(MPI_Message_c2f(MPI_MESSAGE_NO_PROC)) == MPI_MESSAGE_NO_PROC);
    CHECK(MPI_Op_f2c(MPI_Op_c2f(MPI_SUM)) == MPI_SUM);
    CHECK(MPI_Request_f2c(MPI_Request_c2f(MPI_REQUEST_NULL)) == MPI_REQUEST_NULL);
    CHECK(MPI_Session_f2c(MPI_Session_c2f(MPI_SESSION_NULL)) == MPI_SESSION_NULL);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(MPI_INT)) == MPI_INT);
    CHECK(MPI_Win_f2c(MPI_Win_c2f(MPI_WIN_NULL)) == MPI_WIN_NULL);
    MPI_Status_set_elements(&status, MPI_INT, 5);
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &back);
    MPI_F08_status modern[2];
    MPI_Status_f2f08(fortran, &modern[0]);
    MPI_Status_f082c(&modern[0], &back);
    MPI_Status_c2f08(&back, &modern[1]);
    memset(fortran, 0, sizeof fortran);
    MPI_Status_f082f(&modern[1], fortran);
    CHECK(fortran[MPI_F_TAG] == 4 && back.MPI_SOURCE == 3 && count_of(&back, MPI_INT) == 5);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)value, (void)state;
    return MPI_Comm_free_keyval(&key);
}

/* What the standard does not promise, and programs written for other libraries do. */
static void habits(void) {
    MPI_Request request;
    int key;
    MPI_Isend(NULL, 0, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_SELF, &request);
    EQUAL(MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FAILS(MPI_Send(&key, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_SELF), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    MPI_Status empty = {.MPI_ERROR = MPI_ERR_OTHER};
    MPI_Waitany(1, &request, &key, &empty);
    EQUAL(empty.MPI_ERROR, MPI_SUCCESS);
    MPI_Datatype odd, outer;
    MPI_Aint extent;
    MPI_Type_create_hvector(2, 1, 5, MPI_INT, &odd);
    MPI_Type_create_hvector(2, 1, 13, odd, &outer);
    MPI_Type_extent(outer, &extent);
    EQUAL(extent, 28);
    char name[MPI_MAX_OBJECT_NAME];
    FAILS(MPI_Reduce_local("a", name, 1, MPI_BYTE, MPI_MAX), MPI_ERR_OP, "MPI_MAX");
    MPI_Type_get_name(MPI_LONG_LONG, name, &key);
    CHECK(strcmp(name, "MPI_LONG_LONG_INT") == 0);
    FAILS(MPI_Scatter(name, 1, MPI_CHAR, name + 8, 2, MPI_CHAR, 0, MPI_COMM_SELF), MPI_ERR_NOT_SAME, "");
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_key, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    EQUAL(MPI_Comm_delete_attr(WORLD, key), MPI_SUCCESS);
    EQUAL(MPI_Comm_delete_attr(MPI_COMM_SELF, key), MPI_SUCCESS);
}

static void forgive(MPI_Comm *comm, int *code, ...) { *code = *comm == WORLD ? MPI_SUCCESS : *code; }

static void removed_calls(void) {
    MPI_Datatype types[3];
    MPI_Errhandler handler, found;
    MPI_Aint lower, upper, extent;
    MPI_Type_hvector(2, 1, 16, MPI_INT, &types[0]);
    MPI_Type_hindexed(1, (int[]){1}, (MPI_Aint[]){8}, types[0], &types[1]);
    MPI_Type_struct(1, (int[]){2}, (MPI_Aint[]){4}, &types[1], &types[2]);
    MPI_Type_lb(types[2], &lower);
    MPI_Type_ub(types[2], &upper);
    MPI_Type_extent(types[2], &extent);
    CHECK(lower == 12 && upper == 52 && extent == 40);
    MPI_Address(&extent, &lower);
    EQUAL(lower, (MPI_Aint)&extent);
    MPI_Errhandler_create(forgive, &handler);
    MPI_Errhandler_set(WORLD, handler);
    MPI_Errhandler_get(WORLD, &found);
    CHECK(found == handler);
    EQUAL(MPI_Comm_size(WORLD, NULL), MPI_SUCCESS);
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    error_codes();
    cancelled_send();
    fortran_and_hardware();
    conversions();
    habits();
    removed_calls();
    EQUAL(failures, 0);
    return finish();
}
