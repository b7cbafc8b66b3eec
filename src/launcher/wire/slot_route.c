/* The routes of messages about slots, and their way over a link. */
#include "launcher/wire/slot_route.h"

#include "base/memory.h"
#include "base/shared_file.h"
#include "job/link.h"

#include <string.h>
#include <unistd.h>

static struct blob concatenate(const char *first, size_t length, struct blob second)
{
    struct blob both = {allocate_zeroed(length + second.length + 1, 1), length + second.length};
    memcpy(mempcpy(both.bytes, first, length), second.length ? second.bytes : "", second.length);
    return both;
}

struct blob slot_route_join(const char *route, struct blob payload)
{
    return concatenate(route, strlen(route) + 1, payload);
}

struct blob slot_route_receive(const struct control_message *message, int file)
{
    if (file < 0)
        return concatenate("", 0, (struct blob){(char *)message->bytes, message->length});
    size_t length = (size_t)min64(max64(lseek(file, 0, SEEK_END), 0), CONTROL_LONG_BYTES_LIMIT / 2);
    struct blob read = {.bytes = allocate_zeroed(length + 1, 1)};
    read.length = (size_t)max64(pread(file, read.bytes, length, 0), 0);
    close(file);
    return read;
}

int share_bytes(const void *bytes, size_t length)
{
    int file = or_die(shared_file_create("tutti-hosts"), "make shared memory");
    or_die(write(file, bytes, length) == (ssize_t)length ? 0 : -1, "share the list of hosts");
    return file;
}

bool slot_route_send(int link, struct control_message message)
{
    if (message.length <= CONTROL_BYTES_LIMIT)
        return link_send(link, message, -1);
    int file = share_bytes(message.bytes, message.length);
    message.length = 0;
    bool is_sent = link_send(link, message, file);
    close(file);
    return is_sent;
}

bool slot_route_payload(const struct control_message *message, struct blob *payload)
{
    char *zero = message->length ? memchr(message->bytes, 0, message->length) : NULL;
    if (zero)
        *payload = (struct blob){zero + 1, message->length - (size_t)(zero + 1 - message->bytes)};
    return zero;
}

int slot_route_step(struct control_message *message, int *rank)
{
    if (!slot_route_payload(message, &(struct blob){0}))
        return -1;
    char *end;
    *rank = (int)strtol(message->bytes, &end, 10);
    int number = *end == '.' ? (int)strtol(end + 1, &end, 10) : -1;
    if (*end != '/')
        return -1;
    message->length -= (size_t)(end + 1 - message->bytes);
    message->bytes = end + 1;
    return number;
}

void slot_route_up(struct channel *root, int rank, int number, const struct control_message *message, int file)
{
    char *step = format_text("%d.%d/", rank, number);
    struct blob rest = slot_route_receive(message, file), all = concatenate(step, strlen(step), rest);
    channel_send(root, (struct control_message){CONTROL_SLOTS, rank, message->value, all.bytes, .length = all.length});
    free(all.bytes);
    free(rest.bytes);
    free(step);
}
