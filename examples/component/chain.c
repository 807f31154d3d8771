/* A component that broadcasts long messages along a chain of ranks, in segments, so that every link works at once.
 *
 *   cc -shared -fPIC -O2 $(pkg-config --cflags ironrail) chain.c -o chain.so
 *   IRONRAIL_COMPONENT_PATH=$PWD mpiexec -n 4 ./program
 */
#include <ironrail/component.h>
#include <stdlib.h>

static const ironrail_host *host;
static size_t segment, fewest_ranks;

static const ironrail_setting settings[] = {
    {"segment", "65536", "The bytes that move along the chain at once. Shorter messages are left to others."},
    {"ranks", "3", "The fewest ranks of a communicator that it bids for."},
    {NULL, NULL, NULL},
};

/* 0 unless the text is a positive number. */
static size_t number(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    return *end == '\0' && value > 0 ? (size_t)value : 0;
}

static int open_chain(const ironrail_host *services, const char *const *values) {
    host = services;
    segment = number(values[0]);
    fewest_ranks = number(values[1]);
    return segment && fewest_ranks ? IRONRAIL_OK : -1;
}

static int query(const ironrail_members *members) { return members->size >= fewest_ranks ? 60 : 0; }

static int init(ironrail_team *team, void **state) {
    *state = team;
    return IRONRAIL_OK;
}

static int broadcast(void *state, const ironrail_call *call) {
    const ironrail_members *members = host->members(state);
    uint32_t rank = members->rank, size = members->size;
    int from = rank == call->root ? -1 : (int)((rank + size - 1) % size);
    int to = (rank + 1) % size == call->root ? -1 : (int)((rank + 1) % size);
    char *bytes = call->output;
    size_t arrived = 0, passed = 0;

    if (call->bytes < segment)
        return IRONRAIL_DECLINED;
    /* Each step passes on the segment that the last one brought. */
    while (passed < call->bytes) {
        size_t next = call->bytes - arrived < segment ? call->bytes - arrived : segment;
        int code = host->exchange(state, bytes + passed, arrived - passed, arrived > passed ? to : -1, bytes + arrived,
                                  next, next > 0 ? from : -1);
        if (code != IRONRAIL_OK)
            return code;
        passed = arrived;
        arrived += next;
    }
    return IRONRAIL_OK;
}

const ironrail_component_table ironrail_component = {
    .version = IRONRAIL_COMPONENT_VERSION,
    .collectives = 1 << IRONRAIL_BROADCAST,
    .name = "chain",
    .summary = "Broadcasts long messages along a chain.",
    .settings = settings,
    .open = open_chain,
    .query = query,
    .init = init,
    .use = broadcast,
};
