/* The bootstrap method of a process that no launcher started, but that was given a group's name and size. A thread of
 * each member listens to the leader, so that the group's end reaches it whatever the program is doing. */
#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "bootstrap/peer/leader.h"
#include "bootstrap/segment.h"
#include "bootstrap/survival/survival.h"
#include "job/bootstrap_method.h"
#include "job/card_table.h"
#include "job/verdict.h"
#include "names/server_client.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_RETRY_MICROSECONDS = 500,      /* between elections, and doubled each time; short, as start-up waits for it */
    LONGEST_RETRY_MICROSECONDS = 200000, /* so that a long wait takes no CPU */
    GRACE_SECONDS = 2                    /* for the leader's message, which names the cause, to come first */
};

static struct control_stream leader = {.socket = -1};
static bool leads, has_reader;
static pthread_t reader;
static sem_t activity_relayed; /* the leader has told all that its own process uses MPI, or no longer */
static struct stripe *stripes;
static struct directory *directory;
static size_t stripe_bytes, listed_bytes; /* that have come of those two */
static atomic_int answers = -1;
static atomic_bool leaving, uses_cards;
static atomic_bool *is_wanted;   /* by rank: its card has been asked for, and has not come */
static sem_t reader_wakeup;      /* after the leader has gone: a card is wanted, or this process leaves */
static struct card_table copies; /* of all cards, once the leader has finalized */

/* Nothing is flushed: another thread may hold a stream. */
static _Noreturn void exit_with_message(int status, const char *why)
{
    report("%s", why);
    _exit(job_exit_status(status));
}

/* The reader and the program's threads all send. */
static bool tell_leader(struct control_message message)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    bool is_sent = control_send(leader, message);
    pthread_mutex_unlock(&mutex);
    return is_sent;
}

static void deliver_card(void *unused UNUSED, const struct control_message *card)
{
    is_wanted[card->rank] = false;
    control_send(control_plain(answers), *card);
}

static void take_card(const struct control_message *message)
{
    job_check_intact(message->rank >= 0 && message->rank < job.size && message->length <= CARD_BYTES_LIMIT);
    if (message->kind == CONTROL_CARD)
        deliver_card(NULL, message);
    else
        card_table_put(&copies, message);
}

static void answer_from_copies(void)
{
    for (; uses_cards && !leaving; sem_wait(&reader_wakeup))
        for (int rank = 0; rank < job.size; rank++) {
            struct control_message request = {CONTROL_CARD_WANTED, .rank = rank};
            if (is_wanted[rank] && card_table_want(&copies, &request, deliver_card, NULL))
                exit_with_message(EXIT_FAILURE,
                                  format_text("cannot learn the address of rank %d: the first member of the group '%s' "
                                              "has ended; let it end by exit, which waits for the others",
                                              rank, settings.group));
        }
}

static void *read_from_leader(void *unused UNUSED)
{
    struct control_buffer buffer;
    struct verdict verdict = {.group = settings.group}; /* only on the leader, which judges the others */
    struct verdict_rank first_member = {.rank = -1};
    verdict_on_active(&verdict, &first_member, 1);
    for (const struct control_message *message; (message = control_receive(leader, &buffer, INT64_MAX));) {
        if (message->kind == CONTROL_ABORT)
            exit_with_message(message->value, message->bytes);
        if (message->kind == CONTROL_ACTIVE) {
            verdict_on_active(&verdict, &first_member, message->value != 0);
            sem_post(&activity_relayed);
        } else if (message->kind == CONTROL_CARD || message->kind == CONTROL_CARD_COPY) {
            take_card(message);
        } else if (message->kind == CONTROL_CARDS_COPIED) {
            tell_leader(*message);
        }
    }
    if (!leaving)
        verdict_on_disconnect(&verdict, &first_member);
    if (verdict.fatal)
        exit_with_message(verdict.status, verdict.message);
    answer_from_copies();
    return NULL;
}

static struct group_request make_request(void)
{
    int64_t rank = -1;
    if (strlen(settings.group) > GROUP_NAME_LIMIT)
        die("TUTTI_GROUP has %zu bytes, but a group's name can have %d", strlen(settings.group), GROUP_NAME_LIMIT);
    if (settings.group_size < 1 || settings.group_size > GROUP_SIZE_LIMIT)
        die("the group '%s' needs TUTTI_GROUP_SIZE, a number from 1 to %d", settings.group, GROUP_SIZE_LIMIT);
    if (*settings.group_rank && !text_to_integer(settings.group_rank, 0, settings.group_size - 1, &rank))
        die("TUTTI_GROUP_RANK is '%s', but the ranks of the group '%s' go from 0 to %d", settings.group_rank,
            settings.group, (int)settings.group_size - 1);
    process_host_name(job.host);
    struct group_request request = {.host_identity = server_is_set() ? segment_host_identity() : 0,
                                    .size = (int32_t)settings.group_size,
                                    .rank = (int32_t)rank,
                                    .pid = getpid(),
                                    .timeout = (int32_t)settings.group_timeout,
                                    .is_fault_tolerant = settings.fault_tolerance};
    memcpy(request.name, settings.group, strlen(settings.group));
    memcpy(request.host, job.host, sizeof request.host - 1);
    return request;
}

static void *append_piece(void *whole, size_t *length, size_t limit, const struct control_message *piece)
{
    job_check_intact(*length + piece->length <= limit);
    char *longer = reallocate(whole, *length + piece->length, 1);
    memcpy(longer + *length, piece->bytes, piece->length);
    *length += piece->length;
    return longer;
}

/* False if the leader has gone, or has no room. */
static bool await_welcome(struct control_buffer *buffer, int64_t deadline)
{
    const struct control_message *message = &buffer->message;
    int size = (int)settings.group_size;
    for (stripe_bytes = listed_bytes = 0; control_receive(leader, buffer, deadline);) {
        if (message->kind == CONTROL_WELCOME)
            return true;
        if (message->kind == CONTROL_MAP) {
            stripes = append_piece(stripes, &stripe_bytes, (size_t)size * sizeof *stripes, message);
        } else if (message->kind == CONTROL_DIRECTORY && settings.fault_tolerance) {
            directory = append_piece(directory, &listed_bytes, directory_bytes(size, size), message);
        } else {
            flush_output_streams();
            exit_with_message(message->value, message->bytes);
        }
    }
    return false;
}

static void find_leader(struct control_buffer *welcome)
{
    struct group_request request = make_request();
    int64_t due = clock_nanoseconds() + settings.group_timeout * SECOND;
    int64_t deadline = settings.group_timeout ? due + GRACE_SECONDS * SECOND : INT64_MAX;
    for (int64_t delay = FIRST_RETRY_MICROSECONDS;; delay = min64(2 * delay, LONGEST_RETRY_MICROSECONDS)) {
        request.time_left = settings.group_timeout ? max64(0, due - clock_nanoseconds()) : -1;
        leader = election_hold(&request, &leads);
        if (leader.socket >= 0 && await_welcome(welcome, leads ? INT64_MAX : deadline))
            return;
        if (clock_nanoseconds() + MILLISECOND >= deadline)
            die("the first member of the group '%s' has not answered within %d s: %s; it may be stopped, or behind a "
                "firewall, or another user may hold the name",
                request.name, request.timeout, reason_of(errno));
        control_close(&leader);
        usleep((useconds_t)delay);
    }
}

static void leave_leader(void)
{
    leaving = true;
    sem_post(&reader_wakeup);
    shutdown(leader.socket, SHUT_RDWR);
    pthread_join(reader, NULL);
    if (leads)
        leader_finish();
    control_close(&leader);
    if (answers >= 0)
        close(answers);
    free(is_wanted);
    card_table_free(&copies);
}

static void free_map(void)
{
    free(stripes);
}

static void leave(void)
{
    leave_leader();
    free_map();
}

/* The leader's process may _exit next, and by then all must know whether that is a death. */
static void set_active(bool active)
{
    if (tell_leader((struct control_message){CONTROL_ACTIVE, .value = active}) && leads)
        TEMP_FAILURE_RETRY(sem_wait(&activity_relayed));
}

/* The leader's work is done once all have come so far. To it, they have finalized. */
static void change_to_survival(void)
{
    set_active(false);
    survival_start(free_map);
    leave_leader();
}

/* mpiexec takes precedence, and a program that one of its ranks starts joins no group. */
static bool join(void)
{
    if (getenv(LINK_VARIABLE))
        return false;
    settings_load();
    if (!*settings.group && (settings.group_size || *settings.group_rank))
        die("TUTTI_GROUP_SIZE and TUTTI_GROUP_RANK mean nothing without a name; set TUTTI_GROUP too");
    if (!*settings.group)
        return false;
    struct control_buffer buffer;
    const struct control_message *message = &buffer.message;
    find_leader(&buffer);
    server_disconnect();
    memcpy(&job.id, message->bytes, sizeof job.id);
    job.rank = job.local_rank = message->rank;
    job.size = job.local_size = job.universe_size = (int)settings.group_size;
    job.host_count = message->host;
    job.launched = true;
    if (message->value != WIRE_VERSION)
        die("the first member of the group '%s' has another version of Tutti (protocol %d) than this one (protocol "
            "%d); all members need the same",
            settings.group, message->value, WIRE_VERSION);
    job_check_intact(message->length == sizeof job.id);
    job_validate();
    if (job.host_count > 1)
        job_take_map(stripes, (int)(stripe_bytes / sizeof *stripes));
    sem_init(&activity_relayed, 0, 0);
    sem_init(&reader_wakeup, 0, 0);
    is_wanted = allocate_zeroed((size_t)job.size, sizeof *is_wanted);
    reader = process_start_thread(read_from_leader, NULL, "tutti-group");
    has_reader = true;
    if (settings.fault_tolerance) {
        job_check_intact(listed_bytes == (job.host_count > 1 ? directory_bytes(job.size, job.host_count) : 0));
        survival_prepare(listed_bytes ? directory : NULL);
    }
    job_take_segment(segment_share(NULL));
    if (settings.fault_tolerance)
        change_to_survival();
    if (job.rank == 0)
        settings_report_unknown();
    return true;
}

/* The leader's answer ends this process. */
static void abort_group(int status, const char *why)
{
    if (has_reader &&
        tell_leader((struct control_message){CONTROL_ABORT, .value = status, .bytes = why, .length = strlen(why)}))
        sleep(GRACE_SECONDS);
}

static void publish_card(const void *card, size_t bytes)
{
    uses_cards = true;
    tell_leader((struct control_message){CONTROL_CARD, job.rank, .bytes = card, .length = bytes});
}

static void answer_cards_at(int socket)
{
    answers = socket;
}

static void request_card(int rank)
{
    static size_t asked_bytes;
    control_count_sent(leader.socket, &asked_bytes, 0);
    is_wanted[rank] = true;
    tell_leader((struct control_message){CONTROL_CARD_WANTED, .rank = rank});
    sem_post(&reader_wakeup);
}

const struct bootstrap_method group_bootstrap = {join,         leave,           set_active,   abort_group,
                                                 publish_card, answer_cards_at, request_card, .fetch_card = NULL};
