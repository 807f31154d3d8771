/* Writes a square of numbers that count up, each rank taking every few columns. Built against Debian's HDF5 and MPICH. */
#include <hdf5.h>
#include <stdlib.h>

enum { SIDE = 300 };

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hsize_t own[] = {SIDE, SIDE / ranks};
    int *numbers = malloc(sizeof *numbers * own[0] * own[1]);
    for (hsize_t i = 0; i < own[0] * own[1]; i++) numbers[i] = (int)i * ranks + rank;

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t whole = H5Screate_simple(2, (hsize_t[]){SIDE, SIDE}, NULL), part = H5Screate_simple(2, own, NULL);
    hid_t grid = H5Dcreate2(file, "grid", H5T_NATIVE_INT, whole, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, (hsize_t[]){0, rank}, (hsize_t[]){1, ranks}, own, NULL);
    if (H5Dwrite(grid, H5T_NATIVE_INT, part, whole, transfer, numbers) < 0 || H5Dclose(grid) < 0 || H5Fclose(file) < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    free(numbers);
    return MPI_Finalize();
}
