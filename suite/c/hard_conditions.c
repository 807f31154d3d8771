/* Transfers from awkward memory. An argument first restricts the process: "sandbox", or "memlock" and a limit. */
#include "check.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 512 * 1024, NOBODY = 65534 };

static void deny_access_to_other_processes(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {LENGTH(rules), rules};
    char byte = 0;
    struct iovec vector = {&byte, 1};

    EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
    CHECK(process_vm_readv(getpid(), &vector, 1, &vector, 1, 0) == -1 && errno == EPERM);
}

/* The limit does not bind root, so root gives up its privileges. */
static void limit_locked_memory(rlim_t bytes) {
    EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}), 0);
    if (getuid() == 0)
        CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

static void *map(void *address) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    void *memory = mmap(address, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void exchange(const void *out, void *in, int bytes, int seed) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, 0, in, bytes, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(filled(in, bytes, left + seed));
}

static void everyone_sends_before_receiving(void *out, void *in) {
    for (int round = 0; round < 3; round++) {
        MPI_Send(fill(out, 65536, rank + round), 65536, MPI_BYTE, right, 0, WORLD);
        MPI_Recv(in, 65536, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(filled(in, 65536, left + round));
    }
}

/* The same addresses get new pages, in each way that a program or its allocator can do that. */
static void new_pages_at_old_addresses(char *out, char *in) {
    for (int way = 0; way < 5; way++) {
        exchange(fill(out, BYTES, rank + way), in, BYTES, way);
        for (int i = 0; i < 2; i++) {
            char *buffer = i ? out : in;
            switch (way) {
            case 0: CHECK(munmap(buffer, BYTES) == 0 && map(buffer) == buffer); break;
            case 1: map(buffer); break;
            case 2: EQUAL(madvise(buffer + BYTES / 2, BYTES / 4, MADV_DONTNEED), 0); break;
            case 3: CHECK(mremap(map(NULL), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer); break;
            }
        }
    }
}

static void read_only_send_buffers(void *in) {
    static const int sizes[] = SIZES;
    void *anonymous = fill(map(NULL), BYTES, rank), *file;
    int descriptor = memfd_create("read-only", 0);

    EQUAL(write(descriptor, anonymous, BYTES), BYTES);
    file = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE, descriptor, 0);
    CHECK(file != MAP_FAILED && mprotect(anonymous, BYTES, PROT_READ) == 0);
    for (int i = 0; i < LENGTH(sizes); i++) {
        exchange(anonymous, memset(in, 0, sizes[i]), sizes[i], 0);
        exchange(file, memset(in, 0, sizes[i]), sizes[i], 0);
    }
    CHECK(munmap(anonymous, BYTES) == 0 && munmap(file, BYTES) == 0 && close(descriptor) == 0);
}

/* While a child shares the buffers' pages, the parent's writes and transfers must still meet. */
static void children(void *out, void *in) {
    int gate[2], status;
    pid_t child;

    exchange(fill(out, BYTES, rank + 10), in, BYTES, 10);
    EQUAL(pipe(gate), 0);
    child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(gate[1]);
        exit(read(gate[0], &status, 1) == 0 && filled(out, BYTES, rank + 10) && filled(in, BYTES, left + 10) ? 0 : 1);
    }
    exchange(fill(out, BYTES, rank + 11), in, BYTES, 11);
    CHECK(close(gate[0]) == 0 && close(gate[1]) == 0 && waitpid(child, &status, 0) == child && status == 0);
    status = system("exit 3");
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 3);
    exchange(fill(out, BYTES, rank + 12), in, BYTES, 12);
    exchange(fill(out, 8, rank + 13), in, 8, 13);
}

/* The kernel can still write to a buffer that has been used for transfers. */
static void system_calls_on_used_buffers(char *in) {
    int zero = open("/dev/zero", O_RDONLY);
    EQUAL(madvise(in, BYTES, MADV_DONTNEED), 0);
    CHECK(read(zero, in, BYTES) == BYTES && close(zero) == 0);
}

int main(int argc, char **argv) {
    char *out = map(NULL), *in = map(NULL);

    if (argc == 2 && strcmp(argv[1], "sandbox") == 0)
        deny_access_to_other_processes();
    else if (argc == 3 && strcmp(argv[1], "memlock") == 0)
        limit_locked_memory(strtoul(argv[2], NULL, 10));
    else
        EQUAL(argc, 1);
    start(MPI_THREAD_SINGLE);
    new_pages_at_old_addresses(out, in);
    read_only_send_buffers(in);
    children(out, in);
    system_calls_on_used_buffers(in);
    everyone_sends_before_receiving(out, in);
    return finish();
}
