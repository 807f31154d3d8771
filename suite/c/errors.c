/* Bad input gives the standard's class and a message with the value, and the job goes on. */
#include "check.h"
#include "fails.h"

enum { GUARD = 64 };

static int value, values[4], handled;
static MPI_Comm handled_comm;

static void point_to_point(void) {
    MPI_Request request;

    FAILS(MPI_Send(&value, 1, MPI_INT, 4242, 0, WORLD), MPI_ERR_RANK, "4242");
    FAILS(MPI_Send(&value, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK, "MPI_Send");
    FAILS(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "-1");
    FAILS(MPI_Recv(&value, 1, MPI_INT, -77, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_RANK, "-77");
    FAILS(MPI_Iprobe(4242, 0, WORLD, &value, MPI_STATUS_IGNORE), MPI_ERR_RANK, "4242");
    FAILS(MPI_Send_init(&value, 1, MPI_INT, 4242, 0, WORLD, &request), MPI_ERR_RANK, "4242");
    FAILS(MPI_Isend(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &request), MPI_ERR_TAG, "-2");
    FAILS(MPI_Irecv(&value, 1, MPI_INT, 0, -55, WORLD, &request), MPI_ERR_TAG, "-55");
    FAILS(MPI_Send(&value, -33, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "-33");
    FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    FAILS(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    FAILS(MPI_Bsend(values, 4, MPI_INT, right, 0, WORLD), MPI_ERR_BUFFER, "attach");
    FAILS(MPI_Isend(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request");
    FAILS(MPI_Waitall(-4, &request, MPI_STATUSES_IGNORE), MPI_ERR_COUNT, "-4");
    request = MPI_REQUEST_NULL;
    FAILS(MPI_Start(&request), MPI_ERR_REQUEST, "MPI_REQUEST_NULL");
    FAILS(MPI_Request_free(&request), MPI_ERR_REQUEST, "MPI_REQUEST_NULL");
    MPI_Recv_init(&value, 1, MPI_INT, 0, 9, WORLD, &request);
    MPI_Start(&request);
    FAILS(MPI_Start(&request), MPI_ERR_REQUEST, "active");
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    /* Half of an exchange that is refused is not started. */
    FAILS(MPI_Sendrecv(&value, 1, MPI_INT, rank, 9, values, 1, MPI_INT, 4242, 9, WORLD, MPI_STATUS_IGNORE),
          MPI_ERR_RANK, "4242");
    MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &value, MPI_STATUS_IGNORE);
    EQUAL(value, 0);
}

static void datatypes(void) {
    const MPI_Count far = (MPI_Count)1 << 62;
    int one[] = {1, 1}, two[] = {2, 2}, block[] = {MPI_DISTRIBUTE_BLOCK}, position = 0;
    MPI_Datatype made = MPI_INT, pair, stale, kind;
    MPI_Aint places[] = {0, 8}, at = 0;
    char packed[8];

    FAILS(MPI_Type_contiguous(-3, MPI_INT, &made), MPI_ERR_COUNT, "count is -3");
    FAILS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &made), MPI_ERR_TYPE, "oldtype is MPI_DATATYPE_NULL");
    FAILS(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG, "newtype");
    FAILS(MPI_Type_contiguous_c(far, MPI_INT, &made), MPI_ERR_COUNT, "more than");
    FAILS(MPI_Type_vector(1, -4, 1, MPI_INT, &made), MPI_ERR_ARG, "blocklength is -4");
    FAILS(MPI_Type_vector_c(2, 1, far, MPI_INT, &made), MPI_ERR_ARG, "18446744073709551616");
    FAILS(MPI_Type_create_resized_c(MPI_INT, far, far, &made), MPI_ERR_ARG, "9223372036854775808");
    FAILS(MPI_Type_indexed(2, (int[]){1, -5}, one, MPI_INT, &made), MPI_ERR_ARG, "array_of_blocklengths[1] is -5");
    FAILS(MPI_Type_indexed(2, one, NULL, MPI_INT, &made), MPI_ERR_ARG, "array_of_displacements is a null");
    FAILS(MPI_Type_create_indexed_block_c(far, 1, &far, MPI_INT, &made), MPI_ERR_COUNT, "4611686018427387904");
    FAILS(MPI_Type_create_struct(2, one, places, (MPI_Datatype[]){MPI_INT, MPI_DATATYPE_NULL}, &made), MPI_ERR_TYPE,
          "array_of_types[1] is MPI_DATATYPE_NULL");
    FAILS(MPI_Type_create_subarray(1, two, two, one, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG, "start is 1");
    FAILS(MPI_Type_create_subarray(0, two, one, one, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG, "0 dimensions");
    FAILS(MPI_Type_create_subarray(1, two, one, one, 77, MPI_INT, &made), MPI_ERR_ARG, "order is 77");
    FAILS(MPI_Type_create_darray(3, 0, 1, two, block, one, two, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG, "size is 3");
    FAILS(MPI_Type_create_darray(2, 2, 1, two, block, one, two, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG, "rank is 2");
    FAILS(MPI_Type_create_darray(2, 0, 1, two, one, one, two, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG, "distribs[0]");
    FAILS(MPI_Type_create_f90_real(34, 1, &made), MPI_ERR_ARG, "p is 34");
    FAILS(MPI_Type_create_f90_integer(39, &made), MPI_ERR_ARG, "r is 39");
    FAILS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 5, &made), MPI_ERR_ARG, "size is 5");
    FAILS(MPI_Type_free(&made), MPI_ERR_TYPE, "MPI_INT is predefined");
    FAILS(MPI_Type_get_contents(made, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE, "MPI_COMBINER_NAMED");
    CHECK(made == MPI_INT);
    MPI_Type_create_f90_integer(5, &kind);
    FAILS(MPI_Type_free(&kind), MPI_ERR_TYPE, "predefined");

    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_dup(pair, &made);
    FAILS(MPI_Send(values, 1, pair, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    FAILS(MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, values, 1, made, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    FAILS(MPI_Type_get_contents(pair, 2, 0, 1, values, NULL, &stale), MPI_ERR_ARG, "max_integers is 2");
    MPI_Type_free(&made);
    MPI_Type_commit(&pair);
    FAILS(MPI_Send(NULL, 1, pair, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Get_address");
    FAILS(MPI_Send_c(values, far, pair, 0, 0, WORLD), MPI_ERR_COUNT, "4611686018427387904");
    FAILS(MPI_Allreduce(MPI_IN_PLACE, values, 1, pair, MPI_MAXLOC, WORLD), MPI_ERR_OP, "I32");
    MPI_Type_create_struct(2, one, places, (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &made);
    MPI_Type_commit(&made);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, values, 1, made, MPI_SUM, WORLD), MPI_ERR_OP, "MPI_Op_create");
    MPI_Type_free(&made);
    FAILS(MPI_Pack(values, 1, pair, packed, 7, &position, WORLD), MPI_ERR_TRUNCATE, "8 bytes");
    FAILS(MPI_Unpack(packed, 7, &position, values, 1, pair, WORLD), MPI_ERR_TRUNCATE, "ends at 7");
    FAILS(MPI_Pack(values, 1, pair, packed, 8, &(int){-1}, WORLD), MPI_ERR_ARG, "position is -1");
    FAILS(MPI_Pack_size(-1, pair, WORLD, &value), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Pack_external("xdr", values, 1, pair, packed, 8, &at), MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
    FAILS(MPI_Pack_external("external32", &(long){1L << 40}, 1, MPI_LONG, packed, 8, &at), MPI_ERR_CONVERSION,
          "1099511627776");
    CHECK(position == 0 && at == 0);
    stale = pair;
    MPI_Type_free(&pair);
    FAILS(MPI_Send(values, 1, stale, 0, 0, WORLD), MPI_ERR_TYPE, "freed");
    FAILS(MPI_Type_free(&stale), MPI_ERR_TYPE, "freed");
    FAILS(MPI_Type_commit(&pair), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");

    MPI_Type_contiguous_c(0, MPI_INT, &made);
    MPI_Type_commit(&made);
    FAILS(MPI_Type_get_envelope(made, &value, &value, &value, &value), MPI_ERR_TYPE, "_c form");
    FAILS(MPI_Send(values, -1, made, 0, 0, WORLD), MPI_ERR_COUNT, "-1");
    MPI_Type_free(&made);
}

static void collectives_and_objects(void) {
    char key[MPI_MAX_INFO_KEY + 2] = "";
    double real = 0, result;
    MPI_Group group, subset;
    MPI_Comm comm = WORLD;
    MPI_Op op = MPI_SUM;
    MPI_Info info;
    void *pointer;

    FAILS(MPI_Bcast(&value, 1, MPI_INT, 4242, WORLD), MPI_ERR_ROOT, "4242");
    FAILS(MPI_Reduce(&value, values, 1, MPI_INT, MPI_SUM, -9, WORLD), MPI_ERR_ROOT, "-9");
    FAILS(MPI_Allreduce(&value, values, -6, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "-6");
    FAILS(MPI_Allreduce(&value, values, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP, "MPI_OP_NULL");
    FAILS(MPI_Allreduce(&real, &result, 1, MPI_DOUBLE, MPI_BAND, WORLD), MPI_ERR_OP, "MPI_DOUBLE");
    FAILS(MPI_Allreduce(&value, values, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP, "MPI_REPLACE");
    FAILS(MPI_Allreduce(&value, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    FAILS(MPI_Allgatherv(&value, 1, MPI_INT, values, (int[]){-8}, (int[]){0}, MPI_INT, MPI_COMM_SELF), MPI_ERR_COUNT,
          "-8");
    FAILS(MPI_Op_free(&op), MPI_ERR_OP, "predefined");
    FAILS(MPI_Comm_free(&comm), MPI_ERR_COMM, "MPI_COMM_WORLD");
    FAILS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG, "rank");
    FAILS(MPI_Comm_get_attr(WORLD, MPI_KEYVAL_INVALID, &pointer, &value), MPI_ERR_KEYVAL, "0");
    MPI_Comm_group(WORLD, &group);
    FAILS(MPI_Group_incl(group, 1, (int[]){4242}, &subset), MPI_ERR_RANK, "4242");
    FAILS(MPI_Group_range_incl(group, 1, (int[][3]){{0, 0, 0}}, &subset), MPI_ERR_ARG, "stride");
    MPI_Group_free(&group);
    FAILS(MPI_Group_size(group, &value), MPI_ERR_GROUP, "MPI_GROUP_NULL");
    MPI_Info_create(&info);
    FAILS(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "absent");
    FAILS(MPI_Info_set(info, memset(key, 'k', sizeof key - 1), "v"), MPI_ERR_INFO_KEY, "257");
    FAILS(MPI_Info_get_nthkey(info, 12, key), MPI_ERR_ARG, "12");
    MPI_Info_free(&info);
    FAILS(MPI_Alloc_mem(-5, MPI_INFO_NULL, &pointer), MPI_ERR_ARG, "-5");
    FAILS(MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &pointer), MPI_ERR_NO_MEM, "4611686018427387904");
}

/* Nothing is written past a short buffer, by any protocol, whether the receive or the message comes first. */
static void truncation(void) {
    static const int sizes[] = SIZES;
    unsigned char *out = allocate(LARGE), *in = allocate(GUARD + LARGE + GUARD);

    for (int i = 2; i < 2 * LENGTH(sizes); i++) {
        int bytes = sizes[i / 2], posted = i % 2, room = posted ? bytes - 1 : bytes / 3;
        MPI_Request send, receive;
        MPI_Status status;
        char words[16];

        snprintf(words, sizeof words, "%d", bytes);
        memset(in, 0xee, GUARD + bytes + GUARD);
        if (posted)
            MPI_Irecv(in + GUARD, room, MPI_BYTE, left, i, WORLD, &receive);
        MPI_Barrier(WORLD);
        MPI_Isend(fill(out, bytes, rank), bytes, MPI_BYTE, right, i, WORLD, &send);
        if (!posted)
            MPI_Probe(left, i, WORLD, MPI_STATUS_IGNORE);
        FAILS(posted ? MPI_Wait(&receive, &status) : MPI_Recv(in + GUARD, room, MPI_BYTE, left, i, WORLD, &status),
              MPI_ERR_TRUNCATE, words);
        CHECK(status.MPI_SOURCE == left && status.MPI_TAG == i && (!posted || receive == MPI_REQUEST_NULL));
        EQUAL(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        for (int at = 0; at < GUARD + bytes + GUARD; at++)
            CHECK(in[at] == 0xee || (at >= GUARD && at < GUARD + room && in[at] == pattern(at - GUARD, left)));
    }
    free(out);
    free(in);
}

static void errors_in_statuses(void) {
    MPI_Request requests[3];
    MPI_Status statuses[3];

    MPI_Irecv(&values[0], 1, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_INT, left, 1, WORLD, &requests[1]);
    requests[2] = MPI_REQUEST_NULL;
    MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, right, 1, WORLD);
    EQUAL(MPI_Waitall(3, requests, memset(statuses, 1, sizeof statuses)), MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS && values[0] == left);
    FAILS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE, "8");
}

static void note(MPI_Comm *comm, int *code, ...) {
    handled_comm = *comm;
    handled = *code;
}

static void handlers(void) {
    MPI_Errhandler handler, current;
    MPI_Comm comm, child;
    MPI_Request request;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_get_errhandler(comm, &current);
    CHECK(current == MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&current);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_get_errhandler(comm, &current);
    CHECK(current == handler && MPI_Errhandler_fromint(MPI_Errhandler_toint(handler)) == handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(comm, 0, 0, &child);
    MPI_Comm_set_errhandler(comm, current);
    MPI_Errhandler_free(&current);
    CHECK(current == MPI_ERRHANDLER_NULL);
    MPI_Comm_free(&comm);

    FAILS(MPI_Send(&value, 1, MPI_INT, 4242, 0, child), MPI_ERR_RANK, "4242");
    CHECK(handled_comm == child && class_of(handled) == MPI_ERR_RANK);
    EQUAL(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER), MPI_SUCCESS);
    EQUAL(handled, MPI_ERR_OTHER);
    /* A request's error goes to the handler of its communicator. */
    MPI_Irecv(&value, 1, MPI_INT, left, 0, child, &request);
    MPI_Send(values, 2, MPI_INT, right, 0, child);
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE, "MPI_Wait");
    CHECK(handled_comm == child && class_of(handled) == MPI_ERR_TRUNCATE);
    MPI_Comm_free(&child);
    for (int class = MPI_SUCCESS; class <= MPI_ERR_ABI; class++)
        FAILS(class, class, " ");
}

/* The standard leaves these undefined. */
static void stale_and_foreign_handles(void) {
    MPI_Request request, stale_request, twice[2];
    MPI_Comm comm, stale;
    MPI_Message message = MPI_MESSAGE_NULL;

    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    FAILS(MPI_Comm_size(stale, &value), MPI_ERR_COMM, "freed");
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    FAILS(MPI_Comm_free(&stale), MPI_ERR_COMM, "freed");
    FAILS(MPI_Group_size((MPI_Group)comm, &value), MPI_ERR_GROUP, "a communicator");
    FAILS(MPI_Barrier((MPI_Comm)MPI_INT), MPI_ERR_COMM, "MPI_INT");
    FAILS(MPI_Barrier((MPI_Comm)0), MPI_ERR_COMM, "0x0");
    FAILS(MPI_Barrier((MPI_Comm)0x7f0000000101), MPI_ERR_COMM, "0x7f0000000101");
    FAILS(MPI_Type_size((MPI_Datatype)0x2ff, &value), MPI_ERR_TYPE, "0x2ff");
    FAILS(MPI_Info_get_nkeys((MPI_Info)0xffffffff, &value), MPI_ERR_INFO, "0xffffffff");
    FAILS(MPI_Comm_set_errhandler(comm, (MPI_Errhandler)comm), MPI_ERR_ERRHANDLER, "a communicator");
    FAILS(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "MPI_MESSAGE_NULL");
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, comm, &request);
    twice[0] = twice[1] = stale_request = request;
    MPI_Send(&rank, 1, MPI_INT, 0, 0, comm);
    FAILS(MPI_Waitall(2, twice, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "freed");
    FAILS(MPI_Wait(&stale_request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "freed");
    MPI_Comm_free(&comm);
}

static void beyond_the_standard(void) {
    MPI_Comm comm;

    FAILS(MPI_Send_c(&value, (MPI_Count)1 << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "4611686018427387904");
    FAILS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    FAILS(MPI_Alltoallv(values, NULL, NULL, MPI_INT, values, NULL, NULL, MPI_INT, WORLD), MPI_ERR_ARG, "counts");
    FAILS(MPI_Comm_split(WORLD, -7, 0, &comm), MPI_ERR_ARG, "-7");
    FAILS(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &value), MPI_ERR_ARG, "status");
    FAILS(MPI_Error_class(-12, &value), MPI_ERR_ARG, "-12");
    FAILS(MPI_Free_mem(values), MPI_ERR_BASE, "MPI_Alloc_mem");
    FAILS(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "already");
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    point_to_point();
    datatypes();
    collectives_and_objects();
    truncation();
    errors_in_statuses();
    handlers();
    stale_and_foreign_handles();
    beyond_the_standard();
    EQUAL(failures, 0);
    return finish();
}
