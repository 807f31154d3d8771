/* A component that uses all of the interface, and prints each step of its life. Its setting `fault` makes one go wrong. */
#include <ironrail/component.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION IRONRAIL_COMPONENT_VERSION
#endif

static const ironrail_host *host;
static const char *fault;
static const ironrail_setting settings[] = {{"fault", "none", "What goes wrong."}, {NULL, NULL, NULL}};

typedef struct {
    ironrail_team *all, *pair, *leaders;
} teams;

static int open_probe(const ironrail_host *services, const char *const *values) {
    host = services;
    fault = values[0];
    puts("probe: open");
    return strcmp(fault, "open") == 0 ? 7 : IRONRAIL_OK;
}

static int query(const ironrail_members *members) { return strcmp(fault, "query") == 0 && members->rank == 1 ? 0 : 70; }

static int init(ironrail_team *team, void **state) {
    int rank = (int)host->members(team)->rank;
    teams made = {team, NULL, NULL};
    made.pair = host->split(team, rank / 2, 0);
    made.leaders = host->split(team, rank % 2 ? -1 : 0, 0);
    if ((strcmp(fault, "init") == 0 && rank == 1) || !(*state = malloc(sizeof made)))
        return 8;
    memcpy(*state, &made, sizeof made);
    puts("probe: init");
    return IRONRAIL_OK;
}

/* Within pairs by hand, and among their leaders by a built-in algorithm. */
static int allreduce(const teams *in, const ironrail_call *call) {
    ironrail_call step = *call, share = {.collective = IRONRAIL_BROADCAST, .output = call->output, .bytes = call->bytes};
    char *sum = malloc(call->bytes + 1);
    int code = IRONRAIL_OK;
    if (!in->leaders) {
        code = host->exchange(in->pair, call->input, call->bytes, 0, NULL, 0, -1);
    } else {
        if (host->members(in->pair)->size == 2) {
            code = host->exchange(in->pair, NULL, 0, -1, sum, call->bytes, 1);
            host->combine(call->reduction, call->input, sum, sum, call->bytes / call->element);
            step.input = sum;
        }
        code = code ? code : host->collective(in->leaders, &step);
    }
    free(sum);
    return code ? code : host->collective(in->pair, &share);
}

static int use(void *state, const ironrail_call *call) {
    const teams *in = state;
    host->progress(in->all);
    if (strcmp(fault, "use") == 0)
        return host->exchange(in->all, NULL, 0, 99, NULL, 0, -1);
    return call->collective == IRONRAIL_ALLREDUCE ? allreduce(in, call) : host->collective(in->all, call);
}

static void finalize(void *state) {
    free(state);
    puts("probe: finalize");
}

static void quiesce(void) { puts("probe: quiesce"); }

static void resume(void) { puts("probe: resume"); }

static void close_probe(void) { puts("probe: close"); }

/* Unlike the built-in sum, it saturates. */
static void add_bytes(const void *left, const void *right, void *output, size_t count) {
    for (size_t i = 0; i < count; i++) {
        unsigned sum = ((const uint8_t *)left)[i] + ((const uint8_t *)right)[i];
        ((uint8_t *)output)[i] = sum > 255 ? 255 : (uint8_t)sum;
    }
}

static ironrail_kernel kernel(const char *operation, const char *type) {
    return strcmp(operation, "sum") == 0 && strcmp(type, "u8") == 0 ? add_bytes : NULL;
}

static int reverse(const ironrail_graph *graph, const uint32_t *hosts, uint32_t *nodes) {
    (void)hosts;
    for (uint32_t rank = 0; rank < graph->nodes; rank++)
        nodes[rank] = strcmp(fault, "map") == 0 ? 0 : graph->nodes - 1 - rank;
    return IRONRAIL_OK;
}

const ironrail_component_table ironrail_component = {
    VERSION, 0xff, "probe", "Tests components.", settings, open_probe, query, init, use, finalize, close_probe, kernel, reverse,
    quiesce, resume,
};
