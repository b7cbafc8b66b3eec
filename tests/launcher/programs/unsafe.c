/* Programs that are wrong in ways that only checking mode shows, and one that is right. The argument names which. */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static const char *way;
static int rank, size, next, previous;
static double out[8192], in[8192];

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static MPI_Datatype record(MPI_Datatype first, MPI_Datatype second, MPI_Datatype third)
{
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){0, 8, 16}, (MPI_Datatype[]){first, second, third}, &type);
    MPI_Type_commit(&type);
    return type;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the mistakes are meant */
static void rely_on_buffering(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (is("send"))
        MPI_Send(out, 1, MPI_INT, next, 0, WORLD);
    if (is("isend"))
        MPI_Isend(out, 1, MPI_INT, next, 0, WORLD, &request);
    if (is("persistent")) {
        MPI_Send_init(out, 1, MPI_INT, next, 0, WORLD, &request);
        MPI_Start(&request);
    }
    if (is("sendrecv"))
        MPI_Sendrecv(out, 1, MPI_INT, next, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv(in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void rely_on_early_root(void)
{
    MPI_Request request;
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (is("bcast")) {
        MPI_Bcast(out, 1, MPI_INT, 0, WORLD);
    } else {
        MPI_Ibcast(out, 1, MPI_INT, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
}

static void pass(int count, MPI_Datatype sent, int room, MPI_Datatype received)
{
    if (rank == 0)
        MPI_Send(out, count, sent, 1, 7, WORLD);
    if (rank == 1)
        MPI_Recv(in, room, received, 0, 7, WORLD, MPI_STATUS_IGNORE);
}

static void buffer_floats(bool is_early)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 1 && !is_early)
        MPI_Irecv(in, 4, MPI_INT, 0, 7, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Bsend(out, 4, MPI_FLOAT, 1, 7, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 1 && is_early)
        MPI_Irecv(in, 4, MPI_INT, 0, 7, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 and an idle rank 1 face rank 2. */
static void broadcast_between_groups(int named_root)
{
    MPI_Comm group, both;
    MPI_Comm_split(WORLD, rank / 2, 0, &group);
    MPI_Intercomm_create(group, 0, WORLD, rank < 2 ? 2 : 0, 0, &both);
    int roots[] = {MPI_ROOT, MPI_PROC_NULL, named_root};
    MPI_Bcast(in, rank == 1 ? 3 : 1, rank == 1 ? MPI_FLOAT : MPI_INT, roots[rank], both);
    MPI_Comm_free(&both);
    MPI_Comm_free(&group);
}

static void disagree(void)
{
    bool is_odd = rank == size - 1;
    MPI_Datatype type = is_odd ? MPI_FLOAT : MPI_INT;
    if (is("types"))
        pass(4, MPI_INT, 4, MPI_FLOAT);
    else if (is("records"))
        pass(2, record(MPI_INT, MPI_FLOAT, MPI_DOUBLE), 2, record(MPI_INT, MPI_DOUBLE, MPI_FLOAT));
    else if (is("buffered-early") || is("buffered-late"))
        buffer_floats(is("buffered-early"));
    else if (is("replace"))
        MPI_Sendrecv_replace(in, 1, type, next, 7, previous, 7, WORLD, MPI_STATUS_IGNORE);
    else if (is("roots"))
        MPI_Bcast(in, 1, MPI_INT, is_odd, WORLD);
    else if (is("remote-roots"))
        broadcast_between_groups(1);
    else if (is("ops"))
        MPI_Allreduce(out, in, 1, MPI_INT, is_odd ? MPI_MAX : MPI_SUM, WORLD);
    else if (is("counts"))
        MPI_Bcast(in, 1 + is_odd, MPI_INT, 0, WORLD);
    else if (is("calls"))
        is_odd ? MPI_Barrier(WORLD) : MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    else if (is("reduced-types"))
        MPI_Allreduce(out, in, 1, type, MPI_SUM, WORLD);
    else if (is("gathered-types"))
        MPI_Gather(out, 1, MPI_INT, in, 1, MPI_FLOAT, 0, WORLD);
    else if (is("uneven-types"))
        MPI_Gatherv(out, 1, type, in, (int[]){1, 1, 1}, (int[]){0, 1, 2}, MPI_INT, 0, WORLD);
    else
        MPI_Abort(WORLD, 2);
}

static void leave_undone(int tags)
{
    MPI_Request request;
    for (int message = 0; rank == 0 && message < 3 * tags; message++)
        MPI_Bsend(out, 1, MPI_INT, 1, message % tags, WORLD);
    if (rank == 0 && tags == 1) {
        MPI_Isend(out, 1, MPI_INT, 1, 4, WORLD, &request);
        MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, &request);
        MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 5, WORLD, &request);
    }
}

static void read_past_attached(void)
{
    MPI_Win win;
    MPI_Aint own, theirs;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, out, 8);
    MPI_Get_address(out, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, win);
    MPI_Get(in, 12, MPI_BYTE, next, theirs, rank ? 8 : 12, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void behave(void)
{
    MPI_Datatype mixed = record(MPI_INT, MPI_INT, MPI_DOUBLE), twice;
    MPI_Type_vector(2, 1, 2, mixed, &twice);
    MPI_Type_commit(&twice);
    pass(2, MPI_INT, 1, mixed);
    pass(3, mixed, 2, twice);
    pass(1, twice, 5, mixed);
    MPI_Datatype triple = record(MPI_INT, MPI_INT, MPI_INT);
    pass(3, MPI_2INT, 2, triple);
    MPI_Type_free(&triple);
    pass(0, MPI_INT, 1, MPI_FLOAT);
    pass(2, mixed, 100, MPI_PACKED);
    pass(16, MPI_PACKED, 1, mixed);
    pass(8, MPI_BYTE, 2, MPI_INT);
    MPI_Bsend(out, 8000, MPI_DOUBLE, next, 0, WORLD);
    MPI_Recv(in, 8192, MPI_DOUBLE, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in, 2, mixed, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Bcast(in, rank ? 2 : 1, rank ? mixed : twice, 0, WORLD);
    MPI_Allgather(out, 2, mixed, in, 1, twice, WORLD);
    MPI_Gatherv(out, rank != 1, rank == 1 ? MPI_FLOAT : MPI_INT, in, (int[]){1, 0, 1}, (int[]){0, 1, 2}, MPI_INT, 0,
                WORLD);
    broadcast_between_groups(0);
    MPI_Request never_started;
    MPI_Recv_init(in, 1, MPI_INT, 0, 0, WORLD, &never_started);
    MPI_Request_free(&never_started);
    MPI_Type_free(&twice);
    MPI_Type_free(&mixed);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    way = argc > 1 ? argv[1] : "";
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (is("send") || is("isend") || is("persistent") || is("sendrecv"))
        rely_on_buffering();
    else if (is("bcast") || is("ibcast"))
        rely_on_early_root();
    else if (is("leftovers") || is("many-leftovers"))
        leave_undone(is("leftovers") ? 1 : 100);
    else if (is("over-read"))
        read_past_attached();
    else if (is("right"))
        behave();
    else
        disagree();
    MPI_Finalize();
    return 0;
}
