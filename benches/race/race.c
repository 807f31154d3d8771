/* The benchmark of `make race`, in portable MPI. Every library runs this same source.
 *
 *   race SECONDS BUSY ROW...   times each row for about SECONDS, checks its data, and prints "row NAME MICROSECONDS";
 *                              a busy rank computes for BUSY seconds
 *   race                       only starts and ends, and each rank prints "row memory MEGABYTES"
 *
 * While it measures it prints "alive" about once a second, and then "done", so that a hang is soon noticed.
 */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD

enum {
    WINDOW = 64,  /* messages in flight in a stream */
    DEPTH = 4096, /* tags in the deep queue */
    SIGNAL = DEPTH,
    VECTOR_BYTES = 1 << 20, /* the data in a message with gaps */
    VECTOR_WINDOW = 4,
    BUSY_BYTES = 4 << 20,
    BATCHES = 9,
    FEWEST_BATCHES = 3,
};

static int rank, ranks;

/* The row being run: the size of one message, and the buffers, each a sequence of such blocks. */
static int size;
static unsigned char *outgoing, *incoming;
static MPI_Request requests[DEPTH];
static MPI_Status statuses[DEPTH];

/* A message is `count` of `type`. If it has gaps, its block holds `pieces` of `piece` bytes, each before an equal gap. */
static MPI_Datatype type;
static int count, piece, pieces;
static unsigned char packed[2][VECTOR_BYTES];

/* How long a busy rank computes, and how long this rank has waited for one. */
static double busy_seconds, waited;

static void fail(const char *row, const char *reason) {
    fprintf(stderr, "race: %s: rank %d: %s\n", row, rank, reason);
    MPI_Abort(WORLD, 1);
    exit(1);
}

/* The same clock for every library, whatever its MPI_Wtime does. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static unsigned char *block(unsigned char *buffer, int index) { return buffer + (size_t)index * (size_t)size; }

static void signal_to(int peer) { MPI_Send(NULL, 0, MPI_BYTE, peer, SIGNAL, WORLD); }
static void signal_from(int peer) { MPI_Recv(NULL, 0, MPI_BYTE, peer, SIGNAL, WORLD, MPI_STATUS_IGNORE); }

/* What is timed. */

static void latency(void) {
    if (rank == 0) MPI_Send(outgoing, count, type, 1, 0, WORLD);
    MPI_Recv(incoming, count, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(outgoing, count, type, 0, 0, WORLD);
}

static void send_window(int window) {
    for (int i = 0; i < window; i++) {
        if (rank == 0) MPI_Isend(block(outgoing, i), count, type, 1, 0, WORLD, &requests[i]);
        else MPI_Irecv(block(incoming, i), count, type, 0, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(window, requests, statuses);
    if (rank == 0) signal_from(1);
    else signal_to(0);
}

static void stream(void) { send_window(WINDOW); }
static void vector_stream(void) { send_window(VECTOR_WINDOW); }

static inline void copy_each(unsigned char *restrict to, size_t to_step, const unsigned char *restrict from,
                             size_t from_step, size_t len) {
    for (size_t i = 0, end = (size_t)pieces; i < end; i++) memcpy(to + i * to_step * len, from + i * from_step * len, len);
}

/* The steps are in pieces. A programmer knows a short piece's length, so the compiler is told it here too. */
static inline void copy_pieces(unsigned char *to, size_t to_step, const unsigned char *from, size_t from_step) {
    switch (piece) {
    case 1: copy_each(to, to_step, from, from_step, 1); break;
    case 2: copy_each(to, to_step, from, from_step, 2); break;
    case 4: copy_each(to, to_step, from, from_step, 4); break;
    case 8: copy_each(to, to_step, from, from_step, 8); break;
    case 16: copy_each(to, to_step, from, from_step, 16); break;
    case 32: copy_each(to, to_step, from, from_step, 32); break;
    case 64: copy_each(to, to_step, from, from_step, 64); break;
    default: copy_each(to, to_step, from, from_step, (size_t)piece);
    }
}

static void pack_and_send(void) {
    copy_pieces(packed[0], 1, outgoing, 2);
    MPI_Send(packed[0], pieces * piece, MPI_BYTE, 1 - rank, 0, WORLD);
}

static void packed_latency(void) {
    if (rank == 0) pack_and_send();
    MPI_Recv(packed[1], pieces * piece, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    copy_pieces(incoming, 2, packed[1], 1);
    if (rank == 1) pack_and_send();
}

static void compute_for(double seconds) {
    for (double end = now() + seconds; now() < end;) continue;
}

/* The sender first lets a ninth as long pass, so that the receiver has surely left MPI. */
static void busy_receiver(void) {
    double lead = busy_seconds / 9;
    if (rank == 1) {
        MPI_Irecv(incoming, count, type, 0, 0, WORLD, &requests[0]);
        signal_to(0);
        compute_for(lead + busy_seconds);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        return;
    }
    signal_from(1);
    compute_for(lead);
    double start = now();
    MPI_Send(outgoing, count, type, 1, 0, WORLD);
    waited += now() - start;
}

/* Tags are received in the reverse of their order. Half of them find a deep queue of receives, and then the other
 * half are found in a deep queue of unexpected messages. */
static void deep_queue(void) {
    if (rank == 0) {
        for (int unexpected = 0; unexpected < 2; unexpected++) {
            signal_from(1);
            for (int tag = 0; tag < DEPTH; tag++)
                MPI_Isend(block(outgoing, unexpected * DEPTH + tag), size, MPI_BYTE, 1, tag, WORLD, &requests[tag]);
            if (unexpected) signal_to(1);
            MPI_Waitall(DEPTH, requests, statuses);
        }
        return;
    }
    for (int tag = DEPTH - 1; tag >= 0; tag--)
        MPI_Irecv(block(incoming, tag), size, MPI_BYTE, 0, tag, WORLD, &requests[tag]);
    signal_to(0);
    MPI_Waitall(DEPTH, requests, statuses);
    signal_to(0);
    signal_from(0);
    for (int tag = DEPTH - 1; tag >= 0; tag--)
        MPI_Recv(block(incoming, DEPTH + tag), size, MPI_BYTE, 0, tag, WORLD, MPI_STATUS_IGNORE);
}

static void barrier(void) { MPI_Barrier(WORLD); }
static void allreduce(void) { MPI_Allreduce(outgoing, incoming, size / 8, MPI_DOUBLE, MPI_SUM, WORLD); }
static void alltoall(void) { MPI_Alltoall(outgoing, count, type, incoming, count, type, WORLD); }
static void allgather(void) { MPI_Allgather(outgoing, size, MPI_BYTE, incoming, size, MPI_BYTE, WORLD); }
static void bcast(void) { MPI_Bcast(rank == 0 ? outgoing : incoming, size, MPI_BYTE, 0, WORLD); }

/* The data. Each byte depends on the pass, its sender and its place, and is never zero, which marks "not received". */

static unsigned pass;

static unsigned char byte_of(int sender, size_t place) {
    unsigned mixed = ((unsigned)place + 0x9e3779b9u * ((unsigned)sender + 64 * pass + 1)) * 0x85ebca6bu;
    return (unsigned char)(mixed >> 24 | 1);
}

static void fill_bytes(size_t len) {
    for (size_t i = 0; i < len; i++) outgoing[i] = byte_of(rank, i);
}

static void fill_doubles(size_t len) {
    for (size_t i = 0; i < len / sizeof(double); i++) ((double *)outgoing)[i] = byte_of(rank, i);
}

/* Whether an incoming block equals one of the sender's outgoing blocks, but for its gaps, which are untouched. */
static int holds(int index, int sender, int senders_index) {
    size_t run = (size_t)(piece ? piece : size), first = (size_t)senders_index * (size_t)size;
    for (size_t start = 0, is_gap = 0; start < (size_t)size; start += run, is_gap = !is_gap)
        for (size_t i = start; i < start + run; i++)
            if (block(incoming, index)[i] != (is_gap ? 0 : byte_of(sender, first + i))) return 0;
    return 1;
}

static int from_the_other(int index) { return holds(index, 1 - rank, index); }
static int from_the_first(int index) { return rank == 0 || holds(index, 0, index); }
static int from_each(int index) { return holds(index, index, 0); }
static int own_part_from_each(int index) { return holds(index, index, rank); }

static int summed(int index) {
    for (size_t i = 0; i < (size_t)size / sizeof(double); i++) {
        double sum = 0;
        for (int sender = 0; sender < ranks; sender++) sum += byte_of(sender, i);
        if (((double *)block(incoming, index))[i] != sum) return 0;
    }
    return 1;
}

enum { ONE_A_RANK = -1 };

enum trait {
    PAIR = 1, /* needs exactly two ranks */
    GAPS = 2, /* the number in its name is the length of a piece */
    BUSY = 4, /* only the wait for the busy rank counts */
};

static const struct kind {
    const char *name;
    void (*step)(void);
    int operations; /* how many of what the row reports one step makes */
    int blocks;     /* in each buffer */
    int traits;
    void (*fill)(size_t len);
    int (*is_right)(int index);
} kinds[] = {
    {"latency", latency, 2, 1, PAIR, fill_bytes, from_the_other},
    {"stream", stream, WINDOW, WINDOW, PAIR, fill_bytes, from_the_first},
    {"deep-queue", deep_queue, 2 * DEPTH, 2 * DEPTH, PAIR, fill_bytes, from_the_first},
    {"vector", latency, 2, 1, PAIR | GAPS, fill_bytes, from_the_other},
    {"packed", packed_latency, 2, 1, PAIR | GAPS, fill_bytes, from_the_other},
    {"vector-stream", vector_stream, VECTOR_WINDOW, VECTOR_WINDOW, PAIR | GAPS, fill_bytes, from_the_first},
    {"vector-alltoall", alltoall, 1, ONE_A_RANK, GAPS, fill_bytes, own_part_from_each},
    {"busy-receiver", busy_receiver, 1, 1, PAIR | BUSY, fill_bytes, from_the_first},
    {"barrier", barrier, 1, 0, 0, fill_bytes, NULL},
    {"allreduce", allreduce, 1, 1, 0, fill_doubles, summed},
    {"alltoall", alltoall, 1, ONE_A_RANK, 0, fill_bytes, own_part_from_each},
    {"allgather", allgather, 1, ONE_A_RANK, 0, fill_bytes, from_each},
    {"bcast", bcast, 1, 1, 0, fill_bytes, from_the_first},
};

/* Measuring. All ranks act on the slowest one's times, so they make the same choices. */

static double slowest(double seconds) {
    double most;
    MPI_Allreduce(&seconds, &most, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return most;
}

static void say(const char *word) {
    if (rank == 0) puts(word);
    fflush(stdout);
}

static double time_batch(const struct kind *kind, long steps) {
    static double next_word;
    if (now() > next_word) {
        say("alive");
        next_word = now() + 1;
    }
    MPI_Barrier(WORLD);
    waited = 0;
    double start = now();
    for (long i = 0; i < steps; i++) kind->step();
    return slowest(now() - start);
}

/* Warms up, and finds how many steps make a batch. The first step may set up connections, so it says nothing. */
static long warm_up(const struct kind *kind, double seconds) {
    double wanted = seconds / BATCHES, took;
    long steps = 1;
    kind->step();
    while ((took = time_batch(kind, steps)) < wanted) steps *= 2;
    return 1 + (long)((double)steps * wanted / took);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median time of a batch. A slow library gets fewer batches, not more time. */
static double measure(const struct kind *kind, long steps, double seconds) {
    double times[BATCHES], start = now();
    int done = 0;
    while (done < FEWEST_BATCHES || (done < BATCHES && slowest(now() - start) < 1.5 * seconds)) {
        double whole = time_batch(kind, steps);
        times[done++] = kind->traits & BUSY ? slowest(waited) : whole;
    }
    qsort(times, (size_t)done, sizeof *times, ascending);
    return (times[(done - 1) / 2] + times[done / 2]) / 2;
}

/* Finds the kind of a row named KIND or KIND-BYTES, and sets the size. */
static const struct kind *parse(const char *row) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        size_t len = strlen(kinds[i].name);
        if (strncmp(row, kinds[i].name, len) != 0) continue;
        size = kinds[i].traits & BUSY ? BUSY_BYTES : 8;
        if (row[len] == 0 || (sscanf(row + len, "-%d", &size) == 1 && size >= 0)) return &kinds[i];
    }
    fail(row, "there is no such row");
    return NULL;
}

/* Turns the size in the row's name into a message of pieces that long. */
static void spread(const char *row) {
    MPI_Datatype vector;
    if (size < 1 || size > VECTOR_BYTES) fail(row, "a piece has from 1 byte to 1 MiB");
    piece = size;
    pieces = VECTOR_BYTES / piece;
    size = 2 * pieces * piece;
    count = 1;
    MPI_Type_vector(pieces, piece, 2 * piece, MPI_BYTE, &vector);
    MPI_Type_create_resized(vector, 0, size, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&vector);
}

static void run(const char *row, double seconds) {
    const struct kind *kind = parse(row);
    if (kind->traits & PAIR && ranks != 2) fail(row, "this row needs 2 ranks");
    type = MPI_BYTE;
    count = size;
    piece = 0;
    if (kind->traits & GAPS) spread(row);
    int blocks = kind->blocks == ONE_A_RANK ? ranks : kind->blocks;
    size_t len = (size_t)blocks * (size_t)size;
    outgoing = malloc(len + 1);
    incoming = malloc(len + 1);
    if (!outgoing || !incoming) fail(row, "out of memory");

    /* The timed pass moves other data than the warm-up did, so stale data is caught. */
    long steps = 0;
    double batch = 0;
    for (pass = 0; pass < 2; pass++) {
        kind->fill(len);
        memset(incoming, 0, len);
        if (pass == 0) steps = warm_up(kind, seconds);
        else batch = measure(kind, steps, seconds);
        for (int index = 0; index < blocks; index++)
            if (!kind->is_right(index)) fail(row, "wrong data arrived");
    }
    MPI_Barrier(WORLD);
    if (rank == 0) printf("row %s %.6f\n", row, 1e6 * batch / (double)steps / kind->operations);
    fflush(stdout);
    if (kind->traits & GAPS) MPI_Type_free(&type);
    free(outgoing);
    free(incoming);
}

/* getrusage would count the launcher too, whose peak survives fork and exec. */
static void print_peak_memory(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long kibibytes;
    while (status && fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %ld", &kibibytes) == 1) printf("row memory %.3f\n", (double)kibibytes * 1024 / 1e6);
    if (status) fclose(status);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    /* Under a launcher that is not its library's, each rank would be a job of its own. */
    if (ranks < 2) fail("start", "the job has only one rank");
    if (argc > 3) {
        busy_seconds = atof(argv[2]);
        say("alive");
        for (int i = 3; i < argc; i++) run(argv[i], atof(argv[1]));
        say("done");
    }
    MPI_Finalize();
    if (argc < 2) print_peak_memory();
    return 0;
}
