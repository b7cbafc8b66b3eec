/* A queue in shared memory against a plain one, while its counters wrap round. */
#include "base/memory.h"
#include "transport/shm/shm.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { ROUNDS = 200000, LONGEST = 200 };

static struct shm_segment segment;
static struct link sender;
static uint64_t sent, received, draws;

static size_t length_of(uint64_t number)
{
    return sizeof number + mix64(number) % (LONGEST - sizeof number);
}

static void move_to(uint64_t position)
{
    segment.own->ticket = segment.own->freed = segment.position = segment.published = position;
    /* As the lap before would have left them. */
    for (uint64_t back = 1; back <= SHM_SLOTS; back++) {
        uint64_t earlier = position - back * SHM_ONE_SLOT;
        shm_slot_at(segment.own, earlier)->stamp = (uint32_t)shm_mark(earlier);
    }
}

static void open_at(uint64_t position)
{
    free(segment.commons);
    segment = (struct shm_segment){.members = 1, .socket = -1};
    size_t bytes = (size_t)round_up((int64_t)shm_segment_bytes(&segment), CACHE_LINE);
    shm_segment_attach(&segment, memset(aligned_alloc(CACHE_LINE, bytes), 0, bytes), 0);
    segment.commons->spare_cells = (uint64_t)(UINT32_MAX - 5) << 32;
    move_to(position);
    shm_link_open(&sender, &segment, 0);
    sent = received = 0;
}

static bool send_next(struct link *link)
{
    void *room = shm_transport.reserve(link, length_of(sent));
    if (!room)
        return false;
    memcpy(room, &sent, sizeof sent);
    shm_transport.commit(link, &(struct frame_header){0}, length_of(sent++));
    return true;
}

static void receive_next(void)
{
    const struct shm_slot *slot = shm_peek(&segment);
    assert_int_equal(slot != NULL, received < sent);
    if (!slot)
        return;
    assert_int_equal(slot->length, length_of(received));
    assert_memory_equal(shm_payload(&segment, slot), &received, sizeof received);
    received++;
    if (slot->length <= SHM_SLOT_PAYLOAD)
        shm_consume_slot(&segment);
    else
        shm_consume_cell(&segment, slot->cell);
}

static void frames_keep_their_order(void **state)
{
    (void)state;
    const uint64_t wraps[] = {SHM_ONE_SLOT << 16, 0}; /* of a slot's stamp, and of the position */
    for (size_t wrap = 0; wrap < COUNT_OF(wraps); wrap++) {
        open_at(wraps[wrap] - 1000 * SHM_ONE_SLOT - 100 * (uint64_t)SHM_ONE_CELL);
        for (int round = 0; round < ROUNDS; round++) {
            bool is_filling = round / 500 % 2;
            if (mix64(++draws) % 10 >= (is_filling ? 9 : 1))
                receive_next();
            else if (!send_next(&sender))
                assert_true(received < sent);
        }
        assert_true(received > ROUNDS / 8);
    }
}

static void a_long_idle_sender_sees_a_full_queue(void **state)
{
    (void)state;
    struct link busy;
    open_at(0);
    move_to((SHM_ONE_SLOT << 32) - 100 * SHM_ONE_SLOT);
    shm_link_open(&busy, &segment, 0);
    while (send_next(&busy))
        continue;
    assert_false(send_next(&sender));
    free(segment.commons);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(frames_keep_their_order),
                                       cmocka_unit_test(a_long_idle_sender_sees_a_full_queue)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
