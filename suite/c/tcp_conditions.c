/* Usage: tcp_conditions CASE [ARGUMENTS], with two ranks. What sockets add to a job's troubles.
 *   sockets              each rank prints "socket TABLE ADDRESS STATE" for its network sockets, as /proc shows them
 *   files RANK LIMIT     that rank uses up its descriptors, under a "soft" or "hard" limit, before rank 0 sends
 *   full SECONDS         rank 1 makes no call for so long, while rank 0 sends more than its window takes
 *   outage BYTES COMMAND rank 0 runs the command and sends that much, if anything; both then wait, and print their errors */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MESSAGES = 400, LEN = 60000, MOST_FILES = 100 };

static char bytes[LEN];

static int is_ours(unsigned long inode) {
    struct stat status;
    for (int file = 0; file < 1024; file++)
        if (fstat(file, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == inode) return 1;
    return 0;
}

static void print_sockets(const char *table) {
    char line[512], address[64], state[8];
    unsigned long inode;
    snprintf(line, sizeof line, "/proc/self/net/%s", table);
    FILE *file = fopen(line, "r");
    if (!file) return;
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%*s %63[^:]:%*s %*s %7s %*s %*s %*s %*s %*s %lu", address, state, &inode) == 3 && is_ours(inode))
            printf("socket %s %s %s\n", table, address, state);
    fclose(file);
}

static void use_up_files(int is_hard) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MOST_FILES;
    if (is_hard) limit.rlim_max = MOST_FILES;
    setrlimit(RLIMIT_NOFILE, &limit);
    while (open("/dev/null", O_RDONLY) >= 0) continue;
}

static int pass(int rank, int len) {
    if (rank == 0) return MPI_Send(bytes, len, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    return MPI_Recv(bytes, len, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void print_error(int rank, int error) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(error, text, &len);
    printf("rank %d: %s\n", rank, text);
    fflush(stdout);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "files")) {
        if (rank == atoi(argv[2])) use_up_files(!strcmp(argv[3], "hard"));
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        print_error(rank, pass(rank, 8));
        return MPI_Finalize();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(argv[1], "sockets")) {
        const char *tables[] = {"tcp", "tcp6", "udp", "udp6"};
        for (int i = 0; i < 4; i++) print_sockets(tables[i]);
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (!strcmp(argv[1], "full")) {
        if (rank == 1) sleep((unsigned)atoi(argv[2]));
        for (int i = 0; i < MESSAGES; i++) pass(rank, LEN);
    } else {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        if (rank == 0 && system(argv[3]) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
        if (rank == 0 && atoi(argv[2]) > 0) pass(rank, atoi(argv[2]));
        print_error(rank, MPI_Recv(bytes, LEN, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    }
    return MPI_Finalize();
}
