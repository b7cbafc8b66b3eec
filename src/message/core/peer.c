/* The peer table, and control frames. */
#include "message/core/peer.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "job/job.h"
#include "job/peers.h"
#include "message/core/race.h"

struct control_frame {
    struct list link;
    union header header;
    struct request *request;
    size_t length;
    char payload[];
};

void peers_start(void)
{
    main_channel.peer_count = job.size;
    main_channel.peers = allocate_zeroed((size_t)job.size, sizeof(struct peer *));
    main_channel.direct_peers = main_channel.peers;
}

void peers_set_direct(void)
{
    static struct peer **nobody;
    free(nobody);
    nobody = main_channel.next && main_channel.peers
                 ? allocate_zeroed((size_t)main_channel.peer_count, sizeof(struct peer *))
                 : NULL;
    main_channel.direct_peers = nobody ? nobody : main_channel.peers;
}

void peer_close(struct peer *peer)
{
    peer->channel->peers[peer->link.peer] = NULL;
    LIST_FOR_EACH(link, &peer->controls)
        free(CONTAINER_OF(link, struct control_frame, link));
    list_remove(&peer->busy);
    list_remove(&peer->paused);
    list_remove(&peer->disconnecting);
    list_remove(&peer->lost);
    free(peer->loss);
    free(peer);
}

void peers_stop(void)
{
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        for (int number = 0; number < channel->peer_count; number++)
            if (channel->peers[number])
                peer_close(channel->peers[number]);
        free(channel->peers);
        channel->peers = NULL;
        channel->peer_count = 0;
    }
    peers_set_direct();
}

void peers_admit(int number)
{
    if (number < main_channel.peer_count)
        return;
    int size = number + 1 + (number - job.size);
    main_channel.peers = reallocate(main_channel.peers, (size_t)size, sizeof(struct peer *));
    while (main_channel.peer_count < size)
        main_channel.peers[main_channel.peer_count++] = NULL;
    peers_set_direct();
}

struct peer *peer_create(struct message_channel *channel, int number)
{
    struct peer *peer = allocate_zeroed(1, sizeof *peer);
    peer->channel = channel;
    list_init(&peer->controls);
    list_init(&peer->sends);
    list_init(&peer->streams);
    list_init(&peer->busy);
    list_init(&peer->paused);
    list_init(&peer->lost);
    list_init(&peer->disconnecting);
    channel->peers[number] = peer;
    return peer;
}

struct peer *peer_open(int number)
{
    struct peer *peer = peer_create(&main_channel, number);
    link_open(&peer->link, number);
    if (peer_is_external(number))
        races_lose_track();
    return peer;
}

void peer_enqueue(struct peer *peer, struct list *queue, struct list *link)
{
    list_append(queue, link);
    if (queue != &peer->streams)
        peer->eager_credit = 0;
    peer_mark_busy(peer);
}

/* A peer that is lost or has ended takes everything. */
static bool emit(struct peer *peer, const union header *header, const void *payload, size_t length)
{
    struct link *link = &peer->link;
    void *place = peer->loss ? NULL : link->transport->reserve(link, length);
    if (!place)
        return peer->loss || link->has_departed;
    if (length)
        memcpy(place, payload, length);
    link->transport->commit(link, &header->frame, length);
    return true;
}

void peer_send_frame(struct peer *peer, union header header, const void *payload, size_t length,
                     struct request *request)
{
    if (list_is_empty(&peer->controls) && emit(peer, &header, payload, length)) {
        if (request)
            request_complete(request);
        return;
    }
    struct control_frame *control = allocate(1, sizeof *control + length);
    *control = (struct control_frame){.header = header, .request = request, .length = length};
    if (length)
        memcpy(control->payload, payload, length);
    peer->control_bytes += sizeof *control + length;
    peer_enqueue(peer, &peer->controls, &control->link);
}

bool peer_flush_controls(struct peer *peer)
{
    bool moved = false;
    for (; !list_is_empty(&peer->controls); moved = true) {
        struct control_frame *control = CONTAINER_OF(peer->controls.next, struct control_frame, link);
        if (!emit(peer, &control->header, control->payload, control->length))
            break;
        list_remove(&control->link);
        peer->control_bytes -= sizeof *control + control->length;
        if (control->request)
            request_complete(control->request);
        free(control);
    }
    return moved;
}

struct jumper {
    struct peer *peer;
    union header header;
    const void *payload;
    size_t length;
};

static bool has_jumped(void *subject)
{
    const struct jumper *jumper = subject;
    transports.is_suspended = false;
    bool has_left = emit(jumper->peer, &jumper->header, jumper->payload, jumper->length);
    transports.is_suspended = true;
    return has_left;
}

void peer_jump_queue(struct peer *peer, union header header, const void *payload, size_t length)
{
    progress_serve_until(has_jumped, &(struct jumper){peer, header, payload, length});
}

static bool outlasts_restart(enum frame_kind kind)
{
    return kind != FRAME_PAUSE && kind != FRAME_RESUME && kind != FRAME_ACK_REQUEST && kind != FRAME_ACK &&
           kind != FRAME_PLACE && kind != FRAME_ADDRESS;
}

static void move_all(struct list *from, struct peer *peer, struct list *to)
{
    LIST_FOR_EACH(link, from) {
        list_remove(link);
        peer_enqueue(peer, to, link);
    }
}

/* The two may be the same. */
static void move_controls(struct peer *peer, struct peer *heir)
{
    struct list *next = peer->controls.next;
    list_init(&peer->controls);
    peer->control_bytes = 0;
    while (next != &peer->controls) {
        struct control_frame *control = CONTAINER_OF(next, struct control_frame, link);
        next = next->next;
        if (!outlasts_restart(frame_kind_of(&control->header))) {
            free(control);
            continue;
        }
        heir->control_bytes += sizeof *control + control->length;
        peer_enqueue(heir, &heir->controls, &control->link);
    }
}

void peer_restart(struct peer *peer)
{
    struct peer *heir = peer_get(peer->link.peer);
    move_controls(peer, heir);
    list_leave(&peer->paused);
    peer->has_paused_us = peer->has_joined = peer->was_joined = false;
    peer->since_ack_request = peer->unanswered_ack_requests = 0;
    if (heir == peer)
        return;
    move_all(&peer->sends, heir, &heir->sends);
    move_all(&peer->streams, heir, &heir->streams);
    list_leave(&peer->busy);
    peer->link = (struct link){.peer = peer->link.peer};
    link_set_unconnected(&peer->link);
}

void die_of_frame(const char *what)
{
    die("another process sent %s; its memory may have been overwritten", what);
}

struct request *peer_request(const struct peer *peer, uint64_t token, enum transfer_stage stage)
{
    size_t slot = abi_slot((uintptr_t)token);
    struct request *request = slot < object_table.size ? (struct request *)object_table.slots[slot] : NULL;
    if (!request || request->object.kind != OBJECT_REQUEST || request->transfer.stage != stage ||
        request->transfer.peer != peer || !request->transfer.type)
        die_of_frame("a frame for a transfer that does not exist");
    return request;
}
