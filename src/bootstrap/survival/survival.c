/* The program's side of the method: it listens, starts the failure detector, and passes each request on to that. */
#include "bootstrap/survival/survival.h"

#include "base/clock.h"
#include "base/reason.h"
#include "base/settings.h"
#include "bootstrap/segment.h"
#include "bootstrap/survival/detector.h"
#include "job/bootstrap_method.h"
#include "net/control_socket.h"
#include "net/local_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ABORT_SECONDS = 10 }; /* for a thread that a crash has left without the allocator */

static int listener = -1, listen_error, to_thread = -1;
static struct directory *directory;
static void (*leave_launcher)(void);

static void tell_thread(struct control_message message)
{
    control_send(control_plain(to_thread), message);
}

/* The process may _exit next, and by then all must know whether that is a death. */
static void set_active(bool active)
{
    struct control_buffer answer;
    tell_thread((struct control_message){CONTROL_ACTIVE, .value = active});
    control_receive(control_plain(to_thread), &answer, INT64_MAX);
}

/* The abort that follows ends only these. Other jobs are out of reach. */
static void condemn(const struct notice *notice)
{
    if (job_id_equals(notice->subject.job, job.id) && notice->subject.rank != EVERY_RANK)
        tell_thread((struct control_message){CONTROL_CONDEMNED, .rank = (int)notice->subject.rank});
}

/* The thread ends this process, unless it is the one that aborts. */
static void abort_ranks(int status, const char *why)
{
    tell_thread((struct control_message){CONTROL_ABORT, .value = status, .bytes = why, .length = strlen(why)});
    socket_await(-1, 0, clock_nanoseconds() + (detector_is_caller() ? 0 : ABORT_SECONDS * SECOND));
}

static void publish_card(const void *bytes, size_t length)
{
    tell_thread((struct control_message){CONTROL_CARD, job.rank, .bytes = bytes, .length = length});
}

static void answer_cards_at(int socket)
{
    tell_thread((struct control_message){CONTROL_SOCKET, .value = socket});
}

static void request_card(int rank)
{
    tell_thread((struct control_message){CONTROL_CARD_WANTED, .rank = rank});
}

static void leave(void)
{
    detector_stop(to_thread);
    leave_launcher();
}

void survival_listen(struct rank_entry *entry, const char *address)
{
    uint16_t port;
    listener = socket_listen_anywhere(settings.ports.first, settings.ports.last, 0, &port);
    listen_error = errno;
    *entry = (struct rank_entry){.port = listener < 0 ? 0 : port};
    (void)snprintf(entry->host.name, DIRECTORY_TEXT_BYTES, "%.70s", job.host);
    (void)snprintf(entry->host.address, DIRECTORY_TEXT_BYTES, "%.70s", address ? address : job.host);
}

void survival_prepare(struct directory *all)
{
    directory = all;
    for (int host = 0; all && host < job.host_count; host++)
        all->hosts[host].name[DIRECTORY_TEXT_BYTES - 1] = all->hosts[host].address[DIRECTORY_TEXT_BYTES - 1] = '\0';
    if (all && listener < 0)
        die("cannot listen for the other hosts: %s. With fault tolerance each rank takes two of the setting ports",
            reason_of(listen_error));
    if (all)
        return;
    if (listener >= 0)
        close(listener);
    char name[SEGMENT_NAME_BYTES];
    segment_name_socket("detector", job.rank, name);
    listener = or_die(local_listen(name, SOCK_STREAM | SOCK_NONBLOCK), "listen for the other ranks");
}

void survival_start(void (*on_leave)(void))
{
    static const struct bootstrap_method method = {NULL,         leave,           set_active,   abort_ranks,
                                                   publish_card, answer_cards_at, request_card, .condemn = condemn};
    leave_launcher = on_leave;
    to_thread = detector_start(listener, directory);
    job_bootstrap = &method;
    set_active(true);
}
