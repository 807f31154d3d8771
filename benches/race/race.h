/* What the rows of the race share with the code that times them. */
#ifndef RACE_H
#define RACE_H

#include <mpi.h>
#include <stddef.h>

#define WORLD MPI_COMM_WORLD

/* The tag of messages that only say "now". Rows use the tags below it. */
enum { SIGNAL = 4096 };

/* A row that is ready to run. Every rank calls each function, and equally often. */
struct row {
    void (*reset)(void); /* makes this pass's data */
    void (*step)(void);
    int (*is_right)(void); /* whether this rank holds what the steps since the reset should have left */
    void (*close)(void);
    int operations; /* how many of what the row reports one step makes */
    int is_busy;    /* a rank computes, and only the time that a step adds to `waited` counts */
};

/* Each opens the row of that name, or returns 0 if it has none. */
int open_message_row(const char *name, struct row *row);
int open_file_row(const char *name, struct row *row);
int open_window_row(const char *name, struct row *row);
int open_thread_row(const char *name, struct row *row);
int open_machine_row(const char *name, struct row *row);
int open_cg_row(const char *name, struct row *row);
int open_ft_row(const char *name, struct row *row);
int open_is_row(const char *name, struct row *row);
int open_mg_row(const char *name, struct row *row);

extern int rank, ranks;
/* How long a busy rank computes, and how long this rank has waited for one. */
extern double busy_seconds, waited;

void fail(const char *row, const char *reason);
/* Whether the name is KIND-NUMBER, with a number above 0. */
int is_named(const char *name, const char *kind, int *number);
/* Zeroed memory, or the end of the job. */
void *zeroed(const char *row, size_t count, size_t size);
/* The same clock for every library, whatever its MPI_Wtime does. */
double now(void);
void compute_for(double seconds);
/* The data. Each byte depends on the pass, its sender and its place, and is never zero, which marks "not received". */
unsigned char byte_of(int sender, size_t place);

static inline void signal_to(int peer) { MPI_Send(NULL, 0, MPI_BYTE, peer, SIGNAL, WORLD); }
static inline void signal_from(int peer) { MPI_Recv(NULL, 0, MPI_BYTE, peer, SIGNAL, WORLD, MPI_STATUS_IGNORE); }

#endif
