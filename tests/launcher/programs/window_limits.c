/* window_limits WAY: windows at the kernel's limits.
 *   many         keeps many windows, which must not take a mapping each
 *   share        makes a shared window of all ranks, and one of each half at the same time
 *   in-flight    the same, while rank 0's user has too many descriptors in flight for a moment
 *   mappings     makes one when rank 1 has no mapping left
 *   alloc-mem    calls MPI_Alloc_mem when no mapping is left
 *   descriptors  makes one when rank 1 has no descriptor left */
#include "../../mpi/check.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The library gets this one, which refuses a listener as gVisor does. */
__attribute__((visibility("default"))) int shutdown(int fd, int how)
{
    int listens = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) != 0 || !listens)
        return (int)syscall(SYS_shutdown, fd, how);
    errno = ENOTCONN;
    return -1;
}

static void share(MPI_Comm comm)
{
    int rank, size, *own;
    MPI_Win win;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Win_allocate_shared(sizeof *own, 1, MPI_INFO_NULL, comm, &own, &win);
    *own = rank;
    MPI_Win_fence(0, win);
    for (int other = 0; other < size; other++)
        CHECK_EQUAL(own[other - rank], other);
    MPI_Win_free(&win);
}

static int count_mappings(void)
{
    char line[4096];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps, "cannot list the mappings");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "tutti-window") != NULL;
    (void)fclose(maps);
    return count;
}

static void keep_many(void)
{
    enum { COUNT = 2000 };
    static MPI_Win windows[COUNT];
    int *own, *theirs, next = (world_rank + 1) % world_size;
    for (int i = 0; i < COUNT; i++) {
        (i % 2 ? MPI_Win_allocate : MPI_Win_allocate_shared)(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own,
                                                             &windows[i]);
        *own = i;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    int mappings = count_mappings();
    CHECK(mappings > 0 && mappings < COUNT / 10, "the windows take %d mappings", mappings);
    MPI_Win_free(&windows[COUNT - 1]);
    MPI_Barrier(MPI_COMM_WORLD);
    unsigned char is_resident = 0;
    (void)mincore((void *)((uintptr_t)own & -(uintptr_t)getpagesize()), 1, &is_resident); /* fails if it is unmapped */
    CHECK(!(is_resident & 1), "a freed window keeps its memory");
    for (int i = 0; i < COUNT - 1; i++) {
        MPI_Win_shared_query(windows[i], next, &(MPI_Aint){0}, &(int){0}, &theirs);
        CHECK(theirs && *theirs == i, "window %d is not mapped, or has another's number", i);
        MPI_Win_free(&windows[i]);
    }
    CHECK_EQUAL(count_mappings(), 0);
}

static void *close_soon(void *ends)
{
    sleep_microseconds(200000);
    close(((int *)ends)[0]);
    close(((int *)ends)[1]);
    return NULL;
}

static void fill_flight(void)
{
    static int ends[2];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {.space = {0}}; /* descriptor 0 */
    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    struct msghdr message = {.msg_iov = &(struct iovec){ends, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    while (sendmsg(ends[0], &message, 0) > 0)
        continue;
    pthread_t closer;
    CHECK_EQUAL(pthread_create(&closer, NULL, close_soon, ends), 0);
    pthread_detach(closer);
}

/* Neighbours that differ in protection cannot merge. */
static void use_up_mappings(void)
{
    for (int i = 0; mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED; i++)
        continue;
}

int main(int argc, char **argv)
{
    test_start();
    const char *way = argc > 1 ? argv[1] : "";
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    if (strcmp(way, "many") == 0)
        keep_many();
    if (strcmp(way, "in-flight") == 0 && world_rank == 0)
        fill_flight();
    if (strcmp(way, "mappings") == 0 && world_rank == 1)
        use_up_mappings();
    if (strcmp(way, "alloc-mem") == 0 && world_rank == 1) {
        use_up_mappings();
        MPI_Alloc_mem(1 << 26, MPI_INFO_NULL, &(void *){NULL});
    }
    if (strcmp(way, "descriptors") == 0 && world_rank == 1)
        CHECK_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}), 0);
    share(MPI_COMM_WORLD);
    share(half);
    MPI_Comm_free(&half);
    return test_finish();
}
