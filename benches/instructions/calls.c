/* Short messages and puts for callgrind to count: `calls CASE ROUNDS`. Only rank 0's functions named counted_* matter. It pauses
 * before each, so that what it needs has arrived and no waiting is counted. */
#define _DEFAULT_SOURCE
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define COUNTED __attribute__((noipa)) static void

enum { WINDOW = 64, PUTS = 256, SPACING = 8, PAUSE_MICROS = 1000 };

static int other;
static double values[WINDOW];
static MPI_Request requests[WINDOW];
static MPI_Status statuses[WINDOW];

static void put(void) { MPI_Send(values, 1, MPI_DOUBLE, other, 0, WORLD); }
static void get(void) { MPI_Recv(values, 1, MPI_DOUBLE, other, 0, WORLD, MPI_STATUS_IGNORE); }

COUNTED counted_reply(void) {
    get();
    put();
}

COUNTED counted_sends(void) {
    for (int i = 0; i < WINDOW; i++) MPI_Isend(&values[i], 1, MPI_DOUBLE, other, 1, WORLD, &requests[i]);
}

COUNTED counted_receives(void) {
    for (int i = 0; i < WINDOW; i++) MPI_Irecv(&values[i], 1, MPI_DOUBLE, other, 1, WORLD, &requests[i]);
}

COUNTED counted_wait(void) { MPI_Waitall(WINDOW, requests, statuses); }

COUNTED counted_epoch(MPI_Win exposed, int puts) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, exposed);
    for (int i = 0; i < puts; i++) MPI_Put(values, 1, MPI_DOUBLE, other, i * 97 % PUTS * SPACING, 1, MPI_DOUBLE, exposed);
    MPI_Win_unlock(other, exposed);
}

static void epochs(int counts, int rounds, int puts, int is_created) {
    static double memory[PUTS * SPACING];
    void *allocated;
    MPI_Win exposed;
    if (is_created) MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, WORLD, &exposed);
    else MPI_Win_allocate(sizeof memory, sizeof *memory, MPI_INFO_NULL, WORLD, &allocated, &exposed);
    while (counts && rounds-- > 0) counted_epoch(exposed, puts);
    MPI_Win_free(&exposed);
}

static void ping_pong(int counts) {
    if (counts) {
        usleep(PAUSE_MICROS);
        counted_reply();
    } else {
        put();
        get();
    }
}

static void window(int sends) {
    char go = 0;
    if (sends) {
        MPI_Recv(&go, 1, MPI_CHAR, other, 2, WORLD, MPI_STATUS_IGNORE);
        counted_sends();
    } else {
        counted_receives();
        MPI_Send(&go, 1, MPI_CHAR, other, 2, WORLD);
        usleep(PAUSE_MICROS);
    }
    counted_wait();
}

int main(int argc, char **argv) {
    int rank;
    if (argc != 3) return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    other = 1 - rank;
    int rounds = atoi(argv[2]);
    if (strstr(argv[1], "put")) {
        epochs(rank == 0, rounds, strstr(argv[1], "puts") ? PUTS : 1, strstr(argv[1], "created") != NULL);
    } else {
        while (rounds-- > 0) {
            if (strcmp(argv[1], "ping-pong") == 0) ping_pong(rank == 0);
            else window((strcmp(argv[1], "send-window") == 0) == (rank == 0));
        }
    }
    MPI_Finalize();
    return 0;
}
