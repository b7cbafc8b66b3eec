/* starter VICTIM N: that rank dies in MPI_Init, as it is about to send on a socket for the N-th time, or else right
 * after. Then all survivors talk to one another, which needs them to have chosen the same transport. */
#include "survival/programs/survival.h"

#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static atomic_long sends_left = -1;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
__attribute__((visibility("default"))) ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    if (sends_left-- == 0)
        die_now();
    return syscall(SYS_sendmsg, socket, message, flags);
}

__attribute__((visibility("default"))) ssize_t send(int socket, const void *bytes, size_t length, int flags)
{
    return sendmsg(socket, &(struct msghdr){.msg_iov = &(struct iovec){(void *)bytes, length}, .msg_iovlen = 1}, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main(int argc, char **argv)
{
    CHECK(argc == 3, "no victim");
    int victim = (int)strtol(argv[1], NULL, 10);
    if (number_from_environment("TUTTI_RANK") == victim)
        sends_left = strtol(argv[2], NULL, 10);
    test_start();
    return_errors();
    if (world_rank == victim) {
        puts("started");
        die_now();
    }
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_INT, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    for (int rank = 0, got = -1; rank < world_size; rank++)
        if (rank != victim) {
            CHECK_ERROR(MPI_Sendrecv(&world_rank, 1, MPI_INT, rank, 0, &got, 1, MPI_INT, rank, 0, MPI_COMM_WORLD,
                                     MPI_STATUS_IGNORE),
                        MPI_SUCCESS);
            CHECK_EQUAL(got, rank);
        }
    printf("%d survives\n", world_rank);
    return test_finish();
}
