/* Usage: verified_traffic BYTES. Each rank sends each other rank 32 messages of 1000 bytes and one of BYTES, checks
 * every byte that it receives, and prints "rank R of N on HOST". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALL_MESSAGES = 32, SMALL = 1000 };

static unsigned char byte_of(int from, int to, int tag, int place) {
    return (unsigned char)(((unsigned)(place + 7919 * (from + 16 * to + 256 * tag)) * 2654435761u) >> 24);
}

int main(int argc, char **argv) {
    int rank, ranks, len;
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int large = atoi(argv[1]);
    unsigned char *outgoing = malloc((size_t)large + SMALL), *incoming = calloc((size_t)large + SMALL, 1);

    for (int distance = 1; distance < ranks; distance++) {
        int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
        for (int tag = 0; tag <= SMALL_MESSAGES; tag++) {
            int size = tag < SMALL_MESSAGES ? SMALL : large;
            for (int i = 0; i < size; i++) outgoing[i] = byte_of(rank, to, tag, i);
            MPI_Sendrecv(outgoing, size, MPI_BYTE, to, tag, incoming, size, MPI_BYTE, from, tag, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            for (int i = 0; i < size; i++) {
                if (incoming[i] == byte_of(from, rank, tag, i)) continue;
                fprintf(stderr, "rank %d: byte %d of message %d from rank %d is wrong\n", rank, i, tag, from);
                MPI_Abort(MPI_COMM_WORLD, 1);
            }
        }
    }

    MPI_Get_processor_name(host, &len);
    printf("rank %d of %d on %s\n", rank, ranks, host);
    free(outgoing);
    free(incoming);
    MPI_Finalize();
    return 0;
}
