/* Dynamic processes. The program spawns itself, and a child's first argument is its part. */
#include "check.h"
#include "fails.h"
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int sum(int value, MPI_Comm comm) {
    int total = 0;
    MPI_Allreduce(&value, &total, 1, MPI_INT, MPI_SUM, comm);
    return total;
}

/* Long messages, collectives and a window, across two jobs. */
static void work_together(MPI_Comm inter, int is_high) {
    static char out[LARGE], in[LARGE];
    int me, all, remote, *word, seen;
    MPI_Comm both;
    MPI_Win window;
    MPI_Comm_remote_size(inter, &remote);
    EQUAL(sum(1, inter), remote);
    MPI_Intercomm_merge(inter, is_high, &both);
    MPI_Comm_rank(both, &me);
    MPI_Comm_size(both, &all);
    int before = (me + all - 1) % all, after = (me + 1) % all;
    MPI_Sendrecv(fill(out, LARGE, me), LARGE, MPI_CHAR, after, 0, in, LARGE, MPI_CHAR, before, 0, both, MPI_STATUS_IGNORE);
    CHECK(filled(in, LARGE, before));
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, both, &word, &window);
    *word = 100 + me;
    MPI_Barrier(both);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, after, 0, window);
    MPI_Get(&seen, 1, MPI_INT, after, 0, 1, MPI_INT, window);
    MPI_Win_unlock(after, window);
    EQUAL(seen, 100 + after);
    MPI_Win_free(&window);
    MPI_Comm_free(&both);
}

static void child(MPI_Comm parent, int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME] = "", folder[8];
    MPI_Comm again;
    int *application, flag;
    MPI_Comm_get_parent(&again);
    CHECK(again == parent);
    if (strcmp(argv[1], "mortal") == 0)
        _exit(0);
    if (strcmp(argv[1], "caller") == 0) {
        CHECK(argc == 5 && strcmp(argv[3], ":") == 0 && strcmp(argv[4], "$HOME -n") == 0);
        work_together(parent, 1);
        MPI_Comm_disconnect(&parent);
        MPI_Comm_get_parent(&parent);
        CHECK(parent == MPI_COMM_NULL);
        MPI_Lookup_name(argv[2], MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, size - 1, WORLD, &again);
        work_together(again, 1);
        MPI_Comm_disconnect(&again);
    } else {
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &application, &flag);
        CHECK(flag && *application == rank && atoi(argv[1]) == rank);
        CHECK(rank == 0 || strcmp(getcwd(folder, sizeof folder), "/") == 0);
        EQUAL(sum(rank + 5, parent), 0);
    }
    MPI_Finalize();
}

static void spawn_and_meet_again(char *program) {
    char port[MPI_MAX_PORT_NAME] = "", service[64] = "";
    int codes[2] = {-1, -1};
    MPI_Comm children;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        snprintf(service, sizeof service, "../test %d %f", getpid(), MPI_Wtime());
        MPI_Publish_name(service, MPI_INFO_NULL, port);
    }
    MPI_Comm_spawn(rank ? NULL : program, (char *[]){"caller", service, ":", "$HOME -n", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &children, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS);
    work_together(children, 0);
    MPI_Comm_disconnect(&children);
    MPI_Comm_accept(rank ? NULL : port, MPI_INFO_NULL, 0, WORLD, &children);
    work_together(children, 0);
    MPI_Comm_disconnect(&children);
    if (rank == 0) {
        MPI_Unpublish_name(service, MPI_INFO_NULL, port);
        MPI_Close_port(port);
    }
}

/* These stay connected until MPI_Finalize. */
static void spawn_two_programs(char *program) {
    MPI_Info infos[2] = {MPI_INFO_NULL};
    MPI_Comm children;
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "wdir", "/");
    MPI_Comm_spawn_multiple(2, (char *[]){program, program}, (char **[]){(char *[]){"0", NULL}, (char *[]){"1", NULL}}, (int[]){1, 1}, infos, size - 1, WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&infos[1]);
    EQUAL(sum(0, children), 11);
}

/* Ranks 0 and 1, through a socket of the program's, which is still of use afterwards. */
static void join(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int ours = socket(AF_UNIX, SOCK_STREAM, 0);
    MPI_Comm pair;
    char byte;
    if (rank == 0) {
        snprintf(address.sun_path + 1, 64, "ironrail-test-%d-%f", getpid(), MPI_Wtime());
        CHECK(bind(ours, (void *)&address, sizeof address) == 0 && listen(ours, 1) == 0);
        MPI_Send(&address, sizeof address, MPI_BYTE, 1, 0, WORLD);
        ours = accept(ours, NULL, NULL);
    } else {
        MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(connect(ours, (void *)&address, sizeof address) == 0);
    }
    MPI_Comm_join(ours, &pair);
    EQUAL(sum(rank, pair), 1 - rank);
    MPI_Comm_disconnect(&pair);
    CHECK(write(ours, "x", 1) == 1 && read(ours, &byte, 1) == 1 && byte == 'x');
}

/* Two processes that no launcher started. One dies once they have joined. */
static int join_a_mortal(void) {
    int ends[2];
    MPI_Comm pair;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    int is_mortal = fork() == 0;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_join(ends[is_mortal], &pair);
    if (is_mortal)
        _exit(0);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, pair, MPI_STATUS_IGNORE);
    return 0;
}

static void errors(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm comm;
    MPI_Info info;
    int code;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    FAILS(MPI_Comm_spawn("./no such program", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &comm, &code), MPI_ERR_SPAWN, "no such program");
    CHECK(comm == MPI_COMM_NULL && class_of(code) == MPI_ERR_SPAWN);
    FAILS(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &comm, &code), MPI_ERR_SPAWN, "MPI_Init");
    FAILS(MPI_Comm_connect("harbour", MPI_INFO_NULL, 0, WORLD, &comm), MPI_ERR_PORT, "harbour");
    FAILS(MPI_Lookup_name("nobody's", MPI_INFO_NULL, port), MPI_ERR_NAME, "nobody");
    FAILS(MPI_Unpublish_name("nobody's", MPI_INFO_NULL, ""), MPI_ERR_SERVICE, "nobody");
    FAILS(MPI_Comm_join(-1, &comm), MPI_ERR_ARG, "-1");
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", "0.05");
    MPI_Open_port(MPI_INFO_NULL, port);
    FAILS(MPI_Comm_connect(port, info, 0, MPI_COMM_SELF, &comm), MPI_ERR_PORT, "nobody accepted");
    FAILS(MPI_Comm_accept(port, info, 0, MPI_COMM_SELF, &comm), MPI_ERR_PORT, "nobody connected");
    MPI_Close_port(port);
    FAILS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm), MPI_ERR_PORT, "closed");
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    char name[MPI_MAX_PROCESSOR_NAME], other[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm parent;
    if (argc > 1 && strcmp(argv[1], "join") == 0)
        return join_a_mortal();
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return child(parent, argc, argv), 0;
    if (argc > 1) {
        MPI_Comm_spawn(argv[0], (char *[]){"mortal", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &parent, MPI_ERRCODES_IGNORE);
        MPI_Barrier(parent);
        return puts("survived");
    }
    spawn_and_meet_again(argv[0]);
    spawn_two_programs(argv[0]);
    MPI_Get_processor_name(name, &(int){0});
    if (size > 1 && rank < 2) {
        MPI_Sendrecv(name, sizeof name, MPI_CHAR, !rank, 0, other, sizeof other, MPI_CHAR, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (strcmp(name, other) == 0)
            join();
    }
    errors();
    EQUAL(failures, 0);
    return finish();
}
