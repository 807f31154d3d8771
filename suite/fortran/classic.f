! mpif.h, in fixed form: sentinels, strings, logicals, callbacks,
! attributes and Fortran's datatypes. It is built for both ABIs.
      program classic
      implicit none
      include 'mpif.h'
      integer rank, ranks, e
      character*8 role
      call MPI_INIT(e)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, e)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, ranks, e)
      call get_command_argument(1, role)
      if (role .eq. 'a child') then
         call child
      else
         call messages(rank, ranks)
         call reductions(rank, ranks)
         call strings
         call attributes
         call handlers
         call graphs(rank, ranks)
         if (role .eq. 'spawn') call parent
      end if
      call MPI_FINALIZE(e)
      if (role .ne. 'a child') print '(A,I0,A)', 'rank ', rank,
     &     ' passed'
      end

      subroutine check(holds, what)
      implicit none
      logical holds
      character*(*) what
      if (holds) return
      print *, what, ' does not hold'
      stop 1
      end

      subroutine messages(rank, ranks)
      implicit none
      include 'mpif.h'
      integer rank, ranks, left, right, got(2), e, n, i, whole
      integer requests(3), status(MPI_STATUS_SIZE), indices(3)
      integer statuses(MPI_STATUS_SIZE, 3), lengths(1), types(1)
      integer(MPI_ADDRESS_KIND) places(1)
      volatile got
      left = mod(rank + ranks - 1, ranks)
      right = mod(rank + 1, ranks)
      requests = MPI_REQUEST_NULL
      call MPI_IRECV(got(1), 1, MPI_INTEGER, MPI_ANY_SOURCE,
     &     MPI_ANY_TAG, MPI_COMM_WORLD, requests(3), e)
      call MPI_SEND(rank, 1, MPI_INTEGER, right, 7, MPI_COMM_WORLD, e)
      call MPI_WAITANY(3, requests, i, status, e)
      call MPI_GET_COUNT(status, MPI_INTEGER, n, e)
      call check(i .eq. 3 .and. n .eq. 1 .and. got(1) .eq. left, 'any')
      call check(status(MPI_SOURCE) .eq. left, 'source')
      call check(status(MPI_TAG) .eq. 7, 'tag')
      call MPI_WAITANY(3, requests, i, MPI_STATUS_IGNORE, e)
      call check(i .eq. MPI_UNDEFINED, 'none active')

      call MPI_GET_ADDRESS(got(2), places(1), e)
      lengths(1) = 1
      types(1) = MPI_INTEGER
      call MPI_TYPE_CREATE_STRUCT(1, lengths, places, types, whole, e)
      call MPI_TYPE_COMMIT(whole, e)
      call MPI_IRECV(MPI_BOTTOM, 1, whole, left, 8, MPI_COMM_WORLD,
     &     requests(2), e)
      call MPI_SEND(ranks, 1, MPI_INTEGER, right, 8, MPI_COMM_WORLD, e)
      call MPI_WAITSOME(3, requests, n, indices, statuses, e)
      call check(n .eq. 1 .and. indices(1) .eq. 2, 'some')
      call check(got(2) .eq. ranks, 'bottom')
      call MPI_WAITALL(3, requests, MPI_STATUSES_IGNORE, e)
      call check(all(MPI_STATUS_IGNORE .eq. 0), 'status ignored')
      call check(all(MPI_STATUSES_IGNORE .eq. 0), 'statuses ignored')
      call MPI_TYPE_FREE(whole, e)
      call check(whole .eq. MPI_DATATYPE_NULL, 'freed')

      call MPI_TYPE_HVECTOR(2, 1, 12, MPI_INTEGER, whole, e)
      call MPI_TYPE_EXTENT(whole, n, e)
      call check(n .eq. 16, 'a narrow extent')
      end

      subroutine larger(given, kept, n, datatype)
      implicit none
      include 'mpif.h'
      integer n, datatype, given(n), kept(n)
      call check(datatype .eq. MPI_INTEGER, 'the operand''s type')
      kept = max(given, kept)
      end

      subroutine reductions(rank, ranks)
      implicit none
      include 'mpif.h'
      integer rank, ranks, n, op, e
      logical flag, both
      complex z, total
      external larger
      call MPI_OP_CREATE(larger, .true., op, e)
      call MPI_OP_COMMUTATIVE(op, flag, e)
      call check(flag, 'commutes')
      n = rank
      call MPI_ALLREDUCE(MPI_IN_PLACE, n, 1, MPI_INTEGER, op,
     &     MPI_COMM_WORLD, e)
      call check(n .eq. ranks - 1, 'in place')
      call MPI_SCAN(rank .ne. 1, both, 1, MPI_LOGICAL, MPI_LAND,
     &     MPI_COMM_WORLD, e)
      call check(both .eqv. rank .eq. 0, 'logicals')
      z = (0, 1)
      total = (0, 2)
      call MPI_REDUCE_LOCAL(z, total, 1, MPI_COMPLEX, MPI_PROD, e)
      call check(abs(total + 2) .lt. 1e-6, 'complex numbers')
      end

      subroutine strings
      implicit none
      include 'mpif.h'
      character*(MPI_MAX_OBJECT_NAME) name
      character*6 value
      integer info, n, e
      logical found
      call MPI_COMM_SET_NAME(MPI_COMM_SELF, ' my own   ', e)
      name = repeat('x', len(name))
      call MPI_COMM_GET_NAME(MPI_COMM_SELF, name, n, e)
      call check(name .eq. ' my own' .and. n .eq. 7, 'name')
      call MPI_INFO_CREATE(info, e)
      call MPI_INFO_SET(info, '  key ', ' a long value ', e)
      n = len(value)
      call MPI_INFO_GET_STRING(info, 'key', n, value, found, e)
      call check(found .and. value .eq. 'a long' .and. n .eq. 12, 'cut')
      call MPI_INFO_GET(info, 'other', 6, value, found, e)
      call check(.not. found .and. value .eq. 'a long', 'untouched')
      call MPI_INFO_FREE(info, e)
      end

      subroutine add(comm, key, extra, given, copy, flag, e)
      implicit none
      include 'mpif.h'
      integer comm, key, e
      integer(MPI_ADDRESS_KIND) extra, given, copy
      logical flag
      call check(comm .eq. MPI_COMM_WORLD, 'the original')
      copy = given + extra
      flag = .true.
      e = MPI_SUCCESS
      end

      subroutine note(comm, key, value, extra, e)
      implicit none
      include 'mpif.h'
      integer comm, key, e
      integer(MPI_ADDRESS_KIND) value, extra, deleted
      common /notes/ deleted
      deleted = value
      e = MPI_SUCCESS
      end

      subroutine attributes
      implicit none
      include 'mpif.h'
      integer key, old, copy, narrow, e
      integer(MPI_ADDRESS_KIND) value, extra, deleted
      common /notes/ deleted
      logical found
      external add, note
      call MPI_COMM_GET_ATTR(MPI_COMM_WORLD, MPI_TAG_UB, value, found,
     &     e)
      call check(found .and. value .eq. huge(1), 'the bound on tags')
      extra = 5
      value = 2_8**40
      call MPI_COMM_CREATE_KEYVAL(add, note, key, extra, e)
      call MPI_KEYVAL_CREATE(MPI_DUP_FN, MPI_NULL_DELETE_FN, old, 0, e)
      call MPI_COMM_SET_ATTR(MPI_COMM_WORLD, key, value, e)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, old, -3, e)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, e)
      call MPI_ATTR_GET(copy, old, narrow, found, e)
      call MPI_COMM_GET_ATTR(copy, old, value, found, e)
      call check(narrow .eq. -3 .and. value .eq. -3, 'old attributes')
      call MPI_COMM_FREE(copy, e)
      call check(deleted .eq. 2_8**40 + 5, 'copied and deleted')
      end

      subroutine handler(comm, code)
      implicit none
      include 'mpif.h'
      integer comm, code, class, e
      common /raised/ class
      call check(comm .eq. MPI_COMM_SELF, 'the handler''s object')
      call MPI_ERROR_CLASS(code, class, e)
      end

      subroutine handlers
      implicit none
      include 'mpif.h'
      integer own, class, code, n, e
      common /raised/ class
      character*(MPI_MAX_ERROR_STRING) text
      external handler
      call MPI_COMM_CREATE_ERRHANDLER(handler, own, e)
      call MPI_COMM_SET_ERRHANDLER(MPI_COMM_SELF, own, e)
      call MPI_SEND(own, 1, MPI_INTEGER, 42, 0, MPI_COMM_SELF, code)
      call MPI_ERROR_STRING(code, text, n, e)
      call check(class .eq. MPI_ERR_RANK, 'the class')
      call check(index(text(:n), '42') .gt. 0, 'the message')
      end

      subroutine graphs(rank, ranks)
      implicit none
      include 'mpif.h'
      integer rank, ranks, ring, from(1), to(1), e, got, n, m
      integer ones(1), types(1)
      integer(MPI_ADDRESS_KIND) zeros(1)
      logical weighted
      from(1) = mod(rank + ranks - 1, ranks)
      to(1) = mod(rank + 1, ranks)
      call MPI_DIST_GRAPH_CREATE_ADJACENT(MPI_COMM_WORLD, 1, from,
     &     MPI_UNWEIGHTED, 1, to, MPI_UNWEIGHTED, MPI_INFO_NULL,
     &     .false., ring, e)
      call MPI_DIST_GRAPH_NEIGHBORS_COUNT(ring, n, m, weighted, e)
      call check(.not. weighted, 'unweighted')
      ones = 1
      zeros = 0
      types = MPI_INTEGER
      call MPI_NEIGHBOR_ALLTOALLW(rank, ones, zeros, types, got, ones,
     &     zeros, types, ring, e)
      call check(got .eq. from(1), 'arrays of datatypes')
      end

      subroutine parent
      implicit none
      include 'mpif.h'
      character*999 commands(2)
      character*9 words(2, 2), own(2)
      integer children, counts(2), infos(2), n, e
      call get_command_argument(0, commands(1))
      own(1) = ' a child'
      own(2) = ' '
      call MPI_COMM_SPAWN(commands(1), own, 1, MPI_INFO_NULL, 0,
     &     MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
      call MPI_COMM_DISCONNECT(children, e)
      commands(2) = commands(1)
      words(:, 1) = 'a child'
      words(:, 2) = ' '
      counts = 1
      infos = MPI_INFO_NULL
      call MPI_COMM_SPAWN_MULTIPLE(2, commands, words, counts, infos, 0,
     &     MPI_COMM_WORLD, children, MPI_ERRCODES_IGNORE, e)
      call MPI_COMM_REMOTE_SIZE(children, n, e)
      call check(n .eq. 2, 'two children')
      call MPI_COMM_DISCONNECT(children, e)
      end

      subroutine child
      implicit none
      integer parents, e
      call check(command_argument_count() .eq. 1, 'one argument')
      call MPI_COMM_GET_PARENT(parents, e)
      call MPI_COMM_DISCONNECT(parents, e)
      end
