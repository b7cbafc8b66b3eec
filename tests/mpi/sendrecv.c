/* Every form of Sendrecv shifts messages round a ring and along an open chain.
 * ranks: 1 2 5
 * gpu: 2 */
#include "payload.h"

static void shift(int length, int gap, bool replace, bool nonblocking, bool ring)
{
    int to = ring || world_rank < world_size - 1 ? next_rank() : MPI_PROC_NULL;
    int from = ring || world_rank > 0 ? previous_rank() : MPI_PROC_NULL;
    struct payload sent = payload_fill(payload_room(length, 1, 12, gap), world_rank, length);
    struct payload room = replace ? sent : payload_room(length + 9, 3, 5, gap);
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Status status;
    if (nonblocking && replace)
        MPI_Isendrecv_replace(sent.data, sent.count, sent.type, to, world_rank, from, MPI_ANY_TAG, comm, &request);
    else if (nonblocking)
        MPI_Isendrecv(sent.data, sent.count, sent.type, to, world_rank, room.data, room.count, room.type, from,
                      MPI_ANY_TAG, comm, &request);
    else if (replace)
        MPI_Sendrecv_replace(sent.data, sent.count, sent.type, to, world_rank, from, MPI_ANY_TAG, comm, &status);
    else
        MPI_Sendrecv(sent.data, sent.count, sent.type, to, world_rank, room.data, room.count, room.type, from,
                     MPI_ANY_TAG, comm, &status);
    if (nonblocking)
        MPI_Wait(&request, &status);

    if (!replace)
        payload_consume(sent, world_rank, length);
    if (from == MPI_PROC_NULL) {
        CHECK_STATUS(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        payload_consume(room, world_rank, replace ? length : 0);
    } else {
        CHECK_STATUS(&status, from, from, length);
        payload_consume(room, from, length);
    }
}

int main(void)
{
    test_start();
    for (int i = 0; i < LENGTH(typical_lengths); i++)
        for (int bits = 0; bits < 16; bits++)
            shift(typical_lengths[i], bits & 1 ? 4 : 0, bits & 2, bits & 4, bits & 8);
    return test_finish();
}
