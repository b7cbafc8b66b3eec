/* Mistakes with buffers, and correct idioms that resemble them, for tests/launcher/buffer_findings.sh on 3 ranks.
 * Each argument names one. A comment that starts with @ marks a line. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define SELF MPI_COMM_SELF
#define IGNORE MPI_STATUS_IGNORE

enum { MANY = 4000, LONG = 1 << 18 };

static int rank, next, previous, data[LONG], other[LONG];
static MPI_Request requests[MANY];

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): the mistakes are meant */

static MPI_Win open_window(void)
{
    MPI_Win window;
    MPI_Win_create(other, sizeof other, sizeof *other, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    return window;
}

static void close_window(MPI_Win window)
{
    MPI_Win_unlock_all(window); /* @unlock */
    MPI_Win_free(&window);
}

static MPI_File open_file(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "buffers", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    return file;
}

static void delivered(void)
{
    MPI_Isend(data, LONG, MPI_INT, next, 0, WORLD, requests); /* @delivered */
    MPI_Recv(other, LONG, MPI_INT, previous, 0, WORLD, IGNORE);
    MPI_Barrier(WORLD);
    data[LONG / 2]++;
    MPI_Wait(requests, IGNORE); /* @delivered-wait */
}

static void buffered(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < 2; i++)
        MPI_Ibsend(data + i, 1, MPI_INT, 0, 0, SELF, requests + i); /* @buffered */
    MPI_Wait(requests, IGNORE);
    data[0]++;
    data[1]++;
    MPI_Waitall(1, requests + 1, MPI_STATUSES_IGNORE); /* @buffered-wait */
    for (int i = 0; i < 2; i++)
        MPI_Recv(other, 1, MPI_INT, 0, 0, SELF, IGNORE);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
}

static void unmapped(void)
{
    for (int protects = 0; protects < 2; protects++) {
        void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Isend(page, 1, MPI_INT, 0, 0, SELF, requests); /* @unmapped */
        MPI_Recv(data, 1, MPI_INT, 0, 0, SELF, IGNORE);
        protects ? mprotect(page, 4096, PROT_NONE) : munmap(page, 4096);
        MPI_Wait(requests, IGNORE);
    }
}

static void partitions(int changed)
{
    MPI_Precv_init(other, 2, 2, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, requests);
    MPI_Psend_init(data, 2, 2, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, requests + 1); /* @partitioned */
    MPI_Startall(2, requests);
    MPI_Pready_list(1, (int[]){1}, requests[1]); /* @ready */
    data[changed]++;
    MPI_Pready(0, requests[1]);
    for (int arrived = 0; !arrived;)
        MPI_Parrived(requests[0], 1, &arrived);
    other[2]++;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
}

static void ready_partition(void)
{
    partitions(2);
}

static void unready_partition(void)
{
    partitions(1);
}

static void split(void)
{
    MPI_File file = open_file();
    MPI_File_write_at_all_begin(file, rank * 4, data, 1, MPI_INT); /* @split */
    data[0]++;
    MPI_File_write_at_all_end(file, data, IGNORE);
    data[0]++;
    MPI_File_close(&file);
}

/* The service thread gets a turn before the wait. A store during one is not seen, so there are several. */
static void result(void)
{
    for (int round = 0; round < 3; round++) {
        MPI_Iallreduce(data, other, 2, MPI_INT, MPI_SUM, WORLD, requests); /* @result */
        MPI_Irecv(data + 2, 1, MPI_INT, previous, 0, WORLD, requests + 1); /* @receive */
        other[1]++;
        data[2]++;
        MPI_Isend(data, 1, MPI_INT, next, 0, WORLD, requests + 2);
        usleep(round ? 0 : 20000);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    }
}

static void origins(void)
{
    MPI_Win window = open_window();
    MPI_Put(data, 1, MPI_INT, next, 0, 1, MPI_INT, window); /* @put */
    MPI_Win_flush(previous, window);
    data[0]++;
    MPI_Get(data + 1, 1, MPI_INT, next, 1, 1, MPI_INT, window);              /* @get */
    MPI_Put(data + 1, 1, MPI_INT, next, 2, 1, MPI_INT, window);              /* @forward */
    MPI_Fetch_and_op(data + 2, data + 2, MPI_INT, next, 3, MPI_SUM, window); /* @fetch */
    close_window(window);
}

static void aliases(void)
{
    int ones[] = {1, 1, 1}, position = 4;
    MPI_Allgather(data + rank, 1, MPI_INT, data, 1, MPI_INT, WORLD);                 /* @allgather */
    MPI_Reduce(data, data + 1, 2, MPI_INT, MPI_SUM, 1, WORLD);                       /* @reduce */
    MPI_Gatherv(data, 1, MPI_INT, other, ones, (int[]){0, 1, 0}, MPI_INT, 0, WORLD); /* @gatherv */
    MPI_Reduce_local(data, data, 1, MPI_INT, MPI_SUM);                               /* @local */
    MPI_Pack(data + 1, 1, MPI_INT, data, 8, &position, WORLD);                       /* @pack */
}

static void no_aliases(void)
{
    int ones[] = {1, 1, 1}, position = 4;
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Alltoallw(data, ones, (int[]){0, 8, 0}, ints, data, ones, (int[]){4, 12, 20}, ints, WORLD);
    MPI_Reduce(rank ? data : MPI_IN_PLACE, data, 2, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Exscan(data, rank ? other : data, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(data + 1, data, ones, MPI_INT, MPI_SUM, WORLD);
    MPI_Sendrecv(data, 1, MPI_INT, MPI_PROC_NULL, 0, data, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Allreduce(data, data, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Pack(data, 1, MPI_INT, data, 8, &position, WORLD);
}

static void boundaries(void)
{
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &line);
    MPI_Ineighbor_alltoall(data, 1, MPI_INT, other, 1, MPI_INT, line, requests);
    if (rank != 1) {
        data[rank / 2]++;
        other[rank / 2]++;
    }
    MPI_Wait(requests, IGNORE);
    MPI_Comm_free(&line);
}

/* Rank 1 is the root. Only its own block is left to it. */
static void in_place(int changed)
{
    int ones[] = {1, 1, 1}, places[] = {2, 1, 0};
    MPI_Iscatter(data, 1, MPI_INT, rank == 1 ? MPI_IN_PLACE : other, 1, MPI_INT, 1, WORLD, requests); /* @scatter */
    MPI_Igatherv(rank == 1 ? MPI_IN_PLACE : data, 1, MPI_INT, other, ones, places, MPI_INT, 1, WORLD, requests + 1);
    if (rank == 1) {
        MPI_Sendrecv(other + 1, 1, MPI_INT, 0, 0, other + 3, 1, MPI_INT, 0, 0, SELF, IGNORE);
        data[changed]++;
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void own_block(void)
{
    in_place(1);
}

static void other_block(void)
{
    in_place(2);
}

static void persistent(void)
{
    MPI_Allreduce_init(data, other, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests); /* @persistent */
    for (int round = 0; round < 3; round++) {
        data[0]++;
        MPI_Start(requests); /* @start */
        data[1] += round == 2 && rank == 1;
        MPI_Wait(requests, IGNORE);
    }
    MPI_Request_free(requests);
}

static void known_over(void)
{
    MPI_Irecv(data, 1, MPI_INT, 0, 0, SELF, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, SELF, requests);
    MPI_Isend(data, 1, MPI_INT, 0, 0, SELF, requests + 1);
    MPI_Recv(other, 1, MPI_INT, 0, 0, SELF, IGNORE);
    for (int is_over = 0; !is_over;)
        MPI_Request_get_status(requests[1], &is_over, IGNORE);
    data[0]++;
    MPI_Start(requests);
    MPI_Send(other, 1, MPI_INT, 0, 0, SELF);
    for (int is_over = 0; !is_over;)
        MPI_Request_get_status_all(2, requests, &is_over, MPI_STATUSES_IGNORE);
    data[0]++;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(requests);
}

static void flushed(void)
{
    MPI_Win window = open_window();
    MPI_Rput(data, 1, MPI_INT, next, 0, 1, MPI_INT, window, requests);
    MPI_Win_flush_local(next, window);
    data[0]++;
    MPI_Wait(requests, IGNORE);
    for (int i = 0; i < MANY; i++)
        MPI_Fetch_and_op(data, data + 1, MPI_INT, next, 1, MPI_SUM, window);
    MPI_Compare_and_swap(data, data + 2, data + 2, MPI_INT, next, 2, window);
    MPI_Fetch_and_op(data + 3, data + 3, MPI_INT, next, 3, MPI_NO_OP, window);
    close_window(window);
}

/* Peers, the service thread and a file's worker write these buffers while the program is outside MPI. */
static void background(void)
{
    int *shared;
    MPI_File file = open_file();
    MPI_Alloc_mem(sizeof data, MPI_INFO_NULL, &shared);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < LONG; i++)
            data[i]++;
        MPI_File_write_at_all(file, rank * (MPI_Offset)sizeof data, data, LONG, MPI_INT, IGNORE);
        MPI_Irecv(shared, LONG, MPI_INT, previous, 0, WORLD, requests);
        MPI_Isend(data, LONG, MPI_INT, next, 0, WORLD, requests + 1);
        if (round % 2)
            MPI_File_iread_at_all(file, rank * (MPI_Offset)sizeof data, other, LONG, MPI_INT, requests + 2);
        else
            MPI_Iallreduce(data, other, LONG, MPI_INT, MPI_MAX, WORLD, requests + 2);
        for (int is_over = 0; !is_over; usleep(round < 2 ? 100 : 6000))
            MPI_Testall(3, requests, &is_over, MPI_STATUSES_IGNORE);
    }
    MPI_Free_mem(shared);
    MPI_File_close(&file);
}

static void columns(void)
{
    MPI_Datatype column;
    MPI_Type_vector(4, 1, MANY, MPI_INT, &column);
    MPI_Type_commit(&column);
    for (int i = 0; i < MANY && rank == 0; i += 2) {
        MPI_Irecv(data + i, 1, column, 0, i, SELF, requests + i);
        MPI_Isend(data + i + 1, 1, column, 0, i, SELF, requests + i + 1);
    }
    MPI_Type_free(&column);
    MPI_Waitall(rank ? 0 : MANY, requests, MPI_STATUSES_IGNORE);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static const struct {
    const char *name;
    void (*run)(void);
} ways[] = {{"delivered", delivered},
            {"buffered", buffered},
            {"unmapped", unmapped},
            {"ready_partition", ready_partition},
            {"unready_partition", unready_partition},
            {"split", split},
            {"result", result},
            {"origins", origins},
            {"aliases", aliases},
            {"no_aliases", no_aliases},
            {"boundaries", boundaries},
            {"own_block", own_block},
            {"other_block", other_block},
            {"persistent", persistent},
            {"known_over", known_over},
            {"flushed", flushed},
            {"background", background},
            {"columns", columns}};

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    next = (rank + 1) % 3;
    previous = (rank + 2) % 3;
    for (int i = 1; i < argc; i++) {
        size_t way = 0;
        while (strcmp(ways[way].name, argv[i]) != 0)
            if (++way == sizeof ways / sizeof *ways)
                MPI_Abort(WORLD, 2);
        ways[way].run();
        MPI_Barrier(WORLD);
    }
    MPI_Finalize();
    return 0;
}
