/* Buffered sends need no more room than the standard's formula, reuse it, and leave it before detach returns.
 * ranks: 1 2 3
 * gpu: 2 */
#include "payload.h"

enum { BATCH = 4, LONG_MESSAGE = 1 << 20 };

static struct payload attach(int messages, int length)
{
    int packed;
    MPI_Pack_size(length, MPI_BYTE, MPI_COMM_WORLD, &packed);
    struct payload buffer = payload_room(messages * (packed + MPI_BSEND_OVERHEAD), 1, 1, 0);
    MPI_Buffer_attach(buffer.data, buffer.count);
    return buffer;
}

static void detach(struct payload buffer)
{
    void *address;
    int size;
    MPI_Buffer_detach(&address, &size);
    CHECK(address == buffer.data && size == buffer.count, "detach gave %p and %d", address, size);
    mirror_pull(buffer.mirror);
    memset(buffer.memory + buffer.offset, UNWRITTEN, size);
    mirror_push(buffer.mirror);
    payload_consume(buffer, 0, 0);
}

static int send_buffered(int key, int length, int to)
{
    struct payload payload = payload_fill(payload_room(length, 0, 7, key % 2), key, length);
    int error = MPI_Bsend(payload.data, payload.count, payload.type, to, key, MPI_COMM_WORLD);
    payload_free(payload);
    return error;
}

static void exact_room_is_enough(int length)
{
    struct payload buffer = attach(BATCH, length);
    for (int round = 0; round < 3; round++) {
        for (int key = 0; key < BATCH; key++)
            send_buffered(key, length, next_rank());
        MPI_Barrier(MPI_COMM_WORLD);
        for (int key = BATCH - 1; key >= 0; key--)
            receive_message(key, length, previous_rank(), key);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, previous_rank(), BATCH, NULL, 0, MPI_BYTE, next_rank(), BATCH, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    detach(buffer);
}

static void requests_complete_without_receives(void)
{
    struct payload buffer = attach(3, LONG_MESSAGE), payload = payload_message(0, LONG_MESSAGE);
    MPI_Request request;
    MPI_Ibsend(payload.data, LONG_MESSAGE, MPI_BYTE, next_rank(), 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bsend_init(payload.data, LONG_MESSAGE, MPI_BYTE, next_rank(), 0, MPI_COMM_WORLD, &request);
    for (int key = 1; key < 3; key++) {
        payload_fill(payload, key, LONG_MESSAGE);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    payload_free(payload);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int key = 0; key < 3; key++)
        receive_message(key, LONG_MESSAGE, previous_rank(), 0);
    detach(buffer);
}

static void detach_waits_for_a_late_receiver(void)
{
    if (world_rank == 0) {
        struct payload buffer = attach(1, LONG_MESSAGE);
        send_buffered(0, LONG_MESSAGE, 1);
        detach(buffer);
    } else if (world_rank == 1) {
        sleep_microseconds(50000);
        receive_message(0, LONG_MESSAGE, 0, 0);
    }
}

static void too_little_room_is_an_error(void)
{
    CHECK_ERROR(send_buffered(0, LONG_MESSAGE, next_rank()), MPI_ERR_BUFFER);
    CHECK_ERROR(send_buffered(0, LONG_MESSAGE, MPI_PROC_NULL), MPI_SUCCESS);
    struct payload buffer = attach(1, LONG_MESSAGE);
    char second[MPI_BSEND_OVERHEAD];
    CHECK_ERROR(MPI_Buffer_attach(second, sizeof second), MPI_ERR_BUFFER);
    CHECK_ERROR(send_buffered(0, 2 * LONG_MESSAGE, next_rank()), MPI_ERR_BUFFER);
    CHECK_ERROR(send_buffered(1, LONG_MESSAGE, next_rank()), MPI_SUCCESS);
    CHECK_ERROR(send_buffered(2, LONG_MESSAGE, next_rank()), MPI_ERR_BUFFER);
    MPI_Barrier(MPI_COMM_WORLD);
    receive_message(1, LONG_MESSAGE, previous_rank(), 1);
    detach(buffer);
    CHECK(!message_waits(MPI_ANY_SOURCE, MPI_ANY_TAG), "a refused message arrived");
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    test_start();
    for (int i = 0; i < LENGTH(typical_lengths); i++)
        exact_room_is_enough(typical_lengths[i]);
    requests_complete_without_receives();
    if (world_size > 1)
        detach_waits_for_a_late_receiver();
    MPI_Barrier(MPI_COMM_WORLD);
    return_errors();
    too_little_room_is_an_error();

    /* MPI_Finalize detaches too. */
    struct payload buffer = attach(1, LONG_MESSAGE);
    if (world_rank == 0)
        CHECK_ERROR(send_buffered(0, LONG_MESSAGE, world_size - 1), MPI_SUCCESS);
    if (world_rank == world_size - 1) {
        sleep_microseconds(50000);
        receive_message(0, LONG_MESSAGE, 0, 0);
    }
    int status = test_finish();
    payload_free(buffer);
    return status;
}
