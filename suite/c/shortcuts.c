/* Calls with plain arguments take shortcuts once two ranks have exchanged a few messages. Mixed with calls that cannot, they
 * keep every rule of order, status and error. Rank 0 sends, and rank 1 receives. */
#include "check.h"

enum { ROUNDS = 300, BURST = 12, ROOM = 3000, BLANK = 0xee };

static MPI_Comm comm;
static MPI_Datatype derived_byte;
static unsigned char buffers[BURST][ROOM + 1];

static int choice(int seed, int which, int count) { return pattern((size_t)which * 77, seed) % count; }

static int length_of(int seed) {
    static const int lengths[] = {0, 1, 4, 8, 8, 8, 9, 40, 48, 49, 200, ROOM};
    return lengths[choice(seed, 1, LENGTH(lengths))];
}

static MPI_Datatype type_of(int seed, int which) { return choice(seed, which, 5) ? MPI_BYTE : derived_byte; }

static void send_burst(int first) {
    MPI_Request requests[BURST];
    for (int i = 0; i < BURST; i++) {
        int seed = first + i, len = length_of(seed), tag = choice(seed, 2, 3);
        fill(buffers[i], (size_t)len, seed);
        requests[i] = MPI_REQUEST_NULL;
        int way = choice(seed, 3, 8);
        if (way < 4)
            MPI_Send(buffers[i], len, type_of(seed, 4), 1, tag, comm);
        else
            (way < 7 ? MPI_Isend : MPI_Issend)(buffers[i], len, type_of(seed, 4), 1, tag, comm, &requests[i]);
    }
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

/* Each receive accepts every later message with its tag too, so one that jumps the queue gets the wrong bytes. */
static void receive_burst(int first) {
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST], waited[BURST];
    for (int i = 0; i < BURST; i++) {
        int seed = first + i, source = choice(seed, 5, 6) ? 0 : MPI_ANY_SOURCE;
        int tag = choice(seed, 6, 2) ? choice(seed, 2, 3) : MPI_ANY_TAG;
        memset(buffers[i], BLANK, ROOM + 1);
        requests[i] = MPI_REQUEST_NULL;
        statuses[i].MPI_SOURCE = MPI_UNDEFINED;
        if (choice(seed, 7, 9) == 0) MPI_Probe(source, tag, comm, MPI_STATUS_IGNORE);
        if (choice(seed, 8, 3))
            MPI_Recv(buffers[i], ROOM, type_of(seed, 9), source, tag, comm, &statuses[i]);
        else
            MPI_Irecv(buffers[i], ROOM, type_of(seed, 9), source, tag, comm, &requests[i]);
    }
    MPI_Waitall(BURST, requests, waited);
    for (int i = 0; i < BURST; i++) {
        int seed = first + i, len = length_of(seed);
        const MPI_Status *status = statuses[i].MPI_SOURCE == MPI_UNDEFINED ? &waited[i] : &statuses[i];
        CHECK(requests[i] == MPI_REQUEST_NULL && status->MPI_SOURCE == 0 && status->MPI_TAG == choice(seed, 2, 3));
        EQUAL(count_of(status, MPI_BYTE), len);
        CHECK(filled(buffers[i], (size_t)len, seed) && buffers[i][len] == BLANK);
    }
}

/* The next message of the ring is for another communicator, or has another tag, or is too long. */
static void misfits(void) {
    int values[2] = {7, 8}, got[2] = {0, 0};
    if (rank == 0) {
        MPI_Send(&values[0], 1, MPI_INT, 1, 5, WORLD);
        MPI_Send(&values[1], 1, MPI_INT, 1, 5, comm);
    } else {
        MPI_Recv(&got[1], 1, MPI_INT, 0, 5, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&got[0], 1, MPI_INT, 0, 5, WORLD, MPI_STATUS_IGNORE);
        CHECK(got[0] == 7 && got[1] == 8);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Send(&values[1], 1, MPI_INT, 1, 6, comm);
        MPI_Send(&values[0], 1, MPI_INT, 1, 5, comm);
    } else {
        MPI_Recv(&got[1], 1, MPI_INT, 0, 5, comm, MPI_STATUS_IGNORE);
        MPI_Recv(&got[0], 1, MPI_INT, 0, 6, comm, MPI_STATUS_IGNORE);
        CHECK(got[0] == 8 && got[1] == 7);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Send(values, 2, MPI_INT, 1, 5, comm);
    } else {
        EQUAL(class_of(MPI_Recv(got, 1, MPI_INT, 0, 5, comm, MPI_STATUS_IGNORE)), MPI_ERR_TRUNCATE);
        EQUAL(got[1], 7);
    }
}

static void bad_arguments(void) {
    int value = 0;
    EQUAL(class_of(MPI_Send(&value, -1, MPI_INT, right, 0, comm)), MPI_ERR_COUNT);
    EQUAL(class_of(MPI_Send(NULL, 1, MPI_INT, right, 0, comm)), MPI_ERR_BUFFER);
    EQUAL(class_of(MPI_Send(&value, 1, MPI_DATATYPE_NULL, right, 0, comm)), MPI_ERR_TYPE);
    EQUAL(class_of(MPI_Send(&value, 1, MPI_INT, size, 0, comm)), MPI_ERR_RANK);
    EQUAL(class_of(MPI_Send(&value, 1, MPI_INT, right, MPI_ANY_TAG, comm)), MPI_ERR_TAG);
    EQUAL(class_of(MPI_Recv(&value, 1, MPI_INT, size, 0, comm, MPI_STATUS_IGNORE)), MPI_ERR_RANK);
    EQUAL(class_of(MPI_Recv(&value, 1, MPI_INT, left, -77, comm, MPI_STATUS_IGNORE)), MPI_ERR_TAG);
    EQUAL(class_of(MPI_Isend(&value, 1, MPI_INT, right, 0, comm, NULL)), MPI_ERR_ARG);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    EQUAL(size, 2);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(1, MPI_BYTE, &derived_byte);
    MPI_Type_commit(&derived_byte);
    for (int round = 0; round < ROUNDS; round++) {
        (rank == 0 ? send_burst : receive_burst)(round * BURST);
        if (round % 100 == 99) misfits(), bad_arguments();
    }
    return finish();
}
