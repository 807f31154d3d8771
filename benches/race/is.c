/* is-KEYS: a bucket sort of integers with a bell-shaped distribution. A sum of the buckets' sizes shares them out, an all-to-all
 * tells each rank what will come, and one with unequal blocks brings the keys. */
#include "race.h"

#include <stdlib.h>
#include <string.h>

enum { KEY_BITS = 16, BUCKETS = 1024, SHIFT = KEY_BITS - 10, VALUES = 1 << KEY_BITS };

static int total, share;
static int *keys, *bucketed, *received, *send_counts, *send_starts, *receive_counts, *receive_starts;
/* The result: this rank's range of values, and how often each occurs. */
static int lowest, beyond, occurrences[VALUES];

static int key(int index) {
    unsigned mixed = ((unsigned)index + byte_of(0, 0)) * 0x9e3779b9u;
    mixed = (mixed ^ mixed >> 15) * 0x85ebca6bu;
    mixed = (mixed ^ mixed >> 13) * 0xc2b2ae35u;
    return (int)((mixed >> KEY_BITS) + mixed % VALUES) / 2;
}

static void add_up(const int *counts, int *starts, int len) {
    for (int i = 0, sum = 0; i < len; sum += counts[i++]) starts[i] = sum;
}

static void sort(void) {
    int own[BUCKETS] = {0}, all[BUCKETS], next[BUCKETS];
    for (int i = 0; i < share; i++) own[keys[i] >> SHIFT]++;
    add_up(own, next, BUCKETS);
    for (int i = 0; i < share; i++) bucketed[next[keys[i] >> SHIFT]++] = keys[i];

    MPI_Allreduce(own, all, BUCKETS, MPI_INT, MPI_SUM, WORLD);
    memset(send_counts, 0, (size_t)ranks * sizeof *send_counts);
    lowest = beyond = 0;
    for (int bucket = 0, before = 0; bucket < BUCKETS; before += all[bucket++]) {
        int owner = before < total ? before / share : ranks - 1;
        send_counts[owner] += own[bucket];
        if (owner < rank) lowest = (bucket + 1) << SHIFT;
        if (owner <= rank) beyond = (bucket + 1) << SHIFT;
    }
    MPI_Alltoall(send_counts, 1, MPI_INT, receive_counts, 1, MPI_INT, WORLD);
    add_up(send_counts, send_starts, ranks);
    add_up(receive_counts, receive_starts, ranks);
    MPI_Alltoallv(bucketed, send_counts, send_starts, MPI_INT, received, receive_counts, receive_starts, MPI_INT, WORLD);

    memset(occurrences, 0, sizeof occurrences);
    for (int i = 0, end = receive_starts[ranks - 1] + receive_counts[ranks - 1]; i < end; i++) occurrences[received[i] & (VALUES - 1)]++;
}

static void reset(void) {
    for (int i = 0; i < share; i++) keys[i] = key(rank * share + i);
}

/* Each rank makes all the keys again, and the ranges must follow each other. */
static int is_right(void) {
    int width = beyond - lowest, end, is_good = 1;
    MPI_Scan(&width, &end, 1, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < total; i++) occurrences[key(i)] -= key(i) >= lowest && key(i) < beyond;
    for (int value = 0; value < VALUES; value++) is_good &= occurrences[value] == 0;
    return is_good && end == beyond && (rank < ranks - 1 || end == VALUES);
}

static void close_row(void) { free(keys); }

int open_is_row(const char *name, struct row *row) {
    if (!is_named(name, "is", &total)) return 0;
    if (total % ranks != 0) fail(name, "the keys must be a multiple of the number of ranks");
    share = total / ranks;
    keys = zeroed(name, 2 * (size_t)share + (size_t)total + 4 * (size_t)ranks, sizeof *keys);
    bucketed = keys + share, received = bucketed + share, send_counts = received + total;
    send_starts = send_counts + ranks, receive_counts = send_starts + ranks, receive_starts = receive_counts + ranks;
    *row = (struct row){reset, sort, is_right, close_row, 1, 0};
    return 1;
}
