/* What observers are told: the memory that calls are said to write is what they do change, wrong arguments yield no
 * buffers, and sites, errors, completed requests and calls from callbacks arrive. It starts its own job. */
#include "base/lock.h"
#include "mpi/check.h"
#include "observe/arguments.h"

#include <setjmp.h>
#include <string.h>

enum { RANKS = 3, ROOM = 64, UNTOUCHED = -1 };

static int in[ROOM], out[ROOM];
static struct {
    bool written[ROOM];
    int read, completed, error, nested, befores, afters;
    uintptr_t last_completed, made, freed;
    site_id site;
} seen;

static void before(struct call *call)
{
    struct call_buffer buffers[MOST_CALL_BUFFERS];
    for (int i = call_buffers(call, buffers); i--;) {
        for (int j = 0; j < buffers[i].blocks; j++) {
            struct call_block block = call_block(&buffers[i], j);
            seen.read += buffers[i].is_read ? (int)block.count : 0;
            for (int k = 0; buffers[i].is_written && k < block.count; k++)
                seen.written[(int *)block.base - out + k] = true;
        }
    }
    seen.befores++;
    seen.nested += call->outer != NULL;
}

static void after(struct call *call)
{
    uintptr_t handle;
    for (int i = 0; (handle = call_next_completed(call, &i)); i++) {
        seen.completed++;
        seen.last_completed = handle;
    }
    const struct object *made = call_object(call, ARG_NEW);
    seen.made = made ? made->handle : 0;
    seen.freed = call_has(call, ARG_FREED) ? call->freed : 0;
    seen.error = call->error;
    seen.site = call_site(call);
    seen.afters++;
}

static void reset(void)
{
    memset(&seen, 0, sizeof seen);
    for (int i = 0; i < ROOM; i++) {
        in[i] = 1;
        out[i] = UNTOUCHED;
    }
}

static void compare(int line, int read)
{
    CHECK(seen.befores == seen.afters && seen.befores, "line %d: %d began, %d ended", line, seen.befores, seen.afters);
    CHECK(seen.read == read, "line %d: it is said to read %d, not %d", line, seen.read, read);
    for (int i = 0; i < ROOM; i++)
        CHECK(seen.written[i] == (out[i] != UNTOUCHED), "line %d: element %d is %d", line, i, out[i]);
}

#define READS(count, call) (reset(), (void)(call), compare(__LINE__, count))

static void check_collectives(MPI_Comm comm)
{
    const int counts[] = {2, 0, 3}, places[] = {9, 20, 1}, twos[] = {2, 2, 2}, bytes[] = {36, 80, 4};
    const MPI_Count wide_counts[] = {2, 0, 3};
    const MPI_Aint wide_places[] = {9, 20, 1};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
    int own = counts[world_rank], root = world_rank == 1;
    READS(root ? 4 : 0, MPI_Bcast(root ? in : out, 4, MPI_INT, 1, comm));
    READS(2, MPI_Gather(in, 2, MPI_INT, out, 2, MPI_INT, 1, comm));
    READS(root ? 6 : 0, MPI_Scatter(in, 2, MPI_INT, out, 2, MPI_INT, 1, comm));
    READS(root ? 6 : 0, MPI_Scatter(in, 2, MPI_INT, root ? MPI_IN_PLACE : out, 2, MPI_INT, 1, comm));
    READS(2, MPI_Allgather(in, 2, MPI_INT, out, 2, MPI_INT, comm));
    READS(6, MPI_Alltoall_c(in, 2, MPI_INT, out, 2, MPI_INT, comm));
    READS(5, MPI_Reduce(in, out, 5, MPI_INT, MPI_SUM, 1, comm));
    READS(5, MPI_Allreduce(MPI_IN_PLACE, out, 5, MPI_INT, MPI_SUM, comm));
    READS(5, MPI_Exscan(in, out, 5, MPI_INT, MPI_SUM, comm));
    READS(6, MPI_Reduce_scatter_block(in, out, 2, MPI_INT, MPI_SUM, comm));
    READS(5, MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, comm));
    READS(own, MPI_Gatherv(in, own, MPI_INT, out, counts, places, MPI_INT, 1, comm));
    READS(root ? 5 : 0, MPI_Scatterv(in, counts, places, MPI_INT, out, own, MPI_INT, 1, comm));
    READS(own, MPI_Allgatherv_c(in, own, MPI_INT, out, wide_counts, wide_places, MPI_INT, comm));
    READS(6, MPI_Alltoallw(in, twos, bytes, types, out, twos, bytes, types, comm));

    MPI_Comm ring;
    MPI_Cart_create(comm, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    const MPI_Aint addresses[] = {40, 8};
    READS(3, MPI_Neighbor_allgather(in, 3, MPI_INT, out, 3, MPI_INT, ring));
    READS(6, MPI_Neighbor_alltoall(in, 3, MPI_INT, out, 3, MPI_INT, ring));
    READS(4, MPI_Neighbor_alltoallw(in, twos, addresses, types, out, twos, addresses, types, ring));
    MPI_Comm_free(&ring);

    MPI_Comm line;
    MPI_Cart_create(comm, 1, (int[]){RANKS}, (int[]){0}, 0, &line);
    READS(root ? 4 : 2, MPI_Neighbor_alltoallv(in, twos, places, MPI_INT, out, twos, places, MPI_INT, line));
    MPI_Comm_free(&line);
}

static void check_messages(MPI_Comm comm)
{
    READS(3, MPI_Sendrecv(in, 3, MPI_INT, world_rank, 0, out, 3, MPI_INT, world_rank, 0, comm, MPI_STATUS_IGNORE));
    READS(0, MPI_Send(in, 3, MPI_INT, MPI_PROC_NULL, 0, comm));
    READS(0, MPI_Recv(out, 3, MPI_INT, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE));

    return_errors();
    READS(0, MPI_Recv(out, -1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE));
    CHECK_EQUAL(seen.error, MPI_ERR_COUNT);
    READS(0, MPI_Send(NULL, 1, MPI_INT, 0, 0, comm));
    READS(0, MPI_Send(in, 1, MPI_DATATYPE_NULL, 0, 0, comm));
    READS(0, MPI_Alltoallv(in, NULL, NULL, MPI_INT, out, NULL, NULL, MPI_INT, comm));
    READS(0, MPI_Gather(in, 1, MPI_INT, out, 1, MPI_INT, 0, MPI_COMM_NULL));
    READS(0, MPI_Waitall(2, NULL, MPI_STATUSES_IGNORE));
    READS(0, MPI_Comm_free(NULL));
}

static void check_requests(MPI_Comm comm)
{
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    int flag;
    MPI_Recv_init(out, 1, MPI_INT, world_rank, 1, comm, &requests[1]);
    MPI_Irecv(out + 1, 1, MPI_INT, world_rank, 2, comm, &requests[2]);
    uintptr_t receive = (uintptr_t)requests[2];
    CHECK_EQUAL(seen.made, receive);
    reset();
    MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(seen.completed, 0);
    MPI_Send(in, 1, MPI_INT, world_rank, 2, comm);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    CHECK(seen.completed == 1 && seen.last_completed == receive, "%d are said to have completed", seen.completed);
    MPI_Start(&requests[1]);
    MPI_Send(in, 1, MPI_INT, world_rank, 1, comm);
    MPI_Waitany(3, requests, &flag, MPI_STATUS_IGNORE);
    CHECK(seen.completed == 2 && seen.last_completed == (uintptr_t)requests[1], "the persistent one is missing");
    MPI_Request_free(&requests[1]);
}

static int free_other(MPI_Comm comm UNUSED, int key UNUSED, void *other, void *state UNUSED)
{
    return MPI_Comm_free(other);
}

static void check_callbacks_and_sites(void)
{
    MPI_Comm comms[2];
    site_id sites[2];
    int key;
    for (volatile int i = 0; i < 2; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
        sites[i] = seen.site;
    }
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_other, &key, NULL);
    CHECK(sites[0] && sites[0] == sites[1] && sites[0] != seen.site, "sites %u %u %u", sites[0], sites[1], seen.site);
    struct call_site site = call_site_named(sites[0]);
    CHECK(!strcmp(site.call, "MPI_Comm_dup") && strstr(site.file, "observed_calls"), "%s in %s", site.call, site.file);
    MPI_Comm_set_attr(comms[0], key, &comms[1]);
    uintptr_t outer = (uintptr_t)comms[0];
    reset();
    MPI_Comm_free(&comms[0]);
    CHECK(seen.nested == 1 && seen.afters == 2 && seen.freed == outer, "%d of %d nested", seen.nested, seen.afters);
    MPI_Comm_free_keyval(&key);
}

static jmp_buf escape;

static void jump_out(MPI_Comm *comm UNUSED, int *error UNUSED, ...)
{
    longjmp(escape, 1);
}

/* As one does that throws an exception. */
static void check_handler_that_never_returns(void)
{
    static MPI_Errhandler handler;
    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    reset();
    if (!setjmp(escape))
        MPI_Send(in, -1, MPI_INT, 0, 0, MPI_COMM_SELF);
    if (!setjmp(escape))
        MPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_OTHER);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(!seen.nested && seen.afters == 3, "%d have ended, and %d were nested", seen.afters, seen.nested);
}

int main(int argc, char **argv)
{
#ifdef WITHOUT_DESCRIPTORS
    return 77;
#endif
    if (argc == 1) /* mpiexec would take it for a program that is linked to another MPI. */
        return execlp("mpiexec", "mpiexec", "-n", "3", "sh", "-c", "exec \"$0\" rank", argv[0], NULL);
    static struct observer observer = {.before = before, .after = after};
    test_start();
    lock_acquire();
    calls_observe(&observer);
    lock_release();
    check_collectives(MPI_COMM_WORLD);
    check_messages(MPI_COMM_WORLD);
    check_requests(MPI_COMM_WORLD);
    check_callbacks_and_sites();
    check_handler_that_never_returns();
    return test_finish();
}
