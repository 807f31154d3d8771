/* The rows of one-sided communication. Rank 0 is the origin. The target waits in MPI, unless it is said to compute. */
#include "race.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ORIGIN = 0,
    TARGET = 1,
    REMOTE = 2, /* a second origin, on another host if the job has two */
    WORD = sizeof(uint64_t),
    PUTS = 256,    /* words in an epoch */
    SPACING = 64,  /* bytes from one scattered word to the next */
    TRANSFERS = 8, /* puts, and also gets, in an epoch of both */
};

static const struct kind *kind;
/* The number in the row's name. */
static int number;
static MPI_Win window;
static int is_created;
/* The window's memory, and the origin's buffer, which is as long. */
static unsigned char *exposed, *local;
static size_t len;
/* Counts steps, so that each one writes another value. */
static uint64_t steps;

static void lock(void) { MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window); }
static void unlock(void) { MPI_Win_unlock(TARGET, window); }

static void put(const void *from, int bytes, size_t place) {
    MPI_Put(from, bytes, MPI_BYTE, TARGET, (MPI_Aint)place, bytes, MPI_BYTE, window);
}

/* What is timed. Beside each step is what it should do to copies of the target's window and the origin's buffer. */

struct copies {
    unsigned char *exposed, *local;
};

static void put_under_lock(size_t place) {
    lock();
    put(&steps, WORD, place);
    unlock();
}

static void lock_put(void) {
    steps++;
    if (rank == ORIGIN) put_under_lock(0);
}

static void after_lock_put(struct copies copies) { memcpy(copies.exposed, &steps, WORD); }

/* The origins take turns, so the lock is never contended, but its use shifts from one host to the other. */
static void turns(void) {
    steps++;
    if (rank == TARGET) return;
    if (rank == REMOTE) signal_from(ORIGIN);
    for (int i = 0; i < number; i++) put_under_lock(rank == ORIGIN ? 0 : WORD);
    signal_to(rank == ORIGIN ? REMOTE : ORIGIN);
    if (rank == ORIGIN) signal_from(REMOTE);
}

static void after_turns(struct copies copies) {
    after_lock_put(copies);
    memcpy(copies.exposed + WORD, &steps, WORD);
}

/* An odd factor visits every place once, in no useful order. */
static size_t scattered(size_t i) { return i * 97 % PUTS * SPACING; }

static void scattered_puts(void) {
    if (rank != ORIGIN) return;
    lock();
    for (size_t i = 0; i < PUTS; i++) put(local + i * WORD, WORD, scattered(i));
    unlock();
}

static void after_scattered_puts(struct copies copies) {
    for (size_t i = 0; i < PUTS; i++) memcpy(copies.exposed + scattered(i), copies.local + i * WORD, WORD);
}

static void adjacent_puts(void) {
    if (rank != ORIGIN) return;
    lock();
    for (size_t i = 0; i < PUTS; i++) put(local + i * WORD, WORD, i * WORD);
    unlock();
}

static void after_adjacent_puts(struct copies copies) { memcpy(copies.exposed, copies.local, PUTS * WORD); }

/* The even blocks go out, and then the odd ones come in. In that order, one direction of the link is always idle. */
static void put_get(void) {
    size_t block = (size_t)number;
    if (rank != ORIGIN) return;
    lock();
    for (size_t i = 0; i < 2 * TRANSFERS; i += 2) put(local + i * block, number, i * block);
    for (size_t i = 1; i < 2 * TRANSFERS; i += 2)
        MPI_Get(local + i * block, number, MPI_BYTE, TARGET, (MPI_Aint)(i * block), number, MPI_BYTE, window);
    unlock();
}

static void after_put_get(struct copies copies) {
    size_t block = (size_t)number;
    for (size_t i = 0; i < 2 * TRANSFERS; i += 2) {
        memcpy(copies.exposed + i * block, copies.local + i * block, block);
        memcpy(copies.local + (i + 1) * block, copies.exposed + (i + 1) * block, block);
    }
}

static void lone_gets(void) {
    if (rank != ORIGIN) return;
    lock();
    for (int i = 0; i < TRANSFERS; i++) {
        MPI_Get(local + (size_t)i * (size_t)number, number, MPI_BYTE, TARGET, (MPI_Aint)i * number, number, MPI_BYTE, window);
        MPI_Win_flush(TARGET, window);
    }
    unlock();
}

static void after_lone_gets(struct copies copies) { memcpy(copies.local, copies.exposed, TRANSFERS * (size_t)number); }

/* The origin first lets a ninth as long pass, so that the target has surely left MPI. */
static void busy_target(void) {
    const uint64_t one = 1;
    double lead = busy_seconds / 9;
    steps++;
    if (rank == TARGET) {
        signal_to(ORIGIN);
        compute_for(lead + busy_seconds);
        signal_from(ORIGIN);
    } else if (rank == ORIGIN) {
        signal_from(TARGET);
        compute_for(lead);
        double start = now();
        lock();
        MPI_Accumulate(&one, 1, MPI_UINT64_T, TARGET, 0, 1, MPI_UINT64_T, MPI_SUM, window);
        unlock();
        waited += now() - start;
        signal_to(TARGET);
    }
}

static void after_busy_target(struct copies copies) {
    uint64_t sum;
    memcpy(&sum, copies.exposed, WORD);
    sum += steps;
    memcpy(copies.exposed, &sum, WORD);
}

/* What the number in a row's name is. */
enum number { NONE, BLOCK_BYTES, UPDATES_A_TURN };

static const struct kind {
    const char *name;
    void (*step)(void);
    void (*after)(struct copies);
    int operations;
    enum number number;
} kinds[] = {
    {"lock-put", lock_put, after_lock_put, 1, NONE},
    {"turns", turns, after_turns, 2, UPDATES_A_TURN},
    {"puts", scattered_puts, after_scattered_puts, PUTS, NONE},
    {"adjacent-puts", adjacent_puts, after_adjacent_puts, PUTS, NONE},
    {"put-get", put_get, after_put_get, 2 * TRANSFERS, BLOCK_BYTES},
    {"get", lone_gets, after_lone_gets, TRANSFERS, BLOCK_BYTES},
    {"busy-target", busy_target, after_busy_target, 1, NONE},
};

static unsigned char *allocate(void) {
    unsigned char *memory = malloc(len);
    if (!memory) fail(kind->name, "out of memory");
    return memory;
}

static unsigned char *filled(unsigned char *memory, int owner) {
    for (size_t i = 0; i < len; i++) memory[i] = byte_of(owner, i);
    return memory;
}

static void reset(void) {
    steps = 0;
    filled(local, rank);
    if (rank == TARGET) {
        lock();
        filled(exposed, rank);
        unlock();
    }
    MPI_Barrier(WORLD);
}

/* Every byte is compared, so one that should have been left alone counts too. */
static int is_right(void) {
    struct copies copies = {filled(allocate(), TARGET), filled(allocate(), ORIGIN)};
    kind->after(copies);
    int right = rank != ORIGIN || memcmp(local, copies.local, len) == 0;
    MPI_Barrier(WORLD);
    if (rank == TARGET) {
        lock();
        right = memcmp(exposed, copies.exposed, len) == 0;
        unlock();
    }
    free(copies.exposed);
    free(copies.local);
    return right;
}

static void close_row(void) {
    MPI_Win_free(&window);
    if (is_created) free(exposed);
    free(local);
}

/* Moves past `start`, if the text starts with it. */
static int skip(const char **text, const char *start) {
    size_t length = strlen(start);
    if (strncmp(*text, start, length) != 0) return 0;
    *text += length;
    return 1;
}

/* Whether the name is KIND[-created][-NUMBER]. */
static int parse(const char *name) {
    if (!skip(&name, kind->name)) return 0;
    is_created = skip(&name, "-created");
    return kind->number == NONE ? *name == 0 : sscanf(name, "-%d", &number) == 1 && number > 0;
}

int open_window_row(const char *name, struct row *row) {
    for (kind = kinds; !parse(name);)
        if (++kind == kinds + sizeof kinds / sizeof *kinds) return 0;
    if (kind->number == UPDATES_A_TURN && ranks != 3) fail(name, "this row needs 3 ranks");
    len = kind->number == BLOCK_BYTES ? 2 * TRANSFERS * (size_t)number : PUTS * SPACING;
    local = allocate();
    if (is_created) MPI_Win_create(exposed = allocate(), (MPI_Aint)len, 1, MPI_INFO_NULL, WORLD, &window);
    else MPI_Win_allocate((MPI_Aint)len, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    int operations = kind->operations * (kind->number == UPDATES_A_TURN ? number : 1);
    *row = (struct row){reset, kind->step, is_right, close_row, operations, kind->step == busy_target};
    return 1;
}
