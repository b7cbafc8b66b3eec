/* Searching the posted receives and the unexpected queue. */
#include "message/core/matching.h"

/* Enough for the faces of a halo exchange; longer searches use an index (row "match among 4096 receives"). */
enum { SHORT_SEARCH = 6 };

static int shape_of(const struct envelope *pattern)
{
    return (pattern->source == ANY ? SHAPE_ANY_SOURCE : 0) | (pattern->tag == ANY ? SHAPE_ANY_TAG : 0);
}

static struct transfer *transfer_at(struct list *link)
{
    return CONTAINER_OF(link, struct transfer, link);
}

static struct unexpected *unexpected_at(struct list *link)
{
    return CONTAINER_OF(link, struct unexpected, link);
}

/* Those not yet indexed are the newest. */
void matching_index_receives(struct message_channel *channel)
{
    struct list *link = channel->posted_receives.previous;
    while (link != &channel->posted_receives && !transfer_at(link)->sequence)
        link = link->previous;
    for (link = link->next; link != &channel->posted_receives; link = link->next) {
        struct transfer *transfer = transfer_at(link);
        transfer->sequence = ++channel->last_sequence;
        channel->receives_of_shape[shape_of(&transfer->envelope)]++;
        index_add(&channel->receive_index, &transfer->entry);
    }
}

static struct transfer *look_up_receive(struct message_channel *channel, const struct envelope *message)
{
    matching_index_receives(channel);
    struct transfer *oldest = NULL;
    for (int shape = 0; shape < SHAPES; shape++) {
        if (!channel->receives_of_shape[shape])
            continue;
        struct envelope pattern = {message->context, shape & SHAPE_ANY_SOURCE ? ANY : message->source,
                                   shape & SHAPE_ANY_TAG ? ANY : message->tag};
        struct index_entry *entry = index_oldest(&channel->receive_index, pattern);
        struct transfer *transfer = entry ? CONTAINER_OF(entry, struct transfer, entry) : NULL;
        if (transfer && (!oldest || transfer->sequence < oldest->sequence))
            oldest = transfer;
    }
    return oldest;
}

struct request *matching_search_receives(const struct envelope *message)
{
    struct message_channel *channel = channel_of(message);
    struct list *link = channel->posted_receives.next;
    for (int i = 0; i < SHORT_SEARCH && link != &channel->posted_receives && !transfer_at(link)->sequence;
         i++, link = link->next)
        if (envelope_matches(&transfer_at(link)->envelope, message))
            return CONTAINER_OF(link, struct request, transfer.link);
    struct transfer *transfer = link == &channel->posted_receives ? NULL : look_up_receive(channel, message);
    return transfer ? CONTAINER_OF(transfer, struct request, transfer) : NULL;
}

void matching_unindex_receive(struct transfer *transfer)
{
    struct message_channel *channel = channel_of(&transfer->envelope);
    channel->receives_of_shape[shape_of(&transfer->envelope)]--;
    index_remove(&channel->receive_index, &transfer->entry);
}

static void index_unexpected(struct message_channel *channel, int shape)
{
    struct list *link = channel->unexpected_queue.previous;
    while (link != &channel->unexpected_queue && !(unexpected_at(link)->indexed_shapes & 1 << shape))
        link = link->previous;
    for (link = link->next; link != &channel->unexpected_queue; link = link->next) {
        unexpected_at(link)->indexed_shapes |= 1 << shape;
        index_add(&channel->unexpected_indexes[shape], &unexpected_at(link)->entries[shape]);
    }
}

struct unexpected *matching_search_unexpected(const struct envelope *pattern)
{
    struct message_channel *channel = channel_of(pattern);
    int shape = shape_of(pattern);
    struct list *link = channel->unexpected_queue.next;
    for (int i = 0; i < SHORT_SEARCH && link != &channel->unexpected_queue; i++, link = link->next) {
        if (envelope_matches(pattern, &unexpected_at(link)->envelope))
            return unexpected_at(link);
        if (unexpected_at(link)->indexed_shapes & 1 << shape)
            break;
    }
    if (link == &channel->unexpected_queue)
        return NULL;
    index_unexpected(channel, shape);
    struct index_entry *entry = index_oldest(&channel->unexpected_indexes[shape], *pattern);
    return entry ? CONTAINER_OF(entry - shape, struct unexpected, entries) : NULL;
}

struct unexpected *matching_next_unexpected(const struct envelope *pattern, const struct unexpected *previous)
{
    struct message_channel *channel = channel_of(pattern);
    int shape = shape_of(pattern);
    index_unexpected(channel, shape);
    struct index_entry *next = CONTAINER_OF(previous->entries[shape].same.next, struct index_entry, same);
    bool has_come_round = next == index_oldest(&channel->unexpected_indexes[shape], *pattern);
    return has_come_round ? NULL : CONTAINER_OF(next - shape, struct unexpected, entries);
}

void matching_remove_unexpected(struct unexpected *unexpected)
{
    struct message_channel *channel = channel_of(&unexpected->envelope);
    list_remove(&unexpected->link);
    for (unsigned shapes = unexpected->indexed_shapes; shapes; shapes &= shapes - 1)
        index_remove(&channel->unexpected_indexes[__builtin_ctz(shapes)], &unexpected->entries[__builtin_ctz(shapes)]);
}

void matching_spread(struct message_channel *const channels[static CHANNELS])
{
    struct list receives = LIST_EMPTY(receives), messages = LIST_EMPTY(messages);
    LIST_FOR_EACH(link, &main_channel.posted_receives) {
        matching_withdraw(transfer_at(link));
        list_append(&receives, link);
    }
    LIST_FOR_EACH(link, &main_channel.unexpected_queue) {
        matching_remove_unexpected(unexpected_at(link));
        unexpected_at(link)->indexed_shapes = 0;
        list_append(&messages, link);
    }
    matching_stop();
    for (int number = CHANNELS - 1; number >= 0; number--) {
        struct message_channel *channel = channels_by_context[number << CONTEXT_CHANNEL_SHIFT] = channels[number];
        *channel = (struct message_channel){.next = main_channel.next, .receive_index = main_channel.receive_index};
        memcpy(channel->unexpected_indexes, main_channel.unexpected_indexes, sizeof channel->unexpected_indexes);
        list_init(&channel->posted_receives);
        list_init(&channel->unexpected_queue);
        main_channel.next = channel;
    }
    LIST_FOR_EACH(link, &receives)
        matching_post(transfer_at(link));
    LIST_FOR_EACH(link, &messages)
        list_append(&channel_of(&unexpected_at(link)->envelope)->unexpected_queue, link);
}

void matching_stop(void)
{
    for (struct message_channel *channel = &main_channel; channel; channel = channel->next) {
        index_free(&channel->receive_index);
        for (int shape = 0; shape < SHAPES; shape++)
            index_free(&channel->unexpected_indexes[shape]);
    }
}

#define UNEXPECTED_INDEX(shape)                                                                                        \
    {                                                                                                                  \
        .envelope_offset =                                                                                             \
            (ptrdiff_t)offsetof(struct unexpected, envelope) - (ptrdiff_t)offsetof(struct unexpected, entries[shape]), \
        .any_source = (shape)&SHAPE_ANY_SOURCE ? ANY : 0, .any_tag = (shape)&SHAPE_ANY_TAG ? ANY : 0                   \
    }

struct messaging messaging;

HOT_DATA struct message_channel main_channel = {
    .receive_index.envelope_offset =
        (ptrdiff_t)offsetof(struct transfer, envelope) - (ptrdiff_t)offsetof(struct transfer, entry),
    .unexpected_indexes = {UNEXPECTED_INDEX(0), UNEXPECTED_INDEX(1), UNEXPECTED_INDEX(2), UNEXPECTED_INDEX(3)},
    .posted_receives = LIST_EMPTY(main_channel.posted_receives),
    .unexpected_queue = LIST_EMPTY(main_channel.unexpected_queue),
    .paused_peers = LIST_EMPTY(main_channel.paused_peers),
    .unreceivable_rendezvous = LIST_EMPTY(main_channel.unreceivable_rendezvous),
    .busy_peers = LIST_EMPTY(main_channel.busy_peers),
    .lost_peers = LIST_EMPTY(main_channel.lost_peers),
    .disconnecting = LIST_EMPTY(main_channel.disconnecting),
    .deferred_tasks = LIST_EMPTY(main_channel.deferred_tasks),
    .followers = LIST_EMPTY(main_channel.followers),
    .next_deadline = INT64_MAX,
};

HOT_DATA struct message_channel *channels_by_context[] = {[0 ... CONTEXT_CHANNEL_BITS | CONTEXT_BITS] = &main_channel};
