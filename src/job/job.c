/* Joins the job through the first bootstrap method that applies, or alone; knows where the job's ranks are; and
 * exchanges their cards through that method. */
#include "job/job.h"

#include "base/cpus.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/shared_file.h"
#include "job/bootstrap_method.h"
#include "job/cards.h"
#include "job/notice.h"
#include "job/peers.h"
#include "net/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

HOT_DATA struct job job;

const struct bootstrap_method *job_bootstrap;

static bool joined;
static int segment = -1;
static pid_t ancestor;
static struct rank_map map, first_map; /* empty in a job on one host */
static struct local_ranks locals;
static struct job_id *former_ids; /* one for each rejoin */

/* Cards have a socket of their own, so asking never waits for them. */
static int answers = -1;
static int *wanted, wanted_count; /* if the method has fetch_card; `answers` is then an eventfd */
static void (*on_notice)(const struct notice *notice);

void job_check_intact(bool is_possible)
{
    if (!is_possible)
        die("the description of the job has arrived damaged");
}

void job_validate(void)
{
    job_check_intact(job.rank >= 0 && job.rank < job.size && job.size <= RANKS_MAX && job.host_count >= 1 &&
                     job.host_count <= job.size);
    job_check_intact(job.host_count > 1 || (job.local_rank == job.rank && job.local_size == job.size));
}

void job_take_map(struct stripe *stripes, int count)
{
    map = (struct rank_map){stripes, count, job.size};
    job_check_intact(map_is_sound(&map, job.host_count));
    locals = map_local_ranks(&map, map_host_of(&map, job.rank));
    job.local_rank = local_ranks_find(&locals, job.rank);
    job.local_size = locals.count;
}

void job_take_ancestor(pid_t pid)
{
    ancestor = pid;
}

/* The call fails only without Yama, where it is needless. It replaces the program's own choice, so it is made once. */
void job_admit_local_ranks(void)
{
    if (ancestor > 0 && job.local_size > 1)
        prctl(PR_SET_PTRACER, (unsigned long)ancestor);
    ancestor = 0;
}

void job_take_segment(int file)
{
    segment = file;
}

static void abort_job(const char *message)
{
    job_abort(EXIT_FAILURE, message);
}

static bool join_by_any_method(void)
{
    static const struct bootstrap_method *const methods[] = {&agent_bootstrap, &group_bootstrap, &pmi_bootstrap};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        job_bootstrap = methods[i];
        if (job_bootstrap->join())
            return true;
    }
    job_bootstrap = NULL;
    return false;
}

static void start_alone(void)
{
    job = (struct job){.id = job_id_draw(), .size = 1, .local_size = 1, .host_count = 1};
    struct cpu_mask cpus = cpus_allowed();
    job.universe_size = cpus_count(&cpus);
    process_host_name(job.host);
    settings_report_unknown();
}

void job_join(void)
{
    if (joined)
        return;
    die_through(abort_job);
    if (!join_by_any_method())
        start_alone();
    job.first_id = job.id;
    job.first_host_count = job.host_count;
    job.first_oversubscribed = job.oversubscribed;
    first_map = map;
    joined = true;
}

static void close_descriptors(void)
{
    if (segment >= 0)
        close(segment);
    segment = -1;
    free(wanted);
    wanted = NULL;
    if (answers >= 0)
        close(answers);
    answers = -1;
}

/* The stripes belong to the bootstrap method. */
static void forget_present_placement(void)
{
    free(locals.ranks);
    locals = (struct local_ranks){0};
    map = (struct rank_map){0};
}

void job_leave(void)
{
    close_descriptors();
    if (job_bootstrap)
        job_bootstrap->leave();
    job_bootstrap = NULL;
    forget_present_placement();
    first_map = map;
    free(former_ids);
    former_ids = NULL;
    job.rejoins = 0;
}

void job_suspend(void)
{
    close_descriptors();
    job_leave_agent();
}

void job_rejoin(void)
{
    former_ids = reallocate(former_ids, (size_t)job.rejoins + 1, sizeof *former_ids);
    former_ids[job.rejoins++] = job.id;
    forget_present_placement();
    job_rejoin_agent();
}

bool job_has_had_id(struct job_id id)
{
    bool has_had = job_id_equals(id, job.id);
    for (int i = job.rejoins; i > 0 && !has_had; i--)
        has_had = job_id_equals(id, former_ids[i - 1]);
    return has_had;
}

/* Unlike ftruncate, this never undoes what another rank has added. The last byte is padding. */
static bool extend_segment(int64_t bytes)
{
    struct stat status;
    if (fstat(segment, &status) == 0 && status.st_size >= bytes)
        return true;
    errno = shared_file_size_limit() < (uint64_t)bytes ? EFBIG : EINTR;
    while (errno == EINTR)
        errno = posix_fallocate(segment, bytes - 1, 1);
    return errno == 0;
}

void *job_map_shared(int64_t offset, size_t bytes)
{
    if (job.launched && !extend_segment(offset + (int64_t)bytes))
        return NULL;
    int flags = MAP_NORESERVE | (job.launched ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, segment, job.launched ? offset : 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void *job_map_segment(size_t bytes)
{
    if (job.launched && shared_file_size_limit() < bytes)
        die("the shared memory of %d ranks is %zu KiB, and counts as a file, but ulimit -f allows %" PRIu64
            " KiB; raise that limit",
            job.local_size, bytes / 1024, shared_file_size_limit() / 1024);
    void *memory = job_map_shared(0, bytes);
    if (!memory)
        die("cannot map the %zu KiB of shared memory that %d ranks need: %s, or start fewer ranks on this host",
            bytes / 1024, job.local_size, reason_of(errno));
    return memory;
}

int job_host_of(int rank)
{
    return map.stripes ? map_host_of(&map, rank) : 0;
}

int job_first_host_of(int rank)
{
    return first_map.stripes ? map_host_of(&first_map, rank) : 0;
}

int job_local_rank_of(int rank)
{
    if (map.stripes)
        return local_ranks_find(&locals, rank);
    return rank >= 0 && rank < job.size ? rank : -1;
}

int job_rank_of_local(int local_rank)
{
    return map.stripes ? locals.ranks[local_rank] : local_rank;
}

void job_publish_card(const void *card, size_t bytes)
{
    if (job_bootstrap)
        job_bootstrap->publish_card(card, bytes);
}

int job_cards_descriptor(void)
{
    if (answers >= 0 || !job_bootstrap)
        return answers;
    int ends[2];
    if (job_bootstrap->fetch_card ? (ends[0] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0
                                  : socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        die("cannot make a socket for addresses: %s", reason_of(errno));
    if (!job_bootstrap->fetch_card)
        job_bootstrap->answer_cards_at(ends[1]);
    answers = ends[0];
    return answers;
}

void job_request_card(int rank)
{
    job_cards_descriptor();
    if (!job_bootstrap->fetch_card) {
        job_bootstrap->request_card(rank);
        return;
    }
    wanted = reallocate(wanted, (size_t)wanted_count + 1, sizeof *wanted);
    wanted[wanted_count++] = rank;
    eventfd_write(answers, 1);
}

static void fetch_wanted(card_receiver *receive)
{
    eventfd_read(answers, &(eventfd_t){0});
    char card[CARD_BYTES_LIMIT];
    for (int i = 0; i < wanted_count; i++)
        receive(wanted[i], card, job_bootstrap->fetch_card(wanted[i], card));
    wanted_count = 0;
}

void job_observe_deaths(void (*receive)(const struct notice *notice))
{
    on_notice = receive;
}

static void read_answers(card_receiver *receive)
{
    static struct control_buffer buffer;
    for (const struct control_message *card; (card = control_read(control_plain(answers), &buffer));) {
        if (card->kind == CONTROL_DEATH) {
            struct notice notice;
            job_check_intact(notice_decode(card, &notice));
            if (on_notice)
                on_notice(&notice);
            continue;
        }
        char bytes[CARD_BYTES_LIMIT]; /* the receiver may read further cards */
        job_check_intact(card->rank >= 0 && card->rank < job.size && card->length <= sizeof bytes);
        receive(card->rank, memcpy(bytes, card->bytes, card->length), card->length);
    }
    job_check_intact(errno != EPROTO);
    if (errno == ECONNRESET)
        die("the agent of mpiexec on this host has gone");
}

void job_read_cards(card_receiver *receive)
{
    (job_bootstrap && job_bootstrap->fetch_card ? fetch_wanted : read_answers)(receive);
}

void job_set_active(bool active)
{
    if (job_bootstrap)
        job_bootstrap->set_active(active);
}

void job_abort(int status, const char *why)
{
    flush_output_streams();
    if (job_bootstrap || !joined)
        (job_bootstrap ? job_bootstrap : &agent_bootstrap)->abort(status, why);
    if (!joined && job_bootstrap != &pmi_bootstrap) /* Another launcher's ranks may be waiting for this one. */
        pmi_bootstrap.abort(status, why);
    report("%s", why);
    _exit(job_exit_status(status));
}

struct job_id job_id_draw(void)
{
    struct job_id id;
    random_fill(&id, sizeof id);
    return id;
}
