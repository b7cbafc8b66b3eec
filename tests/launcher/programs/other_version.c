/* Two ranks exchange a message, but each names wire version 0 in its handshakes, so each looks foreign to the other. */
#include <mpi.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The library calls this in place of the C library's. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved ones
__attribute__((visibility("default"))) ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    static const char prefix[] = "tutti wire ", other[16] = "tutti wire 0";
    char bytes[256];
    struct msghdr changed = *message;
    struct iovec piece = {bytes, message->msg_iovlen == 1 ? message->msg_iov->iov_len : 0};
    if (piece.iov_len >= sizeof other && piece.iov_len <= sizeof bytes &&
        memcmp(message->msg_iov->iov_base, prefix, strlen(prefix)) == 0) {
        memcpy(bytes, message->msg_iov->iov_base, piece.iov_len);
        memcpy(bytes, other, sizeof other);
        changed.msg_iov = &piece;
    }
    return syscall(SYS_sendmsg, socket, &changed, flags);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
