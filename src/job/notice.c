/* The wire form of a notice. */
#include "job/notice.h"

#include <limits.h>
#include <stdio.h>

static void pass_notice(struct serial *serial, void *object)
{
    struct notice *notice = object;
    int rank = (int)notice->subject.rank;
    pass_bytes(serial, &notice->subject.job, sizeof notice->subject.job);
    pass_int(serial, &rank, EVERY_RANK, INT_MAX);
    notice->subject.rank = rank;
    pass_flag(serial, &notice->has_finalized);
    pass_int(serial, &notice->status, 0, UCHAR_MAX);
    pass_chars(serial, notice->why, sizeof notice->why);
}

struct control_message notice_encode(enum control_kind kind, struct notice notice, struct notice_room *room)
{
    struct serial serial = {.blob.bytes = room->bytes, .room = sizeof room->bytes};
    pass_notice(&serial, &notice);
    return (struct control_message){kind, .bytes = room->bytes, .length = serial.blob.length};
}

bool notice_decode(const struct control_message *message, struct notice *notice)
{
    *notice = (struct notice){0};
    return deserialize(pass_notice, notice, message->bytes, message->length);
}

struct notice notice_of(struct identity subject, const char *why)
{
    struct notice notice = {subject, .has_finalized = !why};
    (void)snprintf(notice.why, sizeof notice.why, "%s", why ? why : "has finalized MPI and ended");
    return notice;
}
