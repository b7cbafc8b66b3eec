/* Sends and receives control messages as packets, each with at most one descriptor, and describes their payloads. */
#include "job/link.h"

#include "base/clock.h"
#include "base/profile.h"
#include "job/spawn_request.h"
#include "net/socket.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

bool link_send(int link, struct control_message packet, int descriptor)
{
    struct control_buffer buffer;
    return socket_send(link, buffer.wire, control_encode(packet, &buffer), descriptor, 0) >= 0;
}

bool link_receive(int link, struct control_buffer *buffer, int *descriptor)
{
    ssize_t length = socket_receive(link, buffer->wire, sizeof buffer->wire - 1, descriptor, 0);
    if (length < 0)
        return false;
    if (control_parse(buffer->wire, (size_t)length, CONTROL_BYTES_LIMIT, &buffer->message) != PARSE_DONE) {
        errno = length == 0 ? ECONNRESET : EPROTO;
        return false;
    }
    if (descriptor && *descriptor == LOST_DESCRIPTOR) {
        errno = EMFILE;
        return false;
    }
    buffer->wire[CONTROL_HEADER_BYTES + buffer->message.length] = '\0';
    return true;
}

bool link_name_of_namespace(pid_t pid, char name[static sizeof(struct sockaddr_un)])
{
    char path[32] = "/proc/self/ns/pid";
    struct stat status;
    if (pid)
        (void)snprintf(path, sizeof path, "/proc/%d/ns/pid", pid);
    return stat(path, &status) == 0 &&
           snprintf(name, sizeof(struct sockaddr_un), "tutti-restored-%ju", (uintmax_t)status.st_ino) > 0;
}

void pass_job(struct serial *serial, void *object)
{
    struct job *passed = object;
    int *numbers[] = {&passed->rank,       &passed->size,   &passed->local_rank,   &passed->local_size,
                      &passed->host_count, &passed->appnum, &passed->universe_size};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pass_int(serial, numbers[i], 0, INT_MAX);
    pass_bytes(serial, &passed->id, sizeof passed->id);
    pass_flag(serial, &passed->launched);
    pass_flag(serial, &passed->oversubscribed);
    pass_chars(serial, passed->host, sizeof passed->host);
    pass_chars(serial, passed->parent_port, sizeof passed->parent_port);
}

void pass_wait_report(struct serial *serial, void *object)
{
    struct wait_report *wait = object;
    pass_int(serial, &wait->state, WAIT_COMPUTING, WAIT_POLLING);
    pass_flag(serial, &wait->is_certain);
    pass_flag(serial, &wait->has_open_port);
    pass_flag(serial, &wait->is_collective);
    pass_int(serial, &wait->peer, NOBODY, INT_MAX);
    pass_int64(serial, &wait->waited_ms);
    pass_uint64(serial, &wait->signals_sent);
    pass_uint64(serial, &wait->signals_received);
    pass_int(serial, &wait->known_ends, 0, INT_MAX);
    pass_uint64(serial, &wait->site_offset);
    pass_chars(serial, wait->call, sizeof wait->call);
    pass_chars(serial, wait->subject, sizeof wait->subject);
    pass_chars(serial, wait->near_miss, sizeof wait->near_miss);
    pass_chars(serial, wait->site, sizeof wait->site);
}

void pass_stack_frame(struct serial *serial, void *object)
{
    struct stack_frame *frame = object;
    pass_int(serial, &frame->depth, 0, INT_MAX);
    pass_uint64(serial, &frame->offset);
    pass_int64(serial, &frame->file_size);
    pass_chars(serial, frame->file, sizeof frame->file);
}

void pass_call_profile(struct serial *serial, void *object)
{
    struct call_profile *call = object;
    pass_int64(serial, &call->count);
    pass_int64(serial, &call->time);
    pass_int64(serial, &call->longest);
    pass_uint64(serial, &call->site_offset);
    pass_chars(serial, call->name, sizeof call->name);
    pass_chars(serial, call->site, sizeof call->site);
}

void pass_rank_profile(struct serial *serial, void *object)
{
    struct rank_profile *profile = object;
    pass_int64(serial, &profile->time);
    pass_int64(serial, &profile->time_in_mpi);
    for (int route = 0; route < BYTE_ROUTES; route++)
        pass_uint64(serial, &profile->bytes[route]);
}

static void pass_child_program(struct serial *serial, void *object)
{
    struct child_program *program = object;
    pass_int(serial, &program->ranks, 0, INT_MAX);
    pass_list(serial, &program->command, 1);
    pass_list(serial, &program->assignments, 0);
    pass_optional_text(serial, &program->directory);
    pass_optional_text(serial, &program->host_list);
    pass_optional_text(serial, &program->host_file);
    pass_list(serial, &program->placement, 0);
}

void pass_spawn_request(struct serial *serial, void *object)
{
    struct spawn_request *request = object;
    pass_text(serial, &request->port);
    pass_int(serial, &request->universe_size, 0, INT_MAX);
    request->programs = pass_array(serial, request->programs, &request->program_count, 1, sizeof *request->programs,
                                   pass_child_program);
    pass_optional_text(serial, &request->taken_slots);
}

struct clock_reading clock_reading_take(int64_t to_root)
{
    struct timespec calendar;
    clock_gettime(CLOCK_REALTIME, &calendar);
    return (struct clock_reading){clock_nanoseconds(), calendar.tv_sec * SECOND + calendar.tv_nsec, to_root};
}

void pass_clock_reading(struct serial *serial, void *object)
{
    struct clock_reading *reading = object;
    pass_int64(serial, &reading->monotonic);
    pass_int64(serial, &reading->calendar);
    pass_int64(serial, &reading->to_root);
    serial->has_failed |= reading->monotonic < 0 || reading->monotonic > INT64_MAX / 4;
}
