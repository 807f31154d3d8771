/* Groups and communicators. */
#include "check.h"

static MPI_Group everyone;

static int compare(MPI_Comm a, MPI_Comm b) {
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

/* Checks that a group is the `n` ranks of the world from `first` by `step`, and frees it. */
static void is_progression(MPI_Group group, int first, int step, int n) {
    int members, mine, expected = MPI_UNDEFINED, translated;

    MPI_Group_size(group, &members);
    EQUAL(members, n);
    for (int i = 0; i < n; i++) {
        MPI_Group_translate_ranks(group, 1, &i, everyone, &translated);
        EQUAL(translated, first + i * step);
        if (translated == rank)
            expected = i;
    }
    MPI_Group_rank(group, &mine);
    EQUAL(mine, expected);
    CHECK(n > 0 || group == MPI_GROUP_EMPTY);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
}

/* Checks the same of a communicator, uses it, and frees it. */
static void works(MPI_Comm comm, int first, int step, int n) {
    int mine, members, sum, value, inter;
    MPI_Status status;
    MPI_Group group;

    MPI_Comm_group(comm, &group);
    is_progression(group, first, step, n);
    MPI_Comm_rank(comm, &mine);
    MPI_Comm_size(comm, &members);
    MPI_Comm_test_inter(comm, &inter);
    CHECK(members == n && first + mine * step == rank && !inter);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    EQUAL(sum, n * first + step * n * (n - 1) / 2);
    MPI_Sendrecv(&rank, 1, MPI_INT, (mine + 1) % n, 0, &value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
    EQUAL(status.MPI_SOURCE, (mine + n - 1) % n);
    EQUAL(value, first + status.MPI_SOURCE * step);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void groups(void) {
    int last = size - 1, even[][3] = {{0, last, 2}}, backwards[][3] = {{last, 0, -1}}, result;
    int ranks[] = {MPI_PROC_NULL, 0}, translated[2];
    MPI_Group evens, odds, reversed, group;

    MPI_Group_range_incl(everyone, 1, even, &evens);
    MPI_Group_range_excl(everyone, 1, even, &odds);
    MPI_Group_range_incl(everyone, 1, backwards, &reversed);
    MPI_Group_incl(everyone, 1, &last, &group);
    is_progression(group, last, 1, 1);
    MPI_Group_incl(everyone, 0, NULL, &group);
    is_progression(group, 0, 1, 0);
    MPI_Group_excl(reversed, 1, &last, &group);
    is_progression(group, last, -1, last);
    MPI_Group_intersection(reversed, evens, &group);
    is_progression(group, last / 2 * 2, -2, (size + 1) / 2);
    MPI_Group_difference(everyone, evens, &group);
    is_progression(group, 1, 2, size / 2);
    MPI_Group_union(odds, evens, &group);
    MPI_Group_compare(group, everyone, &result);
    EQUAL(result, size > 1 ? MPI_SIMILAR : MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_compare(evens, odds, &result);
    EQUAL(result, MPI_UNEQUAL);
    MPI_Group_translate_ranks(everyone, 2, ranks, odds, translated);
    CHECK(translated[0] == MPI_PROC_NULL && translated[1] == MPI_UNDEFINED);
    CHECK(MPI_Group_fromint(MPI_Group_toint(evens)) == evens);
    is_progression(evens, 0, 2, (size + 1) / 2);
    is_progression(odds, 1, 2, size / 2);
    is_progression(reversed, last, -1, size);
}

static void duplicates(void) {
    MPI_Comm comms[4];
    MPI_Request requests[2], sends[4];
    MPI_Info info;
    int values[] = {0, 1, 2, 3}, value;

    MPI_Info_create(&info);
    MPI_Info_set(info, "an unknown hint", "is ignored");
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_dup_with_info(WORLD, info, &comms[1]);
    MPI_Comm_set_info(comms[0], info);
    MPI_Info_free(&info);
    MPI_Comm_get_info(comms[0], &info);
    CHECK(info != MPI_INFO_NULL);
    MPI_Info_free(&info);
    /* The other ranks start theirs only once rank 0's have returned. */
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &comms[2], &requests[0]);
    MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &comms[3], &requests[1]);
    if (right != 0)
        MPI_Send(NULL, 0, MPI_INT, right, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    for (int i = 0; i < 4; i++)
        MPI_Isend(&values[i], 1, MPI_INT, right, 1, comms[i], &sends[i]);
    for (int i = 3; i >= 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, comms[i], MPI_STATUS_IGNORE);
        EQUAL(value, i);
    }
    MPI_Waitall(4, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 4; i++) {
        CHECK(compare(comms[i], comms[i]) == MPI_IDENT && compare(comms[i], WORLD) == MPI_CONGRUENT);
        works(comms[i], 0, 1, size);
    }
}

/* The ranks of one host are consecutive. */
static void split_by_host(void) {
    char (*hosts)[MPI_MAX_PROCESSOR_NAME] = allocate((size_t)size * sizeof *hosts);
    int len, first = rank, last = rank;
    MPI_Comm comm;

    MPI_Get_processor_name(hosts[rank], &len);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, hosts, sizeof *hosts, MPI_CHAR, WORLD);
    while (first > 1 && !strcmp(hosts[first - 1], hosts[rank])) first--;
    while (last < size - 1 && !strcmp(hosts[last + 1], hosts[rank])) last++;
    MPI_Comm_split_type(WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    if (rank)
        works(comm, first, 1, last - first + 1);
    else
        CHECK(comm == MPI_COMM_NULL);
    free(hosts);
}

static void splits(void) {
    MPI_Comm comm;

    MPI_Comm_split(WORLD, rank % 2, 0, &comm);
    EQUAL(compare(comm, WORLD), size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    works(comm, rank % 2, 2, (size + 1 - rank % 2) / 2);
    MPI_Comm_split(WORLD, 2147483647, -rank, &comm);
    EQUAL(compare(comm, WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    works(comm, size - 1, -1, size);
    MPI_Comm_split(WORLD, rank ? 0 : MPI_UNDEFINED, 0, &comm);
    if (rank)
        works(comm, 1, 1, size - 1);
    else
        CHECK(comm == MPI_COMM_NULL);
    split_by_host();
}

static void from_groups(void) {
    int parity = rank % 2, range[][3] = {{parity, size - 1, 2}}, n = (size + 1 - parity) / 2;
    MPI_Group group;
    MPI_Comm comm;

    MPI_Group_range_incl(everyone, 1, range, &group);
    MPI_Comm_create(WORLD, group, &comm);
    works(comm, parity, 2, n);
    MPI_Comm_create(WORLD, parity ? MPI_GROUP_EMPTY : group, &comm);
    if (parity) {
        CHECK(comm == MPI_COMM_NULL);
        MPI_Comm_create_group(WORLD, group, 7, &comm);
    }
    MPI_Group_free(&group);
    works(comm, parity, 2, n);
}

static void operations_outlive_their_communicator(void) {
    MPI_Request requests[2];
    MPI_Comm comm;
    int value = -1;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(&value, 1, MPI_INT, left, 0, comm, &requests[0]);
    MPI_Send_init(&rank, 1, MPI_INT, right, 0, comm, &requests[1]);
    MPI_Comm_free(&comm);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[1]);
    EQUAL(value, left);
}

static void is_named(MPI_Comm comm, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK(strcmp(name, expected) == 0 && length == (int)strlen(expected));
}

static void names(void) {
    char too_long[2 * MPI_MAX_OBJECT_NAME] = "";
    MPI_Comm comm;

    is_named(WORLD, "MPI_COMM_WORLD");
    is_named(MPI_COMM_SELF, "MPI_COMM_SELF");
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    is_named(comm, "");
    MPI_Comm_set_name(comm, " halo é");
    is_named(comm, " halo é");
    MPI_Comm_set_name(comm, memset(too_long, 'x', sizeof too_long - 1));
    too_long[MPI_MAX_OBJECT_NAME - 1] = '\0';
    is_named(comm, too_long);
    works(comm, rank, 1, 1);
}

static void many_at_once(void) {
    static MPI_Comm comms[1500];
    for (int i = 0; i < LENGTH(comms); i++)
        MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
    for (int i = 0; i < LENGTH(comms); i++)
        works(comms[i], rank, 1, 1);
}

int main(void) {
    start(MPI_THREAD_SERIALIZED);
    MPI_Comm_group(WORLD, &everyone);
    groups();
    duplicates();
    splits();
    from_groups();
    operations_outlive_their_communicator();
    names();
    if (rank == 0)
        many_at_once();
    MPI_Group_free(&everyone);
    return finish();
}
