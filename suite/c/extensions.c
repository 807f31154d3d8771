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
    CHECK(!flag && errand.queries == 0);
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

static void ignore(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code; }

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
    MPI_Errhandler_create(ignore, &handler);
    MPI_Errhandler_set(WORLD, handler);
    MPI_Errhandler_get(WORLD, &found);
    CHECK(found == handler);
}

int main(void) {
    start(MPI_THREAD_MULTIPLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    error_codes();
    fortran_and_hardware();
    removed_calls();
    EQUAL(failures, 0);
    return finish();
}
