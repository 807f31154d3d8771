/* Messages whose two sides have different layouts. Each type is freed as early as the standard allows. */
#include "check.h"

enum { GAP = -1 };

/* `ints` numbers, in blocks of `block` that begin `stride` apart. A negative stride runs from the far end. */
struct strided {
    int ints, block, stride, *memory, *base;
    MPI_Datatype type;
};

static int cells_of(struct strided s) {
    return s.ints / s.block * abs(s.stride);
}

static int *cell(struct strided s, int index) {
    return s.base + index / s.block * s.stride + index % s.block;
}

/* With a seed of 0, the data is all gaps too. */
static struct strided make(int ints, int block, int stride, int seed) {
    struct strided s = {ints, block, stride, NULL, NULL, MPI_DATATYPE_NULL};

    s.memory = memset(allocate(cells_of(s) * sizeof(int)), GAP, cells_of(s) * sizeof(int));
    s.base = stride < 0 ? s.memory + cells_of(s) + stride : s.memory;
    for (int i = 0; seed && i < ints; i++)
        *cell(s, i) = seed * 1000003 + i;
    MPI_Type_vector(ints / block, block, stride, MPI_INT, &s.type);
    MPI_Type_commit(&s.type);
    return s;
}

/* Sees that the first `ints` numbers have the seed and that nothing else was written, and frees everything. */
static void holds(struct strided s, int ints, int seed) {
    for (int i = 0; i < ints; i++) {
        EQUAL(*cell(s, i), seed * 1000003 + i);
        *cell(s, i) = GAP;
    }
    for (int i = 0; i < cells_of(s); i++)
        EQUAL(s.memory[i], GAP);
    if (s.type != MPI_DATATYPE_NULL)
        MPI_Type_free(&s.type);
    free(s.memory);
}

/* Frees a type, and has its memory used for a different one. */
static void forget(MPI_Datatype *type) {
    MPI_Type_free(type);
    MPI_Type_vector(3, 1, 7, MPI_CHAR, type);
    MPI_Type_free(type);
}

enum way { NONBLOCKING, SYNCHRONOUS, BUFFERED, PERSISTENT, DETACHED, PROBED, EXCHANGED, WAYS };

static void ring(enum way way, struct strided out, struct strided in) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    MPI_Message message;
    int elements;

    if (way == SYNCHRONOUS)
        MPI_Issend(out.base, 1, out.type, right, way, WORLD, &requests[0]);
    else if (way == BUFFERED)
        MPI_Bsend(out.base, 1, out.type, right, way, WORLD);
    else if (way == PERSISTENT)
        MPI_Send_init(out.base, 1, out.type, right, way, WORLD, &requests[0]);
    else if (way == EXCHANGED)
        MPI_Isendrecv(out.base, 1, out.type, right, way, in.base, 1, in.type, left, way, WORLD, &requests[1]);
    else
        MPI_Isend(out.base, 1, out.type, right, way, WORLD, &requests[0]);
    forget(&out.type);
    if (way == DETACHED)
        MPI_Request_free(&requests[0]);

    if (way == PERSISTENT) {
        MPI_Recv_init(in.base, 1, in.type, left, way, WORLD, &requests[1]);
    } else if (way == PROBED) {
        MPI_Mprobe(left, way, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(in.base, 1, in.type, &message, &requests[1]);
    } else if (way != EXCHANGED) {
        MPI_Irecv(in.base, 1, in.type, left, way, WORLD, &requests[1]);
    }
    forget(&in.type);

    for (int run = 0; run < (way == PERSISTENT ? 2 : 1); run++) {
        if (way == PERSISTENT) {
            *cell(in, 0) = GAP;
            MPI_Startall(2, requests);
        }
        MPI_Waitall(2, requests, statuses);
    }
    for (int i = 0; i < 2 && way == PERSISTENT; i++)
        MPI_Request_free(&requests[i]);
    MPI_Get_elements(&statuses[1], MPI_INT, &elements);
    EQUAL(elements, out.ints);
    MPI_Barrier(WORLD);
    holds(in, out.ints, left + 1);
    holds(out, out.ints, rank + 1);
}

static void every_way(void) {
    /* The numbers, and the block and stride of each side: short blocks, long ones, and one side without gaps. */
    static const int shapes[][5] = {
        {6, 1, 2, 3, -5},          {1536, 3, -4, 2, 5},       {24576, 1024, 1100, 1536, -2000},
        {24576, 2, 3, 24576, 24576}, {24576, 24576, 24576, 2048, 2049},
    };

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int way = 0; way < WAYS; way++)
        for (int i = 0; i < LENGTH(shapes); i++) {
            const int *s = shapes[i];
            ring(way, make(s[0], s[1], s[2], rank + 1), make(s[0], s[3], s[4], 0));
        }
}

static void short_long_and_replaced(int ints, int block) {
    struct strided out = make(ints, block, block + 1, rank + 1), in = make(3 * ints, 3 * block, 4 * block, 0);
    MPI_Status status;
    int elements, code;

    MPI_Sendrecv(out.base, 1, out.type, right, 0, in.base, 1, in.type, left, 0, WORLD, &status);
    MPI_Get_elements(&status, in.type, &elements);
    CHECK(elements == ints && count_of(&status, in.type) == MPI_UNDEFINED && count_of(&status, out.type) == 1);
    holds(in, ints, left + 1);

    in = make(ints / 2, block, 2 * block, 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    code = MPI_Sendrecv(out.base, 1, out.type, right, 0, in.base, 1, in.type, left, 0, WORLD, &status);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    EQUAL(class_of(code), MPI_ERR_TRUNCATE);
    holds(in, ints / 2, left + 1);

    MPI_Sendrecv_replace(out.base, 1, out.type, right, 0, left, 0, WORLD, &status);
    holds(out, ints, left + 1);
}

/* The parts lie on the stack, on the heap and in static memory. */
static void absolute_addresses(int reals) {
    static char letter;
    double *numbers = fill(allocate(reals * sizeof(double)), reals * sizeof(double), rank);
    int header = rank, bytes = (int)(sizeof header + reals * sizeof(double) + 1), position = 0;
    char *packed = allocate(bytes);
    MPI_Aint addresses[3];
    MPI_Datatype type;

    letter = (char)('a' + rank);
    MPI_Get_address(&header, &addresses[0]);
    MPI_Get_address(numbers, &addresses[1]);
    MPI_Get_address(&letter, &addresses[2]);
    MPI_Type_create_struct(3, (int[]){1, reals, 1}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_CHAR}, &type);
    MPI_Type_commit(&type);

    MPI_Pack(MPI_BOTTOM, 1, type, packed, bytes, &position, WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, right, 0, MPI_BOTTOM, 1, type, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(header == left && filled(numbers, reals * sizeof(double), left) && letter == 'a' + left);
    MPI_Sendrecv(MPI_BOTTOM, 1, type, left, 0, memset(packed, 0, bytes), bytes, MPI_PACKED, right, 0, WORLD,
                 MPI_STATUS_IGNORE);
    position = 0;
    MPI_Unpack(packed, bytes, &position, MPI_BOTTOM, 1, type, WORLD);
    CHECK(header == rank && filled(numbers, reals * sizeof(double), rank) && letter == 'a' + rank);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
    CHECK(header == 0 && filled(numbers, reals * sizeof(double), 0) && letter == 'a');
    MPI_Type_free(&type);
    free(numbers), free(packed);
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    every_way();
    short_long_and_replaced(8, 2);
    short_long_and_replaced(20480, 1024);
    absolute_addresses(3);
    absolute_addresses(20000);
    return finish();
}
