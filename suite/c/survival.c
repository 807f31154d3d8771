/* Under --survive, on 4 ranks: rank 3 dies with a lock held, while the others wait for it in each kind of call. */
#include "check.h"
#include <signal.h>

#define FAILS_WITH(call, class) EQUAL(class_of(call), class)

static int sole_member(MPI_Group group) {
    MPI_Group all;
    int members, world_rank;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_size(group, &members);
    EQUAL(members, 1);
    MPI_Group_translate_ranks(group, 1, &(int){0}, all, &world_rank);
    return world_rank;
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    EQUAL(size, 4);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm half, inter, smaller;
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter);
    MPI_Win win;
    int word = 0, *memory, flag;
    MPI_Win_allocate(sizeof word, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Request wildcard, from_dead;
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &wildcard);
    MPI_Irecv(NULL, 0, MPI_INT, 3, 6, WORLD, &from_dead);
    if (rank == 3) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Get(&flag, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
        MPI_Win_flush(1, win);
    }
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == 3) {
        for (int other = 0; other < 3; other++)
            MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    MPI_Send(NULL, 0, MPI_INT, 3, 0, WORLD);

    if (rank == 0) {
        int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        if (code == MPI_SUCCESS) {
            MPI_Put(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
            code = MPI_Win_unlock(1, win);
        }
        FAILS_WITH(code, MPIX_ERR_PROC_FAILED);
    } else if (rank == 1) {
        FAILS_WITH(MPI_Probe(3, 7, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    }
    FAILS_WITH(MPI_Barrier(WORLD), MPIX_ERR_PROC_FAILED);
    FAILS_WITH(MPI_Win_fence(MPI_MODE_NOSUCCEED, win), MPIX_ERR_PROC_FAILED);
    FAILS_WITH(MPI_Wait(&from_dead, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    FAILS_WITH(MPI_Ssend(NULL, 0, MPI_INT, 3, 1, WORLD), MPIX_ERR_PROC_FAILED);
    FAILS_WITH(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 8, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    FAILS_WITH(MPI_Wait(&wildcard, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    FAILS_WITH(MPI_Test(&wildcard, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(!flag);
    FAILS_WITH(MPI_Testall(1, &wildcard, &flag, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    CHECK(!flag && wildcard != MPI_REQUEST_NULL);
    EQUAL(MPI_Win_free(&win), MPI_SUCCESS);
    if (rank == 1)
        FAILS_WITH(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &win), MPIX_ERR_PROC_FAILED);
    if (rank < 2)
        EQUAL(MPI_Barrier(half), MPI_SUCCESS);

    MPI_Group group;
    MPIX_Comm_get_failed(WORLD, &group);
    EQUAL(sole_member(group), 3);
    MPI_Group living;
    MPI_Comm_group(WORLD, &living);
    MPI_Group_difference(living, group, &living);
    EQUAL(MPI_Comm_create_group(WORLD, living, 0, &smaller), MPI_SUCCESS);
    if (rank > 0) {
        MPIX_Comm_ack_failed(WORLD, size, &flag);
        EQUAL(flag, 1);
    }
    flag = ~(1 << rank);
    FAILS_WITH(MPIX_Comm_agree(WORLD, &flag), MPIX_ERR_PROC_FAILED);
    EQUAL(flag, ~7);
    MPIX_Comm_failure_ack(WORLD);
    MPIX_Comm_failure_get_acked(WORLD, &group);
    EQUAL(sole_member(group), 3);
    EQUAL(MPIX_Comm_agree(WORLD, &flag), MPI_SUCCESS);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 5, WORLD);
    EQUAL(MPI_Wait(&wildcard, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EQUAL(word, (rank + 2) % 3);

    MPIX_Comm_is_revoked(WORLD, &flag);
    CHECK(!flag);
    MPIX_Comm_agree(WORLD, &flag);
    if (rank == 2)
        MPIX_Comm_revoke(WORLD);
    FAILS_WITH(MPI_Recv(NULL, 0, MPI_INT, 2, 9, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPIX_Comm_is_revoked(WORLD, &flag);
    CHECK(flag);
    EQUAL(MPIX_Comm_shrink(WORLD, &smaller), MPI_SUCCESS);
    EQUAL(MPIX_Quiesce(), MPI_SUCCESS);
    EQUAL(MPIX_Resume(), MPI_SUCCESS);
    EQUAL(MPI_Allreduce(&rank, &word, 1, MPI_INT, MPI_SUM, smaller), MPI_SUCCESS);
    EQUAL(word, 3);

    EQUAL(MPIX_Comm_shrink(inter, &smaller), MPI_SUCCESS);
    MPI_Comm_remote_size(smaller, &word);
    EQUAL(word, rank < 2 ? 1 : 2);
    flag = ~(1 << rank);
    EQUAL(MPIX_Comm_agree(smaller, &flag), MPI_SUCCESS);
    EQUAL(flag, rank < 2 ? ~4 : ~3);
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
    printf("rank %d passed\n", rank);
    return 0;
}
