/* What the machine allows, with no library in the way. `line` is half a ping-pong of one cache line between the two ranks, and
 * `memcpy-BYTES` is a copy by each within its own memory. */
#include "race.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { APART = 128 / sizeof(atomic_long) };

static MPI_Win window;
static atomic_long *words;
static long turn;

static void volley(void) {
    turn++;
    if (rank == 0) atomic_store_explicit(words, turn, memory_order_release);
    while (atomic_load_explicit(words + (1 - rank) * APART, memory_order_acquire) != turn) continue;
    if (rank == 1) atomic_store_explicit(words + APART, turn, memory_order_release);
}

static void go_on(void) {}
static int is_own_turn(void) { return words[rank * APART] == turn; }
static void close_line(void) { MPI_Win_free(&window); }

static void open_line(const char *name, struct row *row) {
    MPI_Aint len;
    int unit;
    if (ranks != 2) fail(name, "this row needs 2 ranks");
    MPI_Win_allocate_shared(rank == 0 ? 2 * APART * sizeof *words : 0, 1, MPI_INFO_NULL, WORLD, &words, &window);
    MPI_Win_shared_query(window, 0, &len, &unit, &words);
    words[rank * APART] = turn = 0;
    MPI_Barrier(WORLD);
    *row = (struct row){go_on, volley, is_own_turn, close_line, 2, 0};
}

static int size;
static unsigned char *from, *to;

static void fill(void) {
    for (size_t i = 0; i < (size_t)size; i++) from[i] = byte_of(rank, i);
}

static void copy(void) { memcpy(to, from, (size_t)size); }
static int is_copied(void) { return memcmp(to, from, (size_t)size) == 0; }
static void close_copy(void) { free(from), free(to); }

int open_machine_row(const char *name, struct row *row) {
    if (strcmp(name, "line") == 0) return open_line(name, row), 1;
    if (!is_named(name, "memcpy", &size)) return 0;
    from = zeroed(name, (size_t)size, 1), to = zeroed(name, (size_t)size, 1);
    *row = (struct row){fill, copy, is_copied, close_copy, 1, 0};
    return 1;
}
