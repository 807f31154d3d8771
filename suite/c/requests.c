/* The wait and test families, persistent requests, cancelling and freeing. */
#include "check.h"

enum { N = 4 };

static void is_empty(const MPI_Status *status) {
    int cancelled;
    MPI_Test_cancelled(status, &cancelled);
    CHECK(status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG && !cancelled);
    EQUAL(count_of(status, MPI_INT), 0);
}

/* Requests that are null, or persistent and inactive, count as absent. */
static void nothing_active(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status status, statuses[2];
    int flag, index, count, indices[2], value;

    MPI_Recv_init(&value, 1, MPI_INT, left, 0, WORLD, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Wait(&requests[i], memset(&status, 1, sizeof status));
        is_empty(&status);
        MPI_Test(&requests[i], &flag, memset(&status, 1, sizeof status));
        CHECK(flag);
        is_empty(&status);
        MPI_Request_get_status(requests[i], &flag, memset(&status, 1, sizeof status));
        CHECK(flag);
        is_empty(&status);
    }
    MPI_Waitany(2, requests, &index, &status);
    EQUAL(index, MPI_UNDEFINED);
    MPI_Testany(2, requests, &index, &flag, &status);
    CHECK(flag && index == MPI_UNDEFINED);
    MPI_Waitsome(2, requests, &count, indices, statuses);
    EQUAL(count, MPI_UNDEFINED);
    MPI_Testsome(2, requests, &count, indices, statuses);
    EQUAL(count, MPI_UNDEFINED);
    MPI_Waitall(2, requests, memset(statuses, 1, sizeof statuses));
    is_empty(&statuses[0]);
    is_empty(&statuses[1]);
    MPI_Testall(0, NULL, &flag, MPI_STATUSES_IGNORE);
    CHECK(flag && requests[1] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[1]);
}

static void none_is_complete(MPI_Request *requests) {
    int flag, index, count, indices[N];

    MPI_Testany(N, requests, &index, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Request_get_status_any(N, requests, &index, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(N, requests, &count, indices, MPI_STATUSES_IGNORE);
    EQUAL(count, 0);
    MPI_Testall(N, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(!flag);
}

/* Completes the only request that can complete, and returns its index. */
static int complete_one(int way, MPI_Request *requests, MPI_Status *statuses) {
    int flag = 0, count = 0, indices[N];

    while (!flag && !count)
        switch (way) {
        case 0: MPI_Waitany(N, requests, indices, statuses), flag = 1; break;
        case 1: MPI_Testany(N, requests, indices, &flag, statuses); break;
        case 2: MPI_Waitsome(N, requests, &count, indices, statuses); break;
        case 3: MPI_Testsome(N, requests, &count, indices, statuses); break;
        case 4: MPI_Request_get_status_any(N, requests, indices, &flag, statuses); break;
        case 5: MPI_Request_get_status_some(N, requests, &count, indices, statuses); break;
        }
    EQUAL(flag + count, 1);
    if (way >= 4) {
        CHECK(requests[indices[0]] != MPI_REQUEST_NULL);
        MPI_Test(&requests[indices[0]], &flag, MPI_STATUS_IGNORE);
        CHECK(flag);
    }
    return indices[0];
}

static void one_at_a_time(void) {
    MPI_Request requests[N];
    MPI_Status statuses[N];
    int values[N];

    for (int way = 0; way < 6; way++) {
        for (int i = 0; i < N; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
        for (int i = N - 1; i >= 0; i--) {
            int value = 100 * way + 10 * i + rank;
            none_is_complete(requests);
            MPI_Barrier(WORLD);
            MPI_Send(&value, 1, MPI_INT, right, i, WORLD);
            EQUAL(complete_one(way, requests, statuses), i);
            CHECK(requests[i] == MPI_REQUEST_NULL && statuses[0].MPI_TAG == i && statuses[0].MPI_SOURCE == left);
            EQUAL(values[i], 100 * way + 10 * i + left);
        }
    }
}

/* MPI_Testall leaves every request alone until all are complete. */
static void all_or_none(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int values[2], flag;

    for (int i = 0; i < 2; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
    CHECK(MPI_Request_fromint(MPI_Request_toint(requests[0])) == requests[0]);
    MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
    do
        MPI_Request_get_status(requests[0], &flag, &statuses[0]);
    while (!flag);
    MPI_Testall(2, requests, &flag, statuses);
    CHECK(!flag && requests[0] != MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);
    MPI_Send(&size, 1, MPI_INT, right, 1, WORLD);
    do
        MPI_Request_get_status_all(2, requests, &flag, statuses);
    while (!flag);
    CHECK(statuses[1].MPI_TAG == 1 && requests[1] != MPI_REQUEST_NULL);
    MPI_Testall(2, requests, &flag, memset(statuses, 1, sizeof statuses));
    CHECK(flag && requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    CHECK(statuses[0].MPI_TAG == 0 && statuses[1].MPI_TAG == 1 && values[0] == left && values[1] == size);
}

static void persistent_requests_restart(void) {
    for (int bytes = 8; bytes <= 80000; bytes *= 100) {
        unsigned char *out = allocate(bytes), *in = allocate(bytes);
        MPI_Request requests[2];
        MPI_Status statuses[2];

        MPI_Recv_init_c(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, 3, WORLD, &requests[0]);
        MPI_Send_init(out, bytes, MPI_BYTE, right, 3, WORLD, &requests[1]);
        for (int round = 0; round < 3; round++) {
            fill(out, bytes, rank + round);
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, statuses);
            CHECK(statuses[0].MPI_SOURCE == left && filled(in, bytes, left + round));
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        free(out);
        free(in);
    }
}

static int was_cancelled(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void cancelling(void) {
    MPI_Request request;
    int value = -1, flag;

    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &request);
    CHECK(was_cancelled(&request) && request == MPI_REQUEST_NULL);
    MPI_Recv_init(&value, 1, MPI_INT, left, 4, WORLD, &request);
    MPI_Start(&request);
    CHECK(was_cancelled(&request) && value == -1);
    MPI_Barrier(WORLD);
    MPI_Start(&request);
    MPI_Send(&rank, 1, MPI_INT, right, 4, WORLD);
    do
        MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    while (!flag);
    CHECK(!was_cancelled(&request) && value == left);
    MPI_Request_free(&request);
}

static void a_freed_send_is_still_delivered(void) {
    for (int bytes = 1; bytes <= LARGE; bytes += LARGE - 1) {
        unsigned char *out = fill(allocate(bytes), bytes, rank), *in = allocate(bytes);
        MPI_Request request;

        MPI_Isend(out, bytes, MPI_BYTE, right, 5, WORLD, &request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        MPI_Recv(in, bytes, MPI_BYTE, left, 5, WORLD, MPI_STATUS_IGNORE);
        CHECK(filled(in, bytes, left));
        MPI_Barrier(WORLD);
        free(out);
        free(in);
    }
}

/* The table of requests grows while its entries are in use. Messages go to this rank, to be cheap on any channel. */
static void many_at_once(void) {
    enum { MANY = 20000 };
    MPI_Request *requests = allocate(MANY * sizeof *requests);
    int *values = allocate(MANY * sizeof *values);

    for (int i = 0; i < MANY; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < MANY; i++)
        MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_SELF);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY; i++)
        CHECK(values[i] == i && requests[i] == MPI_REQUEST_NULL);
    free(requests);
    free(values);
}

int main(void) {
    start(MPI_THREAD_FUNNELED);
    nothing_active();
    one_at_a_time();
    all_or_none();
    persistent_requests_restart();
    cancelling();
    a_freed_send_is_still_delivered();
    if (rank == 0)
        many_at_once();
    return finish();
}
