/* What four ranks see after the last and then the third has died, and after a revoke, one call at a time. */
#include "survival/programs/survival.h"

#include <string.h>
#include <sys/stat.h>

enum { LONG = 100000, GO = 99 };

static int data[LONG], more[LONG];

static void signal_rank(int rank)
{
    CHECK_ERROR(MPI_Send(NULL, 0, MPI_INT, rank, GO, MPI_COMM_WORLD), MPI_SUCCESS);
}

static void await_rank(int rank)
{
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, rank, GO, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

/* It frees the group. */
static void check_members(MPI_Group group, int count)
{
    MPI_Group world;
    int size, members[2];
    MPI_Group_size(group, &size);
    CHECK_EQUAL(size, count);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, count, (int[]){0, 1}, world, members);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(members[i], 3 - i);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
}

static void check_failed(MPI_Comm comm, int failed, int acknowledged)
{
    MPI_Group group;
    int count;
    MPIX_Comm_get_failed(comm, &group);
    check_members(group, failed);
    MPIX_Comm_failure_get_acked(comm, &group);
    check_members(group, acknowledged);
    MPIX_Comm_ack_failed(comm, 0, &count);
    CHECK_EQUAL(count, acknowledged);
}

/* The first request is one that nothing matches yet. */
static void check_stalled(MPI_Request requests[2])
{
    MPI_Status statuses[2];
    int flag = 1, index = -1, count, indices[2];
    CHECK_ERROR(MPI_Wait(&requests[1], statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(MPI_Test(&requests[1], &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQUAL(flag, 0);
    CHECK_ERROR(MPI_Request_get_status(requests[1], &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(MPI_Waitany(2, requests, &index, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQUAL(index, 1);
    for (int i = 0; i < 2; i++) {
        CHECK_ERROR(MPI_Testany(2, requests, &index, &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
        CHECK(index == 1 && !flag, "index %d, flag %d", index, flag);
        CHECK_ERROR((i ? MPI_Waitsome : MPI_Testsome)(2, requests, &count, indices, statuses), MPI_ERR_IN_STATUS);
        CHECK(count == 1 && indices[0] == 1, "count %d", count);
        CHECK_ERROR(statuses[0].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
        CHECK_ERROR(i ? MPI_Waitall(2, requests, statuses) : MPI_Testall(2, requests, &flag, statuses),
                    MPI_ERR_IN_STATUS);
        CHECK_EQUAL(flag, 0);
        CHECK_ERROR(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
        CHECK_ERROR(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    }
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL, "a request is gone");
}

static void see_first_death(MPI_Comm comm)
{
    MPI_Request requests[2], send;
    MPI_Message message;
    int values[2] = {0}, flag = 1, length;
    char text[MPI_MAX_ERROR_STRING], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Mprobe(3, 3, comm, &message, MPI_STATUS_IGNORE);
    MPI_Issend(data, 1, MPI_INT, 3, 0, comm, &send);
    MPI_Irecv(&values[0], 1, MPI_INT, 1, 0, comm, &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[1]);
    MPI_Recv(host, sizeof host, MPI_CHAR, 3, 5, comm, MPI_STATUS_IGNORE);
    signal_rank(3);
    check_stalled(requests);
    check_failed(comm, 1, 0);
    MPI_Error_string(MPI_Wait(&send, MPI_STATUS_IGNORE), text, &length);
    CHECK(strstr(text, "rank 3") && strstr(text, host) && strstr(text, "signal 9"), "%s", text);
    CHECK_ERROR(MPI_Mrecv(data, LONG, MPI_INT, &message, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);

    /* Of what it has sent, only that which needs no help is still there. */
    CHECK_ERROR(MPI_Recv(data, LONG, MPI_INT, 3, 2, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Recv(data, LONG, MPI_INT, 3, 2, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(data[0], 42);
    CHECK_ERROR(MPI_Recv(data, LONG, MPI_INT, 3, 2, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, 3, 0, comm), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Bsend(data, 1, MPI_INT, 3, 0, comm), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Ibsend(data, 1, MPI_INT, 3, 0, comm, &send), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&send, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPI_Bsend_init(data, 1, MPI_INT, 3, 0, comm, &send);
    CHECK_ERROR(MPI_Start(&send), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&send, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    MPI_Request_free(&send);
    CHECK_ERROR(MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 4, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Probe(MPI_ANY_SOURCE, 4, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Iprobe(MPI_ANY_SOURCE, 4, comm, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);

    MPIX_Comm_failure_ack(comm);
    check_failed(comm, 1, 1);
    check_failed(MPI_COMM_WORLD, 1, 0);
    CHECK_ERROR(MPI_Iprobe(MPI_ANY_SOURCE, 4, comm, &flag, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    signal_rank(1);
    CHECK_ERROR(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    CHECK(values[0] == 10 && values[1] == 11, "%d and %d", values[0], values[1]);
}

static void see_second_death(MPI_Comm comm)
{
    MPI_Request requests[2], fixed[2];
    MPI_Status statuses[2];
    int count, is_cancelled;
    MPI_Irecv(more, 1, MPI_INT, 1, 7, comm, &fixed[0]);
    MPI_Irecv(data, 1, MPI_INT, 2, 7, comm, &fixed[1]);
    signal_rank(2);
    CHECK_ERROR(MPI_Waitall(2, fixed, statuses), MPI_ERR_IN_STATUS);
    CHECK_ERROR(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
    CHECK_ERROR(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED);
    requests[0] = fixed[0];
    MPI_Recv_init(data, 1, MPI_INT, MPI_ANY_SOURCE, 7, comm, &requests[1]);
    MPI_Start(&requests[1]);
    MPIX_Comm_ack_failed(comm, 1, &count);
    check_failed(comm, 2, 1);
    check_stalled(requests);
    for (int i = 0; i < 2; i++) {
        MPI_Cancel(&requests[i]);
        CHECK_ERROR(MPI_Wait(&requests[i], statuses), MPI_SUCCESS);
        MPI_Test_cancelled(statuses, &is_cancelled);
        CHECK_EQUAL(is_cancelled, 1);
    }
    MPI_Request_free(&requests[1]);
    MPIX_Comm_ack_failed(comm, 9, &count);
    check_failed(comm, 2, 2);
}

static void check_collectives_fail(MPI_Comm comm, int class)
{
    MPI_Comm made;
    MPI_Request request;
    for (int i = 0; i <= 20 * world_rank; i++)
        CHECK_ERROR(MPI_Bcast(data, 1, MPI_INT, world_rank, comm), class);
    CHECK_ERROR(MPI_Ibarrier(comm, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), class);
    CHECK_ERROR(MPI_Comm_dup(comm, &made), class);
    CHECK_ERROR(MPI_Comm_split(comm, 0, 0, &made), class);
}

/* Rank 0 revokes while each has operations in every state. */
static void see_revoke(MPI_Comm comm)
{
    MPI_Request requests[6];
    MPI_Message message;
    int other = !world_rank, flag, unused[2];
    MPI_Isend(data, LONG, MPI_INT, other, 0, comm, &requests[0]);
    MPI_Irecv(&unused[0], 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[1]);
    MPI_Psend_init(data, 2, LONG / 2, MPI_INT, other, 2, comm, MPI_INFO_NULL, &requests[2]);
    MPI_Precv_init(&unused[1], 1, 1, MPI_INT, other, 3, comm, MPI_INFO_NULL, &requests[3]);
    MPI_Startall(2, &requests[2]);
    MPI_Pready_range(0, 1, requests[2]);
    MPI_Ibcast(more, LONG, MPI_INT, other, comm, &requests[4]);
    MPI_Bsend(data, LONG, MPI_INT, other, 4, comm);
    MPI_Bsend(data, LONG, MPI_INT, other, 5, comm);
    MPI_Send(data, 1, MPI_INT, other, 6, comm);
    MPI_Mprobe(other, 5, comm, &message, MPI_STATUS_IGNORE);
    MPI_Probe(other, 6, comm, MPI_STATUS_IGNORE);
    MPI_Send_init(data, 1, MPI_INT, other, 7, comm, &requests[5]);
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK_EQUAL(flag, 0);
    if (world_rank == 0) {
        await_rank(1);
        MPIX_Comm_revoke(comm);
    } else {
        signal_rank(0);
    }
    CHECK_ERROR(MPI_Recv(unused, 1, MPI_INT, other, 8, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK_EQUAL(flag, 1);
    CHECK_ERROR(MPI_Start(&requests[5]), MPI_SUCCESS);
    for (int i = 0; i < LENGTH(requests); i++) {
        CHECK_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    }
    MPI_Buffer_flush();
    CHECK_ERROR(MPI_Mrecv(more, LONG, MPI_INT, &message, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Recv(unused, 1, MPI_INT, other, 6, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Iprobe(other, 6, comm, &flag, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, other, 0, comm), MPIX_ERR_REVOKED);
    check_collectives_fail(comm, MPIX_ERR_REVOKED);
}

/* The receiver is outside MPI until the send has returned. */
static void revoke_past_absent_rank(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Barrier(comm);
    if (world_rank == 0) {
        MPI_Isend(data, LONG, MPI_INT, 1, 0, comm, &request);
        MPIX_Comm_revoke(comm);
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
        CHECK_EQUAL(mkdir("returned", 0700), 0);
    }
    while (world_rank == 1 && rmdir("returned") != 0)
        sleep_microseconds(1000);
}

int main(void)
{
    MPI_Comm comm, pair, copy;
    MPI_Group world, survivors;
    MPI_Request request;
    test_start();
    return_errors();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPIX_Comm_agree(comm, &(int){1});
    if (world_rank == 3) {
        char host[MPI_MAX_PROCESSOR_NAME] = "";
        MPI_Get_processor_name(host, &(int){0});
        MPI_Isend(data, LONG, MPI_INT, 0, 3, comm, &request);
        MPI_Isend(data, LONG, MPI_INT, 0, 2, comm, &request);
        MPI_Send(&(int){42}, 1, MPI_INT, 0, 2, comm);
        MPI_Send(host, sizeof host, MPI_CHAR, 0, 5, comm);
    }
    if (world_rank >= 2) {
        await_rank(0);
        die_now();
    }
    if (world_rank == 0) {
        see_first_death(comm);
        see_second_death(comm);
    } else {
        await_rank(0);
        for (int tag = 0; tag < 2; tag++)
            CHECK_ERROR(MPI_Send(&(int){10 + tag}, 1, MPI_INT, 0, tag, comm), MPI_SUCCESS);
        CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
    }
    check_collectives_fail(comm, MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Comm_dup(MPI_COMM_WORLD, &copy), MPI_SUCCESS); /* No call on the world has failed yet. */
    check_collectives_fail(copy, MPIX_ERR_PROC_FAILED);
    MPI_Comm_free(&copy);
    check_collectives_fail(MPI_COMM_WORLD, MPIX_ERR_PROC_FAILED);

    MPI_Comm_group(comm, &world);
    MPI_Group_incl(world, 2, (int[]){0, 1}, &survivors);
    CHECK_ERROR(MPI_Comm_create_group(comm, survivors, 0, &pair), MPI_SUCCESS);
    CHECK_ERROR(MPI_Barrier(pair), MPI_SUCCESS);
    MPI_Comm_dup(pair, &copy);
    see_revoke(pair);
    revoke_past_absent_rank(copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&pair);
    MPI_Comm_free(&comm);
    MPI_Group_free(&world);
    MPI_Group_free(&survivors);
    int status = test_finish();
    puts("ok");
    return status;
}
