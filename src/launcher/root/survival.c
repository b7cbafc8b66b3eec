/* Routes notices among the ranks of this job, the parents' job and the spawned ones. */
#include "launcher/root/survival.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"
#include "job/notice.h"
#include "launcher/monitor/deadlock.h"
#include "launcher/root/spawned.h"
#include "launcher/tree/branches.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/slot_route.h"
#include "net/control_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct will {
    struct list link;
    int host, spawned; /* the agent that serves the spawned root, and its number there */
    struct notice notice;
};

static const struct launch *launch;
static struct verdict *verdict;
static struct verdict_rank *ranks;
static line_printer *print_line;
static void (*on_change)(void);
static struct list wills = LIST_EMPTY(wills);
static struct event *from_parents;
static int *condemned, condemned_count; /* who are yet to be killed */

static void send_down(struct control_message message)
{
    message.host = EVERY_HOST;
    branches_send(message);
}

/* Its rounds differ only in the other half of the id. */
static bool is_of_this_job(const struct notice *notice)
{
    return notice->subject.job.high == launch->id.high;
}

static void execute(void)
{
    for (; condemned_count > 0; condemned_count--) {
        int rank = condemned[condemned_count - 1];
        branches_send((struct control_message){CONTROL_KILL_RANK, rank, .host = map_host_of(&launch->map, rank)});
    }
}

static void on_end(const struct verdict_rank *rank, int round, const char *why, const char *line)
{
    if (round) {
        struct notice_room room;
        struct identity subject = {job_id_of_round(launch->id, round), rank->rank};
        char *cause = why ? format_text("on %s %s", rank->host, why) : NULL;
        struct control_message message = notice_encode(CONTROL_DEATH, notice_of(subject, cause), &room);
        free(cause);
        send_down(message);
        spawned_tell_parents(message, -1);
        wait_table_record_notice(&job_waits, rank->rank, round);
    }
    if (line)
        print_line(LOG_ALWAYS, "%s%s", launch->parent_port ? "in a spawned job: " : "", line);
    if (round && rank->is_condemned) /* It may have died in the middle of its abort. */
        execute();
}

/* None is killed before all are known, or the error of another could end the job. A notice for no rank is the last. */
static void condemn(const struct notice *notice)
{
    int64_t rank = notice->subject.rank;
    if (rank == EVERY_RANK) {
        execute();
    } else if (is_of_this_job(notice) && rank < launch->map.size &&
               verdict_condemn(verdict, &ranks[rank], notice->status, notice->why)) {
        condemned = reallocate(condemned, (size_t)condemned_count + 1, sizeof *condemned);
        condemned[condemned_count++] = (int)rank;
        wait_table_record_sentence(&job_waits, (int)rank);
    }
}

static void route(const struct control_message *message, bool is_from_above)
{
    struct notice notice;
    if (!notice_decode(message, &notice))
        return;
    bool is_last_of_abort = message->kind == CONTROL_CONDEMNED && notice.subject.rank == EVERY_RANK;
    if ((is_last_of_abort || !is_of_this_job(&notice)) && (is_from_above || !spawned_tell_parents(*message, -1)))
        send_down(*message);
    if (message->kind == CONTROL_CONDEMNED)
        condemn(&notice);
}

static void on_news_from_parents(int socket, short what UNUSED, void *argument UNUSED)
{
    static struct control_buffer buffer;
    for (const struct control_message *message; (message = control_read(control_plain(socket), &buffer));)
        route(message, true);
    if (errno != EAGAIN)
        event_del(from_parents);
    on_change();
}

/* The parents get a copy, since this root's end would be that job's too. */
static void keep_will(const struct control_message *message)
{
    struct will will = {.host = message->host, .spawned = message->value};
    if (!notice_decode(message, &will.notice))
        return;
    list_append(&wills, &((struct will *)duplicate(&will, 1, sizeof will))->link);
    spawned_tell_parents(*message, -1);
}

/* With `spawned` 0, all of that host's. A will changes nothing for ranks whose end has been told. */
static bool publish_wills(int host, int spawned)
{
    bool found = false;
    LIST_FOR_EACH(link, &wills) {
        struct will *will = CONTAINER_OF(link, struct will, link);
        if (will->host != host || (spawned && will->spawned != spawned))
            continue;
        struct notice_room room;
        struct control_message death = notice_encode(CONTROL_DEATH, will->notice, &room);
        route(&death, false);
        list_remove(link);
        free(will);
        found = true;
    }
    return found;
}

static void tell_ledger(const char *route, enum slot_verb verb, int host)
{
    char *number = format_text("%d", host);
    struct blob all = slot_route_join(route, (struct blob){number, strlen(number) + 1});
    spawned_on_slots(&(struct control_message){CONTROL_SLOTS, .value = verb, all.bytes, .length = all.length});
    free(all.bytes);
    free(number);
}

/* No later spawn is to use the host, and the jobs that its ranks have spawned are gone with it. */
static void write_off(int host)
{
    if (publish_wills(host, 0) && !verdict->fatal)
        print_line(LOG_ALWAYS, "the jobs that were spawned from %s have died with it", launch_host_name(launch, host));
    tell_ledger("", SLOTS_LOST, host);
    struct local_ranks lost = map_local_ranks(&launch->map, host);
    for (int i = 0; i < lost.count; i++) {
        char *route = format_text("%d.", lost.ranks[i]);
        tell_ledger(route, SLOTS_ENDED, host);
        free(route);
    }
    free(lost.ranks);
}

void survival_on_message(const struct control_message *message)
{
    if (!verdict)
        return;
    if (message->kind == CONTROL_LOST)
        write_off(message->host);
    else if (message->kind == CONTROL_DEATH || message->kind == CONTROL_CONDEMNED)
        route(message, false);
    else if (message->kind == CONTROL_WILL && message->length)
        keep_will(message);
    else if (message->kind == CONTROL_WILL)
        publish_wills(message->host, message->value);
}

void survival_open(const struct launch *job_launch, struct verdict *job_verdict, struct verdict_rank *job_ranks,
                   line_printer *print, void (*changed)(void))
{
    launch = job_launch;
    verdict = job_verdict;
    ranks = job_ranks;
    print_line = print;
    on_change = changed;
    verdict->on_death = on_end;

    struct notice_room room;
    struct identity all = {job_id_of_round(launch->id, 1), EVERY_RANK};
    if (!spawned_tell_parents(notice_encode(CONTROL_WILL, notice_of(all, "has died with its whole job"), &room), -1))
        return;
    int ends[2];
    or_die(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), "make a socket for news");
    spawned_tell_parents((struct control_message){.kind = CONTROL_SOCKET}, ends[1]);
    close(ends[1]);
    from_parents = loop_watch(ends[0], EV_READ, on_news_from_parents, NULL);
    event_del(from_parents);
}

void survival_on_start(void)
{
    if (from_parents)
        event_add(from_parents, NULL);
}

void survival_close(void)
{
    if (!verdict || verdict->fatal)
        return;
    /* A spawned job that has died out is only some more deaths to its parents. */
    if (!from_parents)
        verdict_conclude(verdict);
    else if (verdict->survivors || verdict->has_heirs)
        spawned_tell_parents((struct control_message){.kind = CONTROL_SPAWN_FAILED}, -1);
}
