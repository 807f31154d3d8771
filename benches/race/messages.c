/* The rows of point-to-point and collective communication. */
#include "race.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW = 64,            /* messages in flight in a stream */
    DEPTH = SIGNAL,         /* tags in the deep queue */
    VECTOR_BYTES = 1 << 20, /* the data in a message with gaps */
    VECTOR_WINDOW = 4,
    BUSY_BYTES = 4 << 20,
    COLD_BYTES = 64 << 20, /* more than a cache holds */
};

/* The row being run: the size of one message, and the buffers, each a sequence of such blocks. */
static const struct kind *kind;
static int size, blocks;
static unsigned char *outgoing, *incoming;
static MPI_Request requests[DEPTH];
static MPI_Status statuses[DEPTH];

/* A message is `count` of `type`. If it has gaps, its block holds `pieces` of `piece` bytes, each before an equal gap. */
static MPI_Datatype type;
static int count, piece, pieces;
static unsigned char packed[2][VECTOR_BYTES];

static unsigned char *block(unsigned char *buffer, int index) { return buffer + (size_t)index * (size_t)size; }

/* What is timed. */

static inline void ping_pong(int index) {
    if (rank == 0) MPI_Send(block(outgoing, index), count, type, 1, 0, WORLD);
    MPI_Recv(block(incoming, index), count, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(block(outgoing, index), count, type, 0, 0, WORLD);
}

static void latency(void) { ping_pong(0); }

/* The stride is a prime, so that every block has its turn and no prefetcher sees the next one coming. */
static void cold_latency(void) {
    for (long i = 0; i < blocks; i++) ping_pong((int)(i * 100003 % blocks));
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

/* The data. */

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
    ODD = 8,  /* the buffers start at odd addresses, which differ within a word */
    COLD = 16, /* there are blocks enough to fill COLD_BYTES, and a step takes each */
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
    {"odd-latency", latency, 2, 1, PAIR | ODD, fill_bytes, from_the_other},
    {"cold-latency", cold_latency, 2, 1, PAIR | COLD, fill_bytes, from_the_other},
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

/* Finds the kind of a row named KIND or KIND-BYTES, and sets the size. */
static const struct kind *parse(const char *row) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        size_t len = strlen(kinds[i].name);
        if (strncmp(row, kinds[i].name, len) != 0) continue;
        size = kinds[i].traits & BUSY ? BUSY_BYTES : 8;
        if (row[len] == 0 || (sscanf(row + len, "-%d", &size) == 1 && size >= 0)) return &kinds[i];
    }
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

static void reset(void) {
    size_t len = (size_t)blocks * (size_t)size;
    kind->fill(len);
    memset(incoming, 0, len);
}

static int is_right(void) {
    for (int index = 0; index < blocks; index++)
        if (!kind->is_right(index)) return 0;
    return 1;
}

static void close_row(void) {
    if (kind->traits & GAPS) MPI_Type_free(&type);
    free(outgoing - (kind->traits & ODD ? 1 : 0));
    free(incoming - (kind->traits & ODD ? 3 : 0));
}

int open_message_row(const char *name, struct row *row) {
    if (!(kind = parse(name))) return 0;
    if (kind->traits & PAIR && ranks != 2) fail(name, "this row needs 2 ranks");
    type = MPI_BYTE;
    count = size;
    piece = 0;
    if (kind->traits & GAPS) spread(name);
    blocks = kind->blocks == ONE_A_RANK ? ranks : kind->blocks;
    if (kind->traits & COLD) blocks = COLD_BYTES / size;
    size_t len = (size_t)blocks * (size_t)size + 3;
    outgoing = (unsigned char *)zeroed(name, len, 1) + (kind->traits & ODD ? 1 : 0);
    incoming = (unsigned char *)zeroed(name, len, 1) + (kind->traits & ODD ? 3 : 0);
    int operations = kind->operations * (kind->traits & COLD ? blocks : 1);
    *row = (struct row){reset, kind->step, is_right, close_row, operations, kind->traits & BUSY};
    return 1;
}
