/*
 * Components: shared libraries that supply collectives, reduction kernels or rank mappings to Ironrail.
 *
 * A component exports one object, `ironrail_component`, and links with nothing of Ironrail's.
 *
 *   open -> for each communicator: query -> init -> use ... -> finalize -> close
 *
 * Every function may be NULL. Those of different communicators may be called on different threads at once. None may call MPI.
 * Later versions only add fields at the ends of structures, and Ironrail goes on loading the earlier ones.
 */
#ifndef IRONRAIL_COMPONENT_H
#define IRONRAIL_COMPONENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define IRONRAIL_COMPONENT_VERSION 2

/* What functions return. Any other value is a failure. */
#define IRONRAIL_OK 0
#define IRONRAIL_DECLINED 1

enum ironrail_collective {
    IRONRAIL_BARRIER,
    IRONRAIL_BROADCAST,
    IRONRAIL_GATHER,
    IRONRAIL_SCATTER,
    IRONRAIL_ALLGATHER,
    IRONRAIL_ALLTOALL,
    IRONRAIL_REDUCE,
    IRONRAIL_ALLREDUCE
};

/* Some ranks, with a space for messages that only this component uses. */
typedef struct ironrail_team ironrail_team;
/* A reduction's operation and type. It lasts for one call. */
typedef struct ironrail_reduction ironrail_reduction;

typedef struct {
    uint32_t rank, size;
    const uint32_t *job_ranks; /* For each member, its rank in MPI_COMM_WORLD. */
    const uint32_t *hosts;     /* For each member. Those with equal numbers can share memory. */
} ironrail_members;

/* A blocking collective on packed bytes. The input and the output never overlap. What a rank does not use is NULL. */
typedef struct {
    uint32_t collective; /* An ironrail_collective. */
    uint32_t root;
    const void *input; /* A broadcast has only an output, which the root reads. */
    void *output;
    size_t bytes;                        /* Of the message, of the vector, or of each rank's block. */
    const ironrail_reduction *reduction; /* For reductions, with the next two. */
    size_t element;                      /* The bytes in an element. */
    int commutes;                        /* Unless it does, ranks must be combined in order. */
} ironrail_call;

/* What Ironrail does for a component. */
typedef struct {
    uint32_t version;
    const ironrail_members *(*members)(const ironrail_team *team);
    /* Sends and receives at once, and waits for both. A rank of -1 leaves that half out. The lengths must agree. */
    int (*exchange)(ironrail_team *team, const void *send, size_t send_bytes, int to, void *receive,
                    size_t receive_bytes, int from);
    /* Runs a built-in collective. */
    int (*collective)(ironrail_team *team, const ironrail_call *call);
    /* As MPI_Comm_split. It gives NULL for a negative color, or on failure. A part lasts as long as its whole. */
    ironrail_team *(*split)(ironrail_team *team, int color, int key);
    /* output[i] = left[i] op right[i], for so many elements. The output may be `right`, and overlaps in no other way. */
    void (*combine)(const ironrail_reduction *reduction, const void *left, const void *right, void *output, size_t count);
    /* Moves the program's other messages. Call it while waiting on a channel of your own. */
    void (*progress)(ironrail_team *team);
} ironrail_host;

/* The setting `size` of the component `chain` is the variable IRONRAIL_COMPONENT_CHAIN_SIZE. */
typedef struct {
    const char *name, *default_value, *help;
} ironrail_setting;

/* output[i] = left[i] op right[i]. The output may be either operand. Nothing need be aligned. */
typedef void (*ironrail_kernel)(const void *left, const void *right, void *output, size_t count);

/* A topology. Node n has the neighbours edges[index[n - 1]] to edges[index[n] - 1], where index[-1] counts as 0. */
typedef struct {
    uint32_t nodes;
    const uint32_t *index, *edges;
    uint32_t dimensions;  /* If it is a grid, whose last dimension varies fastest. Otherwise 0. */
    const uint32_t *sides;
} ironrail_graph;

typedef struct {
    uint32_t version;     /* IRONRAIL_COMPONENT_VERSION */
    uint32_t collectives; /* The sum of 1 << c for each ironrail_collective c that `use` takes. */
    const char *name;     /* Up to 32 small letters and digits. */
    const char *summary;
    const ironrail_setting *settings; /* Ends with a NULL name. */

    /* Once in each process. `values` are those of the settings, in order. Both last until `close`. */
    int (*open)(const ironrail_host *host, const char *const *values);
    /* Bids from 1 to 100 for a communicator, or declines with 0. The lowest bid of any member counts. It must not communicate. */
    int (*query)(const ironrail_members *members);
    /* On all members together, at the communicator's first blocking collective. If it fails on one, none uses the component. */
    int (*init)(ironrail_team *team, void **state);
    /* Carries out a call, or leaves it to others with IRONRAIL_DECLINED, which all members must then return. */
    int (*use)(void *state, const ironrail_call *call);
    /* After a successful `init`, when this rank frees the communicator or finalizes. It must not communicate. */
    void (*finalize)(void *state);
    void (*close)(void);

    /* A kernel to use in place of Ironrail's, or NULL. It is asked after `open`, as in ("sum", "f64"). */
    ironrail_kernel (*kernel)(const char *operation, const char *type);
    /* For MPI_Cart_create and MPI_Graph_create with reordering: sets nodes[r] to the node that rank r becomes, given hosts[r].
       All ranks call it, and must find the same. */
    int (*map)(const ironrail_graph *graph, const uint32_t *hosts, uint32_t *nodes);

    /* Since version 2. At the end of MPIX_Quiesce, when nothing is on its way, and of MPIX_Resume: to close and reopen a
       channel of the component's own. Neither may communicate through Ironrail. */
    void (*quiesce)(void);
    void (*resume)(void);
} ironrail_component_table;

__attribute__((visibility("default"))) extern const ironrail_component_table ironrail_component;

#ifdef __cplusplus
}
#endif

#endif
