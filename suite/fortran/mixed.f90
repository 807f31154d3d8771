! `use mpi`, beside C: keywords, pointers, callbacks, and what the two languages share. mixed.c is the other half.
module callbacks
  use mpi
  implicit none
contains
  subroutine check(holds, what)
    logical :: holds
    character(*) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine query(extra, status, e)
    integer(MPI_ADDRESS_KIND) :: extra
    integer :: status(MPI_STATUS_SIZE), e
    call MPI_Status_set_elements(status, MPI_INTEGER, int(extra), e)
  end subroutine

  subroutine release(extra, e)
    integer(MPI_ADDRESS_KIND) :: extra
    integer :: e
    extra = -1
    e = MPI_SUCCESS
  end subroutine

  subroutine negate(memory, datatype, count, file, position, extra, e)
    integer :: datatype, count, memory(count), file(count), e
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra
    file = int(extra) * memory
    e = MPI_SUCCESS
  end subroutine

  subroutine four(datatype, extent, extra, e)
    integer :: datatype, e
    integer(MPI_ADDRESS_KIND) :: extent, extra
    extent = merge(4, 0, datatype == MPI_INTEGER)
    e = MPI_SUCCESS
  end subroutine
end module

program mixed
  use callbacks
  use, intrinsic :: iso_c_binding
  implicit none
  interface
    integer(c_int) function barriers_seen() bind(c)
      import
    end function
    integer(c_int) function swap_attribute(comm, key, ignored) bind(c)
      import
      integer(c_int), value :: comm, key
      integer(c_int) :: ignored(*)
    end function
  end interface
  integer :: rank, e, n, key, win, request, file, status(MPI_STATUS_SIZE)
  integer(MPI_ADDRESS_KIND) :: value
  integer(MPI_ADDRESS_KIND), volatile :: extra
  type(MPI_Status) :: modern
  type(c_ptr) :: base
  real(8), pointer :: memory(:)
  logical :: found
  character(999) :: path

  call MPI_Init_thread(MPI_THREAD_FUNNELED, n, e)
  call MPI_Comm_rank(rank=rank, comm=MPI_COMM_WORLD, ierror=e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call PMPI_Barrier(MPI_COMM_WORLD, e)
  call check(barriers_seen() == 1, 'a tool in C sees MPI_Barrier alone')

  call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND, e)
  call MPI_Comm_set_attr(MPI_COMM_SELF, key, 77_MPI_ADDRESS_KIND, e)
  call check(swap_attribute(MPI_COMM_SELF, key, MPI_STATUS_IGNORE) == 77, 'C reads an integer through a pointer')
  call MPI_Comm_get_attr(MPI_COMM_SELF, key, value, found, e)
  call check(found .and. value == 4096, 'Fortran reads a pointer as its address')

  call MPI_Win_allocate(80_MPI_ADDRESS_KIND, 8, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, e)
  call c_f_pointer(base, memory, [10])
  call MPI_Sizeof(memory, n, e)
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
  call check(n == 8 .and. value == 80, 'sizes')
  call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
  call check(value == transfer(base, value), 'the base')
  call MPI_Win_free(win, e)

  extra = 3
  call MPI_Grequest_start(query, release, release, extra, request, e)
  call MPI_Grequest_complete(request, e)
  call MPI_Wait(request, status, e)
  status(MPI_TAG) = 9
  call MPI_Status_f2f08(status, modern, e)
  call MPI_Get_count(status, MPI_INTEGER, n, e)
  call check(n == 3 .and. extra == -1 .and. modern%MPI_TAG == 9, 'a generalized request')

  call get_command_argument(1, path)
  write (path, '(A,"/",I0)') trim(path), rank
  call MPI_Register_datarep('negative', MPI_CONVERSION_FN_NULL, negate, four, extra, e)
  call MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR + MPI_MODE_CREATE + MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, file, e)
  call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'negative', MPI_INFO_NULL, e)
  call MPI_File_write_at(file, 0_MPI_OFFSET_KIND, 12, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, n, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  call check(e == MPI_SUCCESS .and. n == -12, 'a representation')
  call MPI_File_close(file, e)

  call MPI_Finalize(e)
  print '(A,I0,A)', 'rank ', rank, ' passed'
end program
