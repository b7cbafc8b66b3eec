/* Two ranks stream to each other at once, with lengths on both sides of the one above which a receiver fetches. New
 * sends keep starting while earlier ones are under way.
 * ranks: 2
 * gpu: 2 */
#include "payload.h"

enum { IN_FLIGHT = 6, LENGTHS = 4, DIRECTIONS = 2 };

static const int lengths[LENGTHS] = {16000, 30000, 70000, 100000};

struct stream {
    uint64_t lengths_state; /* the same at both ends */
    int started;
};

static struct stream streams[DIRECTIONS];
static MPI_Request requests[DIRECTIONS * IN_FLIGHT];
static struct slot {
    struct payload payload;
    int key;
} slots[DIRECTIONS * IN_FLIGHT];

static bool is_sending(int slot)
{
    return slot / IN_FLIGHT == world_rank;
}

static void start_next(int slot)
{
    struct stream *stream = &streams[slot / IN_FLIGHT];
    requests[slot] = MPI_REQUEST_NULL;
    if (stream->started == scaled(1000))
        return;
    int key = stream->started++, length = lengths[random_next(&stream->lengths_state) % LENGTHS];
    slots[slot] = (struct slot){is_sending(slot) ? payload_message(key, length) : payload_plain(length), key};
    if (is_sending(slot))
        MPI_Isend(slots[slot].payload.data, length, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, &requests[slot]);
    else
        MPI_Irecv(slots[slot].payload.data, length, MPI_BYTE, !world_rank, 0, MPI_COMM_WORLD, &requests[slot]);
}

int main(void)
{
    test_start();
    for (int i = 0; i < DIRECTIONS; i++)
        streams[i].lengths_state = random_next(&random_state);
    for (int slot = 0; slot < LENGTH(slots); slot++)
        start_next(slot);
    for (int left = DIRECTIONS * scaled(1000), slot; left > 0; left--) {
        MPI_Waitany(LENGTH(requests), requests, &slot, MPI_STATUS_IGNORE);
        if (is_sending(slot))
            payload_free(slots[slot].payload);
        else
            payload_consume(slots[slot].payload, slots[slot].key, slots[slot].payload.count);
        start_next(slot);
    }
    return test_finish();
}
