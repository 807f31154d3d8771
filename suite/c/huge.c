/* Rank 0 sends rank 1 more bytes than an int can count, as bytes and then as one element with gaps. */
#include "check.h"
#include <sys/mman.h>

/* Only marked pages of the sender's buffer take memory. */
enum { STRIDE = 1 << 20 };

int main(void) {
    const MPI_Count bytes = ((MPI_Count)1 << 31) + 3 * STRIDE + 5;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    unsigned char *buffer = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
    MPI_Status status;
    MPI_Count count, half = ((MPI_Count)1 << 30) + STRIDE;
    MPI_Datatype halves;

    CHECK(buffer != MAP_FAILED);
    start(MPI_THREAD_SINGLE);
    if (rank == 0) {
        for (MPI_Count at = 0; at < bytes; at += STRIDE)
            fill(buffer + at, 5, (int)(at / STRIDE));
        MPI_Send_c(buffer, bytes, MPI_BYTE, 1, 0, WORLD);
    } else if (rank == 1) {
        buffer[bytes] = 0xee;
        MPI_Recv_c(buffer, bytes + 1, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK(count == bytes && count_of(&status, MPI_BYTE) == MPI_UNDEFINED && buffer[bytes] == 0xee);
        for (MPI_Count at = 0; at < bytes; at += STRIDE)
            CHECK(filled(buffer + at, 5, (int)(at / STRIDE)));
    }

    /* The sender's halves go in reverse order, and the receiver's lie a stride apart. */
    MPI_Type_vector_c(2, half, rank == 0 ? -half : half + STRIDE, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    if (rank == 0) {
        MPI_Send(buffer + half, 1, halves, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Recv(buffer, 1, halves, 0, 0, WORLD, &status);
        MPI_Get_elements_c(&status, halves, &count);
        CHECK(count == 2 * half && count_of(&status, halves) == 1 && filled(buffer + half, 5, (int)(half / STRIDE)));
        for (MPI_Count at = 0; at < half; at += STRIDE)
            CHECK(filled(buffer + at, 5, (int)((half + at) / STRIDE)) &&
                  filled(buffer + half + STRIDE + at, 5, (int)(at / STRIDE)));
    }
    MPI_Type_free(&halves);
    return finish();
}
