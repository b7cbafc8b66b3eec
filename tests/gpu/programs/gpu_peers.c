/* Messages in GPU memory with peers that stall, die, revoke, or belong to another job. It needs the stand-in. */
#include "gpu/patterns.h"

#include <mpi-ext.h>
#include <signal.h>

enum { PIECE = 512 << 10, ALLOCATED_PIECE = 128 << 10, SLOW_MICROSECONDS = 50000 };
enum { DATA, WORD };

static MPI_Request begin(bool sends, struct mirror buffer, int peer, MPI_Comm comm)
{
    MPI_Request request;
    if (sends)
        MPI_Isend(buffer.address, (int)buffer.bytes, MPI_BYTE, peer, DATA, comm, &request);
    else
        MPI_Irecv(buffer.address, (int)buffer.bytes, MPI_BYTE, peer, DATA, comm, &request);
    return request;
}

/* Returns once both ways have taken only pieces from outside the pool. */
static void exchange_until_pool_is_empty(int peer)
{
    for (int is_empty = 0; !is_empty;) {
        struct mirror out = make(PIECE, ON_MANAGED, 3), in = make(PIECE, ON_MANAGED, 0);
        long copies = count_of("copies"), pageable = count_of("pageable copies");
        MPI_Sendrecv(out.address, PIECE, MPI_BYTE, peer, DATA, in.address, PIECE, MPI_BYTE, peer, DATA, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        is_empty = count_of("copies") - copies == 2 * PIECE / ALLOCATED_PIECE &&
                   count_of("pageable copies") - pageable == 2 * PIECE / ALLOCATED_PIECE;
        MPI_Sendrecv_replace(&is_empty, 1, MPI_INT, world_rank ? MPI_PROC_NULL : peer, WORD,
                             world_rank ? peer : MPI_PROC_NULL, WORD, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        discard(out);
        verify(in, PIECE, 3);
    }
}

/* Rank 0's sends to ranks that have answered and then left MPI hold all of its pool. */
static void stall(void)
{
    struct mirror buffer = world_rank ? make(6 * PIECE, ON_HOST, 0) : make(6 * PIECE, ON_DEVICE, 5);
    int last = world_size - 1;
    if (world_rank == 0) {
        MPI_Request *requests = test_allocate((size_t)last * sizeof(MPI_Request));
        for (int rank = 1; rank < last; rank++)
            requests[rank] = begin(true, buffer, rank, MPI_COMM_WORLD);
        exchange_until_pool_is_empty(last);
        CHECK(!fclose(fopen("go-on", "w")), "no file");
        MPI_Waitall(last - 1, requests + 1, MPI_STATUSES_IGNORE);
        free(requests);
    } else if (world_rank == last) {
        exchange_until_pool_is_empty(0);
    } else {
        MPI_Probe(0, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Request request = begin(false, buffer, 0, MPI_COMM_WORLD);
        while (access("go-on", F_OK) != 0)
            sleep_microseconds(10000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    verify(buffer, world_rank == last ? 0 : buffer.bytes, 5);
}

/* Returns once this rank's first copy has started. */
static MPI_Request begin_slowly(bool sends, struct mirror buffer, int peer, MPI_Comm comm)
{
    long copies = count_of("copies");
    cuda.standin_delay(SLOW_MICROSECONDS);
    MPI_Request request = begin(sends, buffer, peer, comm);
    for (int is_over; count_of("copies") == copies;)
        MPI_Request_get_status(request, &is_over, MPI_STATUS_IGNORE);
    return request;
}

/* Rank 0 kills each other rank in the middle of a message: one to it, one from it, and one that goes by IPC. */
static void die(void)
{
    int pids[4], own = getpid();
    MPI_Gather(&own, 1, MPI_INT, pids, 1, MPI_INT, 0, MPI_COMM_WORLD);
    struct mirror buffer = make(16 * PIECE, world_rank == 3 ? ON_DEVICE : ON_MANAGED, 0);
    if (world_rank) {
        if (world_rank == 2)
            cuda.standin_delay(SLOW_MICROSECONDS);
        MPI_Request request = begin(world_rank == 2, buffer, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        pause();
    }
    for (int rank = 1; rank < 4; rank++) {
        double start = MPI_Wtime();
        MPI_Request request = begin_slowly(rank != 2, buffer, rank, MPI_COMM_WORLD);
        kill(pids[rank], SIGKILL);
        /* The service thread goes on with the message while this thread gets no CPU. */
        bool may_succeed = rank == 3 || MPI_Wtime() - start > 4e-6 * SLOW_MICROSECONDS;
        int error = class_of_error(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK(error == MPIX_ERR_PROC_FAILED || (!error && may_succeed), "error %d with rank %d", error, rank);
        CHECK_COUNT("copies in flight", 0, 0);
    }
    discard(buffer);
}

/* A message that has been matched runs to its end. */
static void revoke_in_mid_message(bool zero_sends, enum memory_kind kind)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    bool sends = zero_sends == (world_rank == 0);
    struct mirror buffer = make(2 * PIECE, kind, sends ? 5 : 0);
    MPI_Request request = world_rank ? begin(sends, buffer, 0, comm) : begin_slowly(sends, buffer, 1, comm);
    if (world_rank == 0)
        MPIX_Comm_revoke(comm);
    int error = class_of_error(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(!error || (error == MPIX_ERR_REVOKED && sends), "error %d", error);
    CHECK_COUNT("copies in flight", 0, 0);
    verify(buffer, buffer.bytes, 5);
    MPI_Comm_free(&comm);
}

/* The child returns what it gets, and ends while its parent still copies. */
static void spawn(char *program)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    bool is_parent = other == MPI_COMM_NULL;
    if (is_parent)
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                       MPI_ERRCODES_IGNORE);
    struct mirror buffers[] = {make(3 * PIECE + 1, ON_DEVICE, is_parent ? 5 : 0), make(3 * PIECE + 1, ON_DEVICE, 0)};
    MPI_Request request = begin(is_parent, buffers[0], 0, other);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    cuda.standin_delay(is_parent ? SLOW_MICROSECONDS : 0);
    request = begin(!is_parent, buffers[is_parent], 0, other);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    verify(buffers[is_parent], 3 * PIECE + 1, 5);
    discard(buffers[!is_parent]);
}

int main(int argc, char **argv)
{
    test_start();
    return_errors();
    CHECK(argc == 2 && is_standin(), "give a mode, and use the stand-in");
    if (!strcmp(argv[1], "stall")) {
        stall();
    } else if (!strcmp(argv[1], "die")) {
        die();
    } else if (!strcmp(argv[1], "spawn")) {
        spawn(argv[0]);
    } else {
        revoke_in_mid_message(true, ON_DEVICE);
        revoke_in_mid_message(true, ON_MANAGED);
        revoke_in_mid_message(false, ON_MANAGED);
    }
    if (world_rank == 0)
        puts("done");
    return test_finish();
}
