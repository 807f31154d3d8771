/* Sends, receives and probes, around a ring of any size. */
#include "check.h"

typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int LargeSend(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm);
typedef int Start(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
typedef int LargeStart(const void *, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const int sizes[] = SIZES;
static unsigned char *out, *in;

static void received(const MPI_Status *status, int tag, int bytes) {
    EQUAL(status->MPI_SOURCE, left);
    EQUAL(status->MPI_TAG, tag);
    EQUAL(count_of(status, MPI_BYTE), bytes);
    CHECK(filled(in, bytes, left + tag));
}

/* Sends in one of four modes and six ways, to a receive that is already posted, as ready mode needs. */
static void send_one(int mode, int way, int bytes, int tag) {
    static Send *const send[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static LargeSend *const send_c[] = {MPI_Send_c, MPI_Ssend_c, MPI_Bsend_c, MPI_Rsend_c};
    static Start *const isend[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    static LargeStart *const isend_c[] = {MPI_Isend_c, MPI_Issend_c, MPI_Ibsend_c, MPI_Irsend_c};
    static Start *const init[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    static LargeStart *const init_c[] = {MPI_Send_init_c, MPI_Ssend_init_c, MPI_Bsend_init_c, MPI_Rsend_init_c};
    MPI_Request receive, request = MPI_REQUEST_NULL;
    MPI_Status status;

    fill(out, bytes, rank + tag);
    MPI_Irecv(in, LARGE, MPI_BYTE, left, tag, WORLD, &receive);
    MPI_Barrier(WORLD);
    switch (way) {
    case 0: send[mode](out, bytes, MPI_BYTE, right, tag, WORLD); break;
    case 1: send_c[mode](out, bytes, MPI_BYTE, right, tag, WORLD); break;
    case 2: isend[mode](out, bytes, MPI_BYTE, right, tag, WORLD, &request); break;
    case 3: isend_c[mode](out, bytes, MPI_BYTE, right, tag, WORLD, &request); break;
    case 4: init[mode](out, bytes, MPI_BYTE, right, tag, WORLD, &request); break;
    case 5: init_c[mode](out, bytes, MPI_BYTE, right, tag, WORLD, &request); break;
    }
    if (way >= 4)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    memset(out, 0, bytes);
    if (way >= 4)
        MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL);
    MPI_Wait(&receive, &status);
    received(&status, tag, bytes);
}

static void every_mode(void) {
    int space = 2 * (LARGE + MPI_BSEND_OVERHEAD), detached_size, tag = 0;
    void *attached = allocate(space), *detached;

    MPI_Buffer_attach(attached, space);
    for (int mode = 0; mode < 4; mode++) {
        for (int way = 0; way < 6; way++)
            send_one(mode, way, 57, tag++);
        for (int i = 0; i < LENGTH(sizes); i++)
            send_one(mode, (i + mode) % 6, sizes[i], tag++);
    }
    MPI_Buffer_detach(&detached, &detached_size);
    CHECK(detached == attached && detached_size == space);
    free(attached);
}

/* A buffered send returns before its receive is posted, whatever its size. */
static void buffered_sends_are_local(void) {
    MPI_Count space = LARGE + MPI_BSEND_OVERHEAD, detached_size;
    void *attached = allocate(space), *detached;
    MPI_Request flush;
    MPI_Status status;

    for (int automatic = 0; automatic < 2; automatic++) {
        MPI_Buffer_attach_c(automatic ? MPI_BUFFER_AUTOMATIC : attached, automatic ? 0 : space);
        MPI_Bsend(fill(out, LARGE, rank + automatic), LARGE, MPI_BYTE, right, automatic, WORLD);
        memset(out, 0, LARGE);
        MPI_Barrier(WORLD);
        MPI_Recv_c(in, LARGE, MPI_BYTE, left, automatic, WORLD, &status);
        received(&status, automatic, LARGE);
        MPI_Buffer_iflush(&flush);
        MPI_Wait(&flush, MPI_STATUS_IGNORE);
        MPI_Buffer_flush();
        MPI_Buffer_detach_c(&detached, &detached_size);
        CHECK(automatic ? detached == MPI_BUFFER_AUTOMATIC : detached == attached && detached_size == space);
    }
    free(attached);
}

static void synchronous_send_waits_for_its_receive(void) {
    MPI_Request request;
    int done, value = -1;

    MPI_Issend(&rank, 1, MPI_INT, right, 1, WORLD, &request);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(&value, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EQUAL(value, left);
}

/* Messages of mixed sizes arrive before their receives, and do not overtake one another. */
static void unexpected_messages_keep_their_order(void) {
    enum { N = LENGTH(sizes) };
    MPI_Request requests[N];
    MPI_Status status;
    void *messages[N];

    for (int i = 0; i < N; i++) {
        int bytes = sizes[i * 7 % N];
        messages[i] = fill(allocate(bytes), bytes, rank + i);
        MPI_Isend(messages[i], bytes, MPI_BYTE, right, i, WORLD, &requests[i]);
    }
    MPI_Probe(left, N - 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < N; i++) {
        MPI_Recv(in, LARGE, MPI_BYTE, i % 2 ? left : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        received(&status, i, sizes[i * 7 % N]);
    }
    MPI_Waitall(N, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < N; i++)
        free(messages[i]);
}

static void wildcards_match_in_posting_order(void) {
    int sources[] = {MPI_ANY_SOURCE, left, left, MPI_ANY_SOURCE}, tags[] = {5, MPI_ANY_TAG, 5, MPI_ANY_TAG}, values[8];
    MPI_Request requests[8];

    for (int i = 0; i < 8; i++)
        MPI_Irecv_c(&values[i], 1, MPI_INT, sources[i % 4], tags[i % 4], WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 8; i++)
        MPI_Send(&i, 1, MPI_INT, right, 5, WORLD);
    MPI_Waitall(8, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 8; i++)
        EQUAL(values[i], i);
}

static void everyone_to_rank_zero_with_the_largest_tag(void) {
    int *bound, found, seen = 0, value;
    MPI_Request request;
    MPI_Status status;

    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK(found && *bound >= 32767);
    MPI_Isend(&rank, 1, MPI_INT, 0, *bound, WORLD, &request);
    for (int i = 0; rank == 0 && i < size; i++) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        EQUAL(status.MPI_SOURCE, value);
        EQUAL(status.MPI_TAG, *bound);
        seen += value + 1;
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EQUAL(seen, rank == 0 ? size * (size + 1) / 2 : 0);
}

static void probes(void) {
    MPI_Request send, receive;
    MPI_Message message;
    MPI_Status status;
    int found;

    MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &found, &status);
    CHECK(!found);
    MPI_Improbe(MPI_ANY_SOURCE, 99, WORLD, &found, &message, &status);
    CHECK(!found);
    for (int tag = 0; tag < 8; tag++) {
        int bytes = tag < 4 ? 200 : LARGE;
        MPI_Isend(fill(out, bytes, rank + tag), bytes, MPI_BYTE, right, tag, WORLD, &send);
        do
            MPI_Iprobe(left, tag, WORLD, &found, &status);
        while (!found);
        EQUAL(count_of(&status, MPI_BYTE), bytes);
        if (tag % 2)
            MPI_Mprobe(MPI_ANY_SOURCE, tag, WORLD, &message, &status);
        else
            MPI_Improbe(left, MPI_ANY_TAG, WORLD, &found, &message, &status);
        CHECK(found && status.MPI_SOURCE == left && status.MPI_TAG == tag && count_of(&status, MPI_BYTE) == bytes);
        CHECK(MPI_Message_fromint(MPI_Message_toint(message)) == message);
        MPI_Iprobe(left, tag, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        switch (tag % 4) {
        case 0: MPI_Mrecv(in, bytes, MPI_BYTE, &message, &status); break;
        case 1: MPI_Mrecv_c(in, bytes, MPI_BYTE, &message, &status); break;
        case 2: MPI_Imrecv(in, bytes, MPI_BYTE, &message, &receive); break;
        case 3: MPI_Imrecv_c(in, bytes, MPI_BYTE, &message, &receive); break;
        }
        if (tag % 4 >= 2)
            MPI_Wait(&receive, &status);
        CHECK(message == MPI_MESSAGE_NULL);
        received(&status, tag, bytes);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

static void exchanges(void) {
    for (int t = 0; t < 16; t++) {
        int way = t % 8, n = t < 8 ? 57 : 100000;
        MPI_Request request;
        MPI_Status status;

        fill(way < 4 ? out : in, n, rank + t);
        switch (way) {
        case 0: MPI_Sendrecv(out, n, MPI_BYTE, right, t, in, LARGE, MPI_BYTE, left, t, WORLD, &status); break;
        case 1: MPI_Sendrecv_c(out, n, MPI_BYTE, right, t, in, LARGE, MPI_BYTE, left, t, WORLD, &status); break;
        case 2: MPI_Isendrecv(out, n, MPI_BYTE, right, t, in, LARGE, MPI_BYTE, left, t, WORLD, &request); break;
        case 3: MPI_Isendrecv_c(out, n, MPI_BYTE, right, t, in, LARGE, MPI_BYTE, left, t, WORLD, &request); break;
        case 4: MPI_Sendrecv_replace(in, n, MPI_BYTE, right, t, left, t, WORLD, &status); break;
        case 5: MPI_Sendrecv_replace_c(in, n, MPI_BYTE, right, t, left, t, WORLD, &status); break;
        case 6: MPI_Isendrecv_replace(in, n, MPI_BYTE, right, t, left, t, WORLD, &request); break;
        case 7: MPI_Isendrecv_replace_c(in, n, MPI_BYTE, right, t, left, t, WORLD, &request); break;
        }
        if (way % 4 >= 2)
            MPI_Wait(&request, &status);
        received(&status, t, n);
    }
}

static void from_no_process(const MPI_Status *status) {
    EQUAL(status->MPI_SOURCE, MPI_PROC_NULL);
    EQUAL(status->MPI_TAG, MPI_ANY_TAG);
    EQUAL(count_of(status, MPI_INT), 0);
}

static void the_null_process(void) {
    MPI_Request requests[2];
    MPI_Status status, statuses[2];
    MPI_Message message;
    int value = 7, found;

    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    from_no_process(&status);
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    from_no_process(&statuses[1]);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &status);
    CHECK(found);
    from_no_process(&status);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    from_no_process(&status);
    CHECK(message == MPI_MESSAGE_NULL);
    EQUAL(value, 7);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, rank + 1 < size ? right : MPI_PROC_NULL, 0, rank ? left : MPI_PROC_NULL, 0,
                         WORLD, &status);
    EQUAL(status.MPI_SOURCE, rank ? left : MPI_PROC_NULL);
}

/* MPI_SHORT_INT has a gap between its members, which is neither sent nor written. */
static void pairs_with_gaps(void) {
    struct pair { short value, gap; int index; } *from = (void *)out, *to = (void *)in;
    MPI_Status status;

    for (int n = 3; n <= 30000; n *= 100) {
        for (int i = 0; i < n; i++) {
            from[i] = (struct pair){(short)i, 1, rank - i};
            to[i].gap = 2;
        }
        MPI_Sendrecv(from, n, MPI_SHORT_INT, right, 0, to, n, MPI_SHORT_INT, left, 0, WORLD, &status);
        EQUAL(count_of(&status, MPI_SHORT_INT), n);
        for (int i = 0; i < n; i++)
            CHECK(to[i].value == i && to[i].gap == 2 && to[i].index == left - i);
    }
}

static void counts_and_empty_buffers(void) {
    MPI_Status status;
    MPI_Count large;
    int elements;

    MPI_Sendrecv(out, 6, MPI_BYTE, right, 0, in, 8, MPI_BYTE, left, 0, WORLD, &status);
    EQUAL(count_of(&status, MPI_INT), MPI_UNDEFINED);
    MPI_Get_count_c(&status, MPI_SHORT, &large);
    EQUAL(large, 3);
    MPI_Get_elements(&status, MPI_SHORT, &elements);
    EQUAL(elements, 3);
    MPI_Sendrecv(NULL, 0, MPI_INT, right, 0, NULL, 0, MPI_INT, left, 0, WORLD, &status);
    EQUAL(count_of(&status, MPI_INT), 0);
}

int main(void) {
    void (*const tests[])(void) = {
        every_mode, buffered_sends_are_local, synchronous_send_waits_for_its_receive,
        unexpected_messages_keep_their_order, wildcards_match_in_posting_order,
        everyone_to_rank_zero_with_the_largest_tag, probes, exchanges, the_null_process, pairs_with_gaps,
        counts_and_empty_buffers,
    };
    start(MPI_THREAD_SINGLE);
    out = allocate(LARGE);
    in = allocate(LARGE);
    for (int i = 0; i < LENGTH(tests); i++) {
        tests[i]();
        MPI_Barrier(WORLD);
    }
    return finish();
}
