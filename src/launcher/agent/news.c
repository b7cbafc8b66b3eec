/* Keeps the deaths that the root has told of, and those who are to hear of them. */
#include "launcher/agent/news.h"

#include "base/list.h"
#include "base/memory.h"
#include "launcher/wire/channel.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

struct subscriber {
    struct list link;
    struct bufferevent *stream;
    bool is_of_job;
};

static struct list subscribers = LIST_EMPTY(subscribers);
static struct evbuffer *past;

void news_subscribe(struct bufferevent *stream, bool is_of_job)
{
    struct subscriber *subscriber = allocate(1, sizeof *subscriber);
    *subscriber = (struct subscriber){.stream = stream, .is_of_job = is_of_job};
    list_append(&subscribers, &subscriber->link);
    if (past)
        bufferevent_write(stream, evbuffer_pullup(past, -1), evbuffer_get_length(past));
}

void news_unsubscribe(const struct bufferevent *stream)
{
    LIST_FOR_EACH(link, &subscribers)
        if (CONTAINER_OF(link, struct subscriber, link)->stream == stream) {
            list_remove(link);
            free(CONTAINER_OF(link, struct subscriber, link));
            return;
        }
}

void news_publish(const struct control_message *message)
{
    bool is_death = message->kind == CONTROL_DEATH;
    if (is_death)
        control_put(past ? past : (past = evbuffer_new()), message);
    LIST_FOR_EACH(link, &subscribers) {
        const struct subscriber *subscriber = CONTAINER_OF(link, struct subscriber, link);
        if (is_death || subscriber->is_of_job)
            control_put(bufferevent_get_output(subscriber->stream), message);
    }
}
