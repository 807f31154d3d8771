/* Usage: checkpoint [COMMAND]... Quiesces with traffic of each kind unfinished. Rank 0 runs each command in turn, and after all
   but the last, resuming must fail. */
#include "check.h"
#include <dirent.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WORDS = 50000 };

/* How many of this process's descriptors are an adapter's, or sockets of the network. */
static int ties(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[256] = "";
        int domain = 0, descriptor = atoi(entry->d_name);
        getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        if (descriptor > 2 && readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0)
            count += strstr(target, "infiniband") || domain == AF_INET || domain == AF_INET6;
    }
    closedir(folder);
    return count;
}

static void use(MPI_Comm comm, MPI_Win win, const long *memory, long round) {
    static long words[WORDS];
    long one = 1, sum;
    for (int i = 0; i < WORDS; i++)
        words[i] = round * 100 + rank + i;
    MPI_Win_fence(0, win);
    MPI_Put(words, WORDS, MPI_LONG, right, 1, WORDS, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < WORDS; i++)
        EQUAL(memory[1 + i], round * 100 + left + i);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, win);
    MPI_Win_unlock(0, win);
    /* Enough for the communicator to set up its quickest algorithms. */
    for (int i = 0; i < 20; i++) {
        MPI_Allreduce(&round, &sum, 1, MPI_LONG, MPI_SUM, comm);
        EQUAL(sum, round * size);
    }
    if (rank == 0)
        EQUAL(memory[0], round * size);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    static long memory[1 + WORDS];
    MPI_Win win;
    MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, comm, &win);
    use(comm, win, memory, 1);
    CHECK(MPIX_Resume() != MPI_SUCCESS);

    char *out = fill(allocate(LARGE), LARGE, rank), *in = allocate(LARGE), *early = allocate(LARGE);
    for (int round = 2; round <= 3; round++) {
        MPI_Request requests[4];
        int word;
        MPI_Send(&round, 1, MPI_INT, right, 0, comm);
        MPI_Isend(out, LARGE, MPI_CHAR, right, 1, comm, &requests[0]);
        MPI_Irecv(memset(early, 0, LARGE), LARGE, MPI_CHAR, left, 2, comm, &requests[1]);
        MPI_Isend(out, LARGE, MPI_CHAR, right, 2, comm, &requests[2]);
        MPI_Irecv(&word, 1, MPI_INT, left, 3, comm, &requests[3]);

        EQUAL(MPIX_Quiesce(), MPI_SUCCESS);
        EQUAL(ties(), getenv("USES_RDMA_CM") ? 2 : 0); /* librdmacm never closes its own handle of the device. */
        CHECK(rank != 0 || (MPI_Barrier(comm) != MPI_SUCCESS && MPI_Probe(left, 9, comm, MPI_STATUS_IGNORE) != MPI_SUCCESS));
        for (int i = 1; round == 2 && i < argc; i++) {
            CHECK(rank != 0 || system(argv[i]) == 0);
            CHECK(i == argc - 1 || MPIX_Resume() != MPI_SUCCESS);
        }
        EQUAL(MPIX_Resume(), MPI_SUCCESS);

        MPI_Send(&rank, 1, MPI_INT, right, 3, comm);
        MPI_Recv(memset(in, 0, LARGE), LARGE, MPI_CHAR, left, 1, comm, MPI_STATUS_IGNORE);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK(filled(in, LARGE, left) && filled(early, LARGE, left) && word == left);
        MPI_Recv(&word, 1, MPI_INT, left, 0, comm, MPI_STATUS_IGNORE);
        EQUAL(word, round);
        use(comm, win, memory, round);
    }
    MPI_Win_free(&win);
    return finish();
}
