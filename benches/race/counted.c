/* Calls of 8 bytes for callgrind to count: `counted CASE`. Rank 0 makes the case's calls and no others of those names, and prints
 * how many it has made since `warmed`. It pauses before it receives, so that the message has come and no waiting is counted. */
#define _DEFAULT_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { WARM_ROUNDS = 50, ROUNDS = 200, WINDOW = 64, PAUSE_MICROS = 2000 };

static int rank, other;
static double values[WINDOW];
static MPI_Win exposed;

/* Callgrind forgets what it has counted when this is called. */
__attribute__((noipa)) void warmed(void) {}

/* Each of these makes a round, and says how many calls or messages it had. */

static int reply(void) {
    if (rank == 0) usleep(PAUSE_MICROS);
    else MPI_Send(values, 1, MPI_DOUBLE, other, 0, WORLD);
    MPI_Recv(values, 1, MPI_DOUBLE, other, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) MPI_Send(values, 1, MPI_DOUBLE, other, 0, WORLD);
    return 1;
}

static int window(int sends) {
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (int i = 0; i < WINDOW && !sends; i++) MPI_Irecv(&values[i], 1, MPI_DOUBLE, other, 0, WORLD, &requests[i]);
    if (sends) MPI_Recv(NULL, 0, MPI_BYTE, other, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, other, 1, WORLD), usleep(PAUSE_MICROS);
    for (int i = 0; i < WINDOW && sends; i++) MPI_Isend(&values[i], 1, MPI_DOUBLE, other, 0, WORLD, &requests[i]);
    MPI_Waitall(WINDOW, requests, statuses);
    return WINDOW;
}

static int send_window(void) { return window(rank == 0); }
static int receive_window(void) { return window(rank != 0); }

static int epoch(void) {
    if (rank != 0) return 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, exposed);
    for (int i = 0; i < WINDOW; i++) MPI_Put(values, 1, MPI_DOUBLE, other, i, 1, MPI_DOUBLE, exposed);
    MPI_Win_unlock(other, exposed);
    return WINDOW;
}

static const struct {
    const char *name;
    int (*round)(void);
} cases[] = {{"send", reply}, {"recv", reply}, {"isend", send_window}, {"irecv", receive_window}, {"put", epoch}};

int main(int argc, char **argv) {
    int (*round)(void) = NULL, calls = 0;
    void *memory;
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) round = cases[i].round;
    if (!round) return fputs("usage: counted send|recv|isend|irecv|put\n", stderr), 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    MPI_Win_allocate(sizeof values, sizeof *values, MPI_INFO_NULL, WORLD, &memory, &exposed);
    for (int i = 0; i < WARM_ROUNDS; i++) round();
    warmed();
    for (int i = 0; i < ROUNDS; i++) calls += round();
    if (rank == 0) printf("counted calls %d\n", calls);
    MPI_Win_free(&exposed);
    MPI_Finalize();
    return 0;
}
