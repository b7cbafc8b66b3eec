/* A large message is whole however it is split between kernel copy and cells: the receiver reads it by itself until its
 * sender comes to wait.
 * ranks: 2
 * marks: one-host */
#include "payload.h"

enum { LONGEST = 6 << 20 };

int main(void)
{
    test_start();
    for (int round = 0; round < scaled(30); round++) {
        int length = 70000 + random_below(LONGEST), delay = random_below(1 + length / 8000);
        struct payload payload = world_rank ? payload_plain(length) : payload_message(round, length);
        MPI_Request request;
        MPI_Status status;
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank == 0) {
            MPI_Isend(payload.data, length, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            sleep_microseconds(delay);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(payload.data, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
            CHECK_STATUS(&status, 0, 0, length);
        }
        payload_consume(payload, round, length);
    }
    return test_finish();
}
