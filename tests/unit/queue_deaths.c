/* Two senders are single-stepped into a send, the second by every number of instructions, and are then killed or left
 * stopped. The queue's owner must get past the dead, and must never skip the living. A send with a cell claims
 * as the other does, so it is only sampled unless there is an argument. */
#include "base/memory.h"
#include "transport/shm/shm.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { OWNER, MEMBERS = 3, CROWD = 16, SHORT = 8, LONG = 104, NO_PTRACE = 77 };
enum { LONGEST_SEND = 250 }; /* in instructions; a sanitizer makes it longer, and then only a sample is tried */

static unsigned stride_with_cell = 9;
static uint64_t draws;
static int received[CROWD], skips;

static unsigned draw(unsigned limit)
{
    return (unsigned)(mix64(++draws) % limit);
}

/* The count of cells is about to carry, which skips a slot. */
static void open_segment(int members)
{
    shm_host = (struct shm_segment){.members = members, .socket = -1};
    void *memory = mmap(NULL, (size_t)shm_segment_bytes(&shm_host), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(memory != MAP_FAILED);
    shm_segment_attach(&shm_host, memory, OWNER);
    shm_host.position = shm_host.published = (SHM_ONE_SLOT << 16) - (1 + draw(3)) * (uint64_t)SHM_ONE_CELL;
    shm_host.own->ticket = shm_host.own->freed = shm_host.position;
}

static void send_frame(struct link *link, size_t length)
{
    uint64_t *payload = shm_transport.reserve(link, length);
    payload[0] = payload[length / sizeof *payload - 1] = mix64(length + link->shm.own_member);
    shm_transport.commit(link, &(struct frame_header){{length}}, length);
}

/* It is stopped just before its send, and stops again after it. */
static pid_t start_sender(int member, size_t length)
{
    pid_t child = fork();
    if (child == 0) {
        struct link link;
        shm_host.cached_cell_count = 0;
        shm_segment_attach(&shm_host, shm_host.commons, member);
        shm_link_open(&link, &shm_host, OWNER);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
            _exit(NO_PTRACE);
        pid_t self = getpid();
        kill(self, SIGSTOP);
        send_frame(&link, length);
        kill(self, SIGSTOP);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (!WIFSTOPPED(status))
        exit(NO_PTRACE);
    return child;
}

static void kill_sender(pid_t child)
{
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, NULL, 0), child);
}

/* Returns how many instructions it has run, which are fewer if the send has ended. */
static unsigned step(pid_t child, unsigned count)
{
    for (unsigned done = 0; done < count; done++) {
        int status;
        if (ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) != 0) {
            kill_sender(child);
            exit(NO_PTRACE);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSTOPPED(status));
        if (WSTOPSIG(status) != SIGTRAP)
            return done;
    }
    return count;
}

static void drain(void)
{
    for (;;) {
        const struct shm_slot *slot = shm_peek(&shm_host);
        if (!slot && !(shm_needs_mending(&shm_host) && shm_mend(&shm_host)))
            return;
        skips += !slot;
        if (!slot)
            continue;
        const uint64_t *payload = shm_payload(&shm_host, slot);
        assert_int_equal(slot->header.words[0], slot->length);
        assert_int_equal(payload[0], mix64(slot->length + slot->sender));
        assert_int_equal(payload[slot->length / sizeof *payload - 1], payload[0]);
        received[slot->sender]++;
        if (slot->length <= SHM_SLOT_PAYLOAD)
            shm_consume_slot(&shm_host);
        else
            shm_consume_cell(&shm_host, slot->cell);
    }
}

/* The sender `survivor`, unless that is the owner, goes on only after the queue has been mended. */
static void try_deaths(const unsigned instructions[MEMBERS], const size_t lengths[MEMBERS], int survivor)
{
    pid_t senders[MEMBERS];
    bool has_ended[MEMBERS];
    struct link own;
    open_segment(MEMBERS);
    shm_link_open(&own, &shm_host, OWNER);
    for (int member = 1, sent = 0; member < MEMBERS; member++) {
        senders[member] = start_sender(member, lengths[member]);
        has_ended[member] = step(senders[member], instructions[member]) < instructions[member];
        received[member] = 0;
        if (member + 1 == MEMBERS || draw(2)) {
            send_frame(&own, draw(2) ? LONG : SHORT);
            received[OWNER] = -++sent;
        }
    }
    for (int member = 1; member < MEMBERS; member++)
        if (member != survivor) {
            kill_sender(senders[member]);
            shm_note_death(member);
            drain();
        }
    if (survivor != OWNER) {
        if (!has_ended[survivor])
            assert_true(ptrace(PTRACE_CONT, senders[survivor], NULL, NULL) == 0 &&
                        waitpid(senders[survivor], NULL, 0) > 0);
        has_ended[survivor] = true;
        kill_sender(senders[survivor]);
        drain();
    }
    assert_int_equal(received[OWNER], 0);
    for (int member = 1; member < MEMBERS; member++)
        assert_in_range(received[member], has_ended[member], 1);
    assert_int_equal(shm_host.position, shm_host.own->ticket);
    assert_false(shm_needs_mending(&shm_host) || transports.sockets);
    munmap(shm_host.commons, shm_host.bytes);
}

static unsigned instructions_of_send(size_t length)
{
    open_segment(MEMBERS);
    pid_t child = start_sender(1, length);
    unsigned count = step(child, UINT32_MAX);
    kill_sender(child);
    munmap(shm_host.commons, shm_host.bytes);
    return count;
}

static void the_dead_are_skipped_and_the_stopped_are_not(void **state)
{
    (void)state;
    const size_t lengths[] = {SHORT, LONG};
    const unsigned counts[] = {instructions_of_send(SHORT), instructions_of_send(LONG)};
    print_message("a send takes %u instructions, and %u with a cell\n", counts[0], counts[1]);
    for (int kind = 0; kind < 2; kind++)
        for (unsigned done = 0; done <= counts[kind] + 1;
             done += (kind ? stride_with_cell : 1) + counts[kind] * counts[kind] / (LONGEST_SEND * LONGEST_SEND))
            for (int stops = 0; stops < 2; stops++) {
                unsigned other = draw(2);
                try_deaths((unsigned[]){0, draw(counts[other]), done}, (size_t[]){0, lengths[other], lengths[kind]},
                           stops ? 2 : (int)draw(2));
            }
    assert_true(skips > 0);
}

/* Returns how many frames went in. */
static int fill_with_cells(int member, int most)
{
    struct link link;
    shm_link_open(&link, &shm_host, member);
    int sent = 0;
    for (; sent < most && shm_has_room(shm_mark(link.shm.queue->ticket), link.shm.freed, SHM_ONE_SLOT + SHM_ONE_CELL);
         sent++)
        send_frame(&link, LONG);
    return sent;
}

/* Each dies with a full queue, and with a full cache but for a cell in its hand. A pool that ran dry would hang. */
static void the_dead_leave_enough_cells(void **state)
{
    (void)state;
    open_segment(CROWD);
    for (int member = 1; member < CROWD; member++) {
        struct shm_segment victim = {.members = CROWD, .socket = -1};
        struct link link;
        shm_segment_attach(&victim, shm_host.commons, member);
        fill_with_cells(member, SHM_CELL_CACHE);
        for (const struct shm_slot *slot; (slot = shm_peek(&victim));)
            shm_consume_cell(&victim, slot->cell);
        assert_int_equal(victim.cached_cell_count, SHM_CELL_CACHE);
        assert_int_equal(fill_with_cells(member, SHM_SLOTS), SHM_CELLS_PER_QUEUE);
        shm_link_open(&link, &victim, OWNER);
        assert_non_null(shm_transport.reserve(&link, LONG));
        shm_note_death(member);
    }
    drain();
    for (int lap = 0; lap < SHM_SLOTS; lap++) {
        received[OWNER] = 0;
        assert_int_equal(fill_with_cells(OWNER, SHM_SLOTS), SHM_CELLS_PER_QUEUE);
        drain();
        assert_int_equal(received[OWNER], SHM_CELLS_PER_QUEUE);
    }
    munmap(shm_host.commons, shm_host.bytes);
}

static void a_dead_sleeper_is_counted_out_once(void **state)
{
    (void)state;
    open_segment(MEMBERS);
    struct shm_segment sleeper = shm_host;
    shm_segment_attach(&sleeper, shm_host.commons, 1);
    shm_announce_sleep(&sleeper);
    shm_announce_sleep(&shm_host);
    shm_note_death(1);
    shm_note_death(1);
    shm_note_death(2);
    assert_int_equal(shm_host.commons->sleepers, 1);
}

int main(int argc, char **argv UNUSED)
{
    if (argc > 1)
        stride_with_cell = 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_dead_are_skipped_and_the_stopped_are_not),
                                       cmocka_unit_test(the_dead_leave_enough_cells),
                                       cmocka_unit_test(a_dead_sleeper_is_counted_out_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
