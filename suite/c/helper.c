/* The helper thread, between two ranks.
 *
 *   helper FILE PATIENCE CHECK...
 *
 * The ranks meet through FILE, so a rank that computes makes no MPI call at all. One that has not seen a transfer end
 * within PATIENCE milliseconds says "stalled".
 */
#include "check.h"
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SENDER, RECEIVER, TAG = 7, LONGEST_EAGER = 65536, NOBODY = 65534 };

/* Each rank has a byte here, which counts its meetings. */
static int meeting_place;
static double patience;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void compute(double deadline, const char *what) {
    if (now() > deadline) {
        fprintf(stderr, "rank %d: stalled: %s\n", rank, what);
        exit(1);
    }
    usleep(200);
}

static void meet(double seconds, const char *what) {
    static unsigned char meetings;
    unsigned char other = meetings++;
    double deadline = now() + seconds;
    EQUAL(pwrite(meeting_place, &meetings, 1, rank), 1);
    while (pread(meeting_place, &other, 1, 1 - rank) >= 0 && other == (unsigned char)(meetings - 1))
        compute(deadline, what);
}

/* A meeting that waits for no transfer. */
static void line_up(void) { meet(200, "the other rank did not come"); }

/* So many blocks of so many bytes, each followed by an equal gap. */
struct message {
    int blocks, bytes, synchronous;
};

static int has_arrived(const char *buffer, struct message message, int seed) {
    for (int i = 0; i < message.blocks; i++)
        if (!filled(buffer + 2 * i * message.bytes, message.bytes, seed + i))
            return 0;
    return 1;
}

static void watch(const void *buffer, struct message message, int seed, const char *what) {
    for (double deadline = now() + patience; !has_arrived(buffer, message, seed);)
        compute(deadline, what);
}

/* A short standard send needs no answer. It completes, but its bytes may wait in the channel for the receiver's call. */
static int needs_answer(struct message message) {
    return message.synchronous || message.blocks * message.bytes > LONGEST_EAGER;
}

struct transfer {
    struct message message;
    int wildcards;
    int first;       /* the rank that posts first */
    int computes[2]; /* by rank */
};

static void post(struct transfer transfer, void *buffer, MPI_Request *request) {
    struct message message = transfer.message;
    MPI_Datatype type;
    MPI_Type_vector(message.blocks, message.bytes, 2 * message.bytes, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    if (rank == SENDER)
        (message.synchronous ? MPI_Issend : MPI_Isend)(buffer, 1, type, RECEIVER, TAG, WORLD, request);
    else if (transfer.wildcards)
        MPI_Irecv(buffer, 1, type, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, request);
    else
        MPI_Irecv(buffer, 1, type, SENDER, TAG, WORLD, request);
    MPI_Type_free(&type);
}

/* A rank that computes stays outside MPI until the data has arrived, and the other's wait, if any, has returned. */
static void run(struct transfer transfer) {
    static int seed;
    struct message message = transfer.message;
    char *buffer = allocate(2 * message.blocks * message.bytes), what[200];
    MPI_Request request;
    MPI_Status status;

    snprintf(what, sizeof what, "%d x %d bytes, synchronous %d, wildcards %d, rank %d first, computing %d and %d",
             message.blocks, message.bytes, message.synchronous, transfer.wildcards, transfer.first,
             transfer.computes[0], transfer.computes[1]);
    seed++;
    for (int i = 0; rank == SENDER && i < message.blocks; i++)
        fill(buffer + 2 * i * message.bytes, message.bytes, seed + i);
    line_up();
    if (rank != transfer.first)
        line_up();
    post(transfer, buffer, &request);
    if (rank == transfer.first)
        line_up();
    line_up();
    if (!transfer.computes[rank])
        MPI_Wait(&request, &status);
    else if (rank == RECEIVER && needs_answer(message))
        watch(buffer, message, seed, what);
    meet(patience, what);
    if (transfer.computes[rank])
        MPI_Wait(&request, &status);
    CHECK(has_arrived(buffer, message, seed));
    CHECK(rank == SENDER || (status.MPI_SOURCE == SENDER && status.MPI_TAG == TAG));
    free(buffer);
}

static void transfers(int sender_computes, int receiver_computes) {
    static const struct message messages[] = {{1, LARGE, 0}, {1, 40000, 0},  {1, 40000, 1},
                                              {1, 200, 1},   {40, 4096, 0}, {20000, 8, 0}};
    for (int i = 0; i < LENGTH(messages); i++)
        for (int first = 0; first < 2; first++)
            for (int wildcards = 0; wildcards < 2; wildcards++)
                run((struct transfer){messages[i], wildcards, first, {sender_computes, receiver_computes}});
}

/* Blocking calls of every size, with pauses outside MPI in which nothing is posted. */
static void traffic_that_needs_no_help(void) {
    static const int sizes[] = SIZES;
    void *out = allocate(LARGE), *in = allocate(LARGE);
    for (int i = 0; i < 3 * LENGTH(sizes); i++) {
        int bytes = sizes[i % LENGTH(sizes)], sum;
        if (rank == 0)
            MPI_Send(fill(out, bytes, i), bytes, MPI_BYTE, 1, 0, WORLD);
        else
            MPI_Recv(out, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(out, bytes, MPI_BYTE, right, 1, in, bytes, MPI_BYTE, left, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(filled(in, bytes, i));
        MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        EQUAL(sum, 2 * i);
        usleep(3000);
    }
}

/* The thread's id. It names itself, so it may take a moment to appear. */
static pid_t find_helper(void) {
    for (double deadline = now() + patience;; compute(deadline, "there is no helper thread")) {
        DIR *tasks = opendir("/proc/self/task");
        pid_t found = 0;
        CHECK(tasks != NULL);
        for (struct dirent *task; (task = readdir(tasks));) {
            char path[300], name[32] = "";
            snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
            int file = open(path, O_RDONLY);
            if (file >= 0 && read(file, name, sizeof name - 1) > 0 && strcmp(name, "ironrail-helper\n") == 0)
                found = atoi(task->d_name);
            close(file);
        }
        closedir(tasks);
        if (found)
            return found;
    }
}

static const struct transfer BOTH_COMPUTE = {{1, LARGE, 0}, 0, RECEIVER, {1, 1}};

/* These were not blocked when MPI started. A thread that took one would end the process, and none would be pending. */
static void signals(void) {
    const int numbers[] = {SIGUSR1, SIGINT, SIGALRM, SIGPROF, SIGRTMIN};
    sigset_t set;
    find_helper();
    sigemptyset(&set);
    for (int i = 0; i < LENGTH(numbers); i++)
        sigaddset(&set, numbers[i]);
    EQUAL(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
    for (int i = 0; i < LENGTH(numbers); i++)
        EQUAL(kill(getpid(), numbers[i]), 0);
    run(BOTH_COMPUTE);
    for (int i = 0; i < LENGTH(numbers); i++)
        CHECK(sigtimedwait(&set, NULL, &(struct timespec){0}) > 0);
}

/* Children come and go, running their exit handlers, while the helper listens and while it works. */
static void forks(void) {
    void *out = fill(allocate(LARGE), LARGE, rank), *in = allocate(LARGE);
    MPI_Request requests[2];
    MPI_Irecv(in, LARGE, MPI_BYTE, left, 0, WORLD, &requests[0]);
    for (int i = 0; i < 4; i++) {
        int status;
        if (i == 1) {
            line_up();
            MPI_Isend(out, LARGE, MPI_BYTE, right, 0, WORLD, &requests[1]);
        }
        pid_t child = fork();
        if (child == 0)
            exit(3);
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 3);
    }
    watch(in, BOTH_COMPUTE.message, left, "a transfer across a fork");
    line_up();
    MPI_Waitall(2, requests, (MPI_Status[2]){0});
    run(BOTH_COMPUTE);
}

/* The limit does not bind root, so root gives up its privileges. */
static void forgo_real_time(void) {
    EQUAL(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}), 0);
    if (getuid() == 0)
        CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

static void policies(int helpers) {
    EQUAL(sched_getscheduler(find_helper()), helpers);
    EQUAL(sched_getscheduler(0), SCHED_OTHER);
}

int main(int argc, char **argv) {
    CHECK(argc > 3);
    meeting_place = open(argv[1], O_RDWR);
    CHECK(meeting_place >= 0 && ftruncate(meeting_place, 2) == 0);
    patience = atof(argv[2]) / 1e3;
    if (strcmp(argv[3], "unprivileged") == 0)
        forgo_real_time();

    start(MPI_THREAD_SINGLE);
    EQUAL(size, 2);
    for (int i = 3; i < argc; i++) {
        const char *name = argv[i];
        if (strcmp(name, "receiver") == 0) transfers(0, 1);
        else if (strcmp(name, "sender") == 0) transfers(1, 0);
        else if (strcmp(name, "both") == 0) transfers(1, 1);
        else if (strcmp(name, "no-help") == 0) traffic_that_needs_no_help();
        else if (strcmp(name, "signals") == 0) signals();
        else if (strcmp(name, "forks") == 0) forks();
        else if (strcmp(name, "ordinary") == 0) policies(SCHED_OTHER);
        else if (strcmp(name, "round-robin") == 0) policies(SCHED_RR);
        else CHECK(strcmp(name, "unprivileged") == 0);
    }
    return finish();
}
