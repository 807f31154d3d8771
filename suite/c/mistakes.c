/* Usage: mistakes KIND. Hangs, or breaks a rule that IRONRAIL_CHECK enforces. */
#include "check.h"

static void deadlock(void) {
    MPI_Win win;
    int *memory, word = 0;
    MPI_Win_allocate(sizeof word, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_name(win, "ledger");
    if (rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&word, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Recv(&word, 1, MPI_INT, 1, 7, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 3) {
        MPI_Probe(MPI_ANY_SOURCE, 9, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Send(&word, 1, MPI_INT, 0, 8, WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Put(&word, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(WORLD);
}

static void disagree(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    static int words[100000];
    EQUAL(class_of(rank ? MPI_Barrier(WORLD) : MPI_Bcast(words, 1, MPI_INT, 0, WORLD)), MPI_ERR_NOT_SAME);
    EQUAL(class_of(MPI_Bcast(words, 1, MPI_INT, rank, WORLD)), MPI_ERR_ROOT);
    EQUAL(class_of(MPI_Allreduce(MPI_IN_PLACE, words, 1 + rank, MPI_INT, MPI_SUM, WORLD)), MPI_ERR_NOT_SAME);
    EQUAL(class_of(MPI_Bcast(words, 1, rank ? MPI_FLOAT : MPI_INT, 0, WORLD)), MPI_ERR_TYPE);
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    EQUAL(MPI_Bcast(words, rank ? 1 : 2, rank ? pair : MPI_INT, 0, WORLD), MPI_SUCCESS);
    MPI_Datatype types[] = {MPI_FLOAT, MPI_INT, MPI_BYTE};
    for (int count = 2; count <= 20000; count *= 100)
        for (int i = 0; i < LENGTH(types); i++) {
            int code = MPI_Sendrecv(words, count / 2, pair, right, 0, words + count, 4 * count, types[i], left, 0, WORLD, MPI_STATUS_IGNORE);
            EQUAL(class_of(code), i == 0 ? MPI_ERR_TYPE : MPI_SUCCESS);
        }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start(MPI_THREAD_SINGLE);
    if (strcmp(argv[1], "deadlock") == 0) {
        deadlock();
    } else if (strcmp(argv[1], "disagree") == 0) {
        disagree();
    } else {
        MPI_Request request;
        MPI_Ibcast(&(int){0}, 1, MPI_INT, rank, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return finish();
}
