/* Usage: relay_input STATUS. Rank 0 sends its standard input to the last rank, which prints it in hexadecimal, names
 * its host on standard error, and exits with STATUS. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static unsigned char input[1 << 20];

int main(int argc, char **argv) {
    int rank, ranks, len;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int last = ranks - 1;
    if (rank == 0) {
        len = (int)fread(input, 1, sizeof input, stdin);
        MPI_Send(input, len, MPI_BYTE, last, 0, MPI_COMM_WORLD);
    } else if (rank == last) {
        char host[MPI_MAX_PROCESSOR_NAME];
        MPI_Status status;
        MPI_Recv(input, sizeof input, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &len);
        for (int i = 0; i < len; i++) printf("%02x", input[i]);
        printf("\n");
        MPI_Get_processor_name(host, &len);
        fprintf(stderr, "relayed to %s\n", host);
    }
    MPI_Finalize();
    return rank == last ? atoi(argv[1]) : 0;
}
