/* Sessions: before MPI_Init, beside it, and after MPI_Finalize. */
#include "check.h"
#include "fails.h"
#include <unistd.h>

static int raised;

static void note(MPI_Session *session, int *code, ...) { raised = *session == MPI_SESSION_NULL ? -class_of(*code) : class_of(*code); }

static int sum_of_ones(MPI_Comm comm) {
    int sum = 0;
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static MPI_Comm everybody(MPI_Session session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "everybody", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EQUAL(sum_of_ones(comm), size);
    return comm;
}

static void has(MPI_Info info, const char *key, const char *expected) {
    char value[64];
    int flag;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    CHECK(flag && strcmp(value, expected) == 0);
    MPI_Info_free(&info);
}

static void process_sets(MPI_Session session) {
    char name[MPI_MAX_PSET_NAME_LEN];
    int count, length = 0;
    MPI_Group group;
    MPI_Info info;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    EQUAL(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, NULL);
    EQUAL(length, sizeof "mpi://SELF");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, name);
    MPI_Session_get_pset_info(session, name, &info);
    has(info, "mpi_size", "1");
    FAILS(MPI_Group_from_session_pset(session, "mpi://MARS", &group), MPI_ERR_ARG, "MARS");
    EQUAL(raised, MPI_ERR_ARG);
}

/* Rank 0 on one side, and the rest on the other. */
static void two_groups(MPI_Comm comm) {
    MPI_Group all, sides[2];
    MPI_Comm inter;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 1, &(int){0}, &sides[0]);
    MPI_Group_excl(all, 1, &(int){0}, &sides[1]);
    MPI_Intercomm_create_from_groups(sides[rank > 0], 0, sides[rank == 0], 0, "sides", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter);
    EQUAL(sum_of_ones(inter), rank == 0 ? size - 1 : 1);
    MPI_Comm_disconnect(&inter);
    MPI_Intercomm_create_from_groups(all, 0, MPI_GROUP_EMPTY, 0, "none", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter);
    CHECK(inter == MPI_COMM_NULL);
    inter = comm;
    FAILS(MPI_Comm_create_from_group(all, NULL, MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter), MPI_ERR_ARG, "stringtag");
    CHECK(inter == MPI_COMM_NULL);
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
    MPI_Group_free(&all);
}

/* A send uses its communicator's buffer if there is one, and otherwise its session's. */
static void buffers(MPI_Session session, MPI_Comm comm) {
    static char small[MPI_BSEND_OVERHEAD], data[LARGE];
    MPI_Request requests[2];
    MPI_Count large;
    void *address;
    int bytes;
    FAILS(MPI_Bsend(data, LARGE, MPI_CHAR, rank, 0, comm), MPI_ERR_BUFFER, "needs a buffer");
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_attach_buffer(comm, small, sizeof small);
    FAILS(MPI_Bsend(data, LARGE, MPI_CHAR, rank, 0, comm), MPI_ERR_BUFFER, "does not fit");
    MPI_Comm_flush_buffer(comm);
    MPI_Comm_detach_buffer_c(comm, &address, &large);
    CHECK(address == small && large == sizeof small);
    EQUAL(MPI_Bsend(fill(data, LARGE, 1), LARGE, MPI_CHAR, rank, 0, comm), MPI_SUCCESS);
    MPI_Comm_attach_buffer_c(comm, MPI_BUFFER_AUTOMATIC, 0);
    EQUAL(MPI_Bsend(fill(data, LARGE, 2), LARGE, MPI_CHAR, rank, 0, comm), MPI_SUCCESS);
    MPI_Session_iflush_buffer(session, &requests[0]);
    MPI_Comm_iflush_buffer(comm, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Recv(data, LARGE, MPI_CHAR, rank, 0, comm, MPI_STATUS_IGNORE);
        CHECK(filled(data, LARGE, i + 1));
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    MPI_Comm_detach_buffer(comm, &address, &bytes);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer_c(session, &address, &large);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Session_attach_buffer_c(session, small, sizeof small);
    MPI_Session_detach_buffer(session, &address, &bytes);
    CHECK(address == small && bytes == sizeof small);
}

/* Once a communicator is disconnected or its session has ended, the buffer of a freed send is the program's again. */
static void freed_send(MPI_Session *session, int disconnects) {
    static char out[LARGE], in[LARGE];
    MPI_Comm comm = everybody(*session);
    MPI_Request send, receive;
    if (rank == 0) {
        MPI_Isend(fill(out, LARGE, 3), LARGE, MPI_CHAR, size - 1, 0, comm, &send);
        MPI_Request_free(&send);
    }
    if (rank == size - 1) {
        usleep(50000);
        MPI_Irecv(memset(in, 0, LARGE), LARGE, MPI_CHAR, 0, 0, comm, &receive);
    }
    disconnects ? MPI_Comm_disconnect(&comm) : MPI_Comm_free(&comm);
    if (!disconnects && rank == 0)
        MPI_Session_finalize(session);
    memset(out, 0, LARGE);
    if (rank == size - 1) {
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        CHECK(filled(in, LARGE, 3));
    }
}

static MPI_Session session;

/* This runs after the library's own exit handler. */
static void end_the_last_session(void) {
    if (session != MPI_SESSION_NULL)
        MPI_Session_finalize(&session);
}

int main(void) {
    atexit(end_the_last_session);
    MPI_Errhandler handler, found;
    MPI_Info info;
    int flag;
    MPI_Session_create_errhandler(note, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "plenty");
    FAILS(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE, "plenty");
    EQUAL(raised, -MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, MPI_ERRORS_RETURN, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    has(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_set_errhandler(session, handler);
    MPI_Session_get_errhandler(session, &found);
    CHECK(found == handler);
    MPI_Session_call_errhandler(session, MPI_ERR_TAG);
    EQUAL(raised, MPI_ERR_TAG);
    MPI_Initialized(&flag);
    CHECK(!flag);

    MPI_Comm comm = everybody(session);
    process_sets(session);
    buffers(session, comm);
    if (size > 1)
        two_groups(comm);
    start(MPI_THREAD_SINGLE);
    EQUAL(sum_of_ones(WORLD), size);
    MPI_Finalize();
    EQUAL(sum_of_ones(comm), size);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    freed_send(&session, 1);
    freed_send(&session, 0);
    EQUAL(failures, 0);
    printf("rank %d passed\n", rank);
    return 0;
}
