! `use mpi_f08`: array sections with gaps, in every kind of call. Each result is compared with Fortran's own assignment.
program sections
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
  type point
    real(8) :: x
    integer :: id
  end type
  integer, asynchronous :: own(7, 6, 5), got(7, 6, 5)
  integer :: theirs(7, 6, 5), expected(7, 6, 5), rank, ranks, left, right

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  own = data_of(rank)
  theirs = data_of(left)
  call check(MPI_SUBARRAYS_SUPPORTED .and. MPI_COMM_WORLD /= MPI_COMM_SELF, 'constants')
  call every_count
  call components
  call copied_messages
  call collectives
  call windows
  call buffers
  call MPI_Finalize()
  print '(A,I0,A)', 'rank ', rank, ' passed'

contains
  function data_of(rank)
    integer :: rank, data_of(7, 6, 5), i
    data_of = reshape([(1000 * rank + i, i = 1, 210)], [7, 6, 5])
  end function

  subroutine check(holds, what)
    logical :: holds
    character(*) :: what
    if (.not. holds) error stop what
  end subroutine

  subroutine compare(what)
    character(*) :: what
    call check(all(got == expected), what)
    got = 0
    expected = 0
  end subroutine

  ! A message may end anywhere in a section, and a stride may be negative.
  subroutine every_count
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    integer :: flat(24), count, found
    got = 0
    expected = 0
    do count = 0, 24
      call MPI_Irecv(got(2:5, 6:1:-2, 2:5:3), count, MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
      call MPI_Isend(own(7:1:-3, 3:4, 1:4), int(count, MPI_COUNT_KIND), MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
      call MPI_Waitall(2, requests, statuses)
      call MPI_Get_count(statuses(1), MPI_INTEGER, found)
      call check(found == count .and. statuses(1)%MPI_SOURCE == left .and. all(requests == MPI_REQUEST_NULL), 'the status')
      flat = reshape(theirs(7:1:-3, 3:4, 1:4), [24])
      flat(count + 1:) = 0
      expected(2:5, 6:1:-2, 2:5:3) = reshape(flat, [4, 3, 2])
      call compare('a section as a datatype')
    end do
  end subroutine

  subroutine components
    type(point), target :: points(4)
    integer, pointer, asynchronous :: ids(:)
    character(3), asynchronous :: words(4)
    type(MPI_Request) :: requests(2)
    points = point(0.5d0, rank)
    words = ['one', 'two', 'six', 'ten']
    if (rank > 0) words = '   '
    ids => points%id
    call MPI_Ibcast(ids, 4, MPI_INTEGER, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Ibcast(words(1:4:2), 6, MPI_CHARACTER, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call check(all(ids == 0) .and. all(abs(points%x - 0.5d0) < 1d-9), 'components')
    call check(words(3) == 'six' .and. (rank == 0 .or. words(2) == ' '), 'strings')
  end subroutine

  ! This datatype reaches across elements, and the one that it skips is the program's to change meanwhile.
  subroutine copied_messages
    type(MPI_Datatype) :: alternate
    type(MPI_Request) :: request
    logical :: done
    call MPI_Type_vector(3, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    call MPI_Irecv(got(1, 1, :), 1, alternate, left, 0, MPI_COMM_WORLD, request)
    got(1, 1, 2) = -1
    call MPI_Send(own(2, 2, :), 1, alternate, right, 0, MPI_COMM_WORLD)
    done = .false.
    do while (.not. done)
      call MPI_Test(request, done, MPI_STATUS_IGNORE)
    end do
    expected(1, 1, 1:5:2) = theirs(2, 2, 1:5:2)
    expected(1, 1, 2) = -1
    call compare('a copied section')
    call MPI_Type_free(alternate)
  end subroutine

  subroutine add(given, kept, len, datatype)
    type(c_ptr), value :: given, kept
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    call c_f_pointer(given, a, [len])
    call c_f_pointer(kept, b, [len])
    if (datatype == MPI_INTEGER) b = a + b
  end subroutine

  subroutine collectives
    type(MPI_Request) :: request
    type(MPI_Op) :: op
    integer :: total(7, 6, 5), other, round
    total = 0
    do other = 0, ranks - 1
      total = total + data_of(other)
    end do
    call MPI_Iallreduce(own(3, :, 1), got(1, 1:2, 1:3), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    expected(1, 1:2, 1:3) = reshape(total(3, :, 1), [2, 3])
    call compare('a reduction that does not block')

    call MPI_Allgather(own(1, 1:2, 1), 2, MPI_INTEGER, got(4, 1:2, :), 2, MPI_INTEGER, MPI_COMM_WORLD)
    do other = 0, ranks - 1
      expected(4, 1:2, other + 1) = 1000 * other + [1, 8]
    end do
    call compare('a block for each rank')

    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
    call MPI_Allreduce(own(3, :, 1), got(3, :, 1), 7, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, other)
    call check(other /= MPI_SUCCESS, 'a count beyond a copied section')
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL)

    call MPI_Op_create(add, .true., op)
    call MPI_Allreduce_init(MPI_IN_PLACE, got(2, :, 2), 6, MPI_INTEGER, op, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do round = 1, 2
      got(2, :, 2) = round * own(2, :, 2)
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      expected(2, :, 2) = round * total(2, :, 2)
      call compare('a persistent reduction')
    end do
    call MPI_Request_free(request)
    call compare('freeing it')
  end subroutine

  subroutine windows
    type(MPI_Win) :: win
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: code, class, len
    call MPI_Win_create(own, 840_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(got(5, :, 4), 6, MPI_INTEGER, left, 0_MPI_ADDRESS_KIND, 6, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    expected(5, :, 4) = theirs(1:6, 1, 1)
    call compare('a get')

    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPI_Get(got(5, :, 4), 7, MPI_INTEGER, left, 0_MPI_ADDRESS_KIND, 7, MPI_INTEGER, win, code)
    call MPI_Error_class(code, class)
    call MPI_Error_string(code, text, len)
    call check(class == MPI_ERR_BUFFER .and. text == 'MPI_Get: origin_addr is shorter than the count says', text)
    call MPI_Get(got(5, :, 4), 1, MPI_2INTEGER, left, 0_MPI_ADDRESS_KIND, 1, MPI_2INTEGER, win, code)
    call MPI_Error_string(code, text, len)
    call check(index(text, 'give a contiguous array') > 0, text)
    call MPI_Win_free(win)
  end subroutine

  subroutine buffers
    type(c_ptr) :: address
    integer(MPI_ADDRESS_KIND) :: first, second
    integer, target, asynchronous :: room(999)
    integer :: size
    call MPI_Buffer_attach(room, 3996)
    call MPI_Buffer_detach(address, size)
    call check(c_associated(address, c_loc(room)) .and. size == 3996, 'a detached buffer')
    call MPI_Get_address(own(1, :, 1), first)
    call MPI_Get_address(own(3, :, 1), second)
    call check(MPI_Aint_diff(second, first) == 8, 'addresses')
  end subroutine
end program
