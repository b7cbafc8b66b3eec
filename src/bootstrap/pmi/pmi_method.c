/* The bootstrap method of a rank that another launcher started. Each rank says which host it is on, and rank 0 makes
 * the map of that: a launcher's own map may be missing, and knows nothing of containers. */
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "bootstrap/pmi/failure_detector.h"
#include "bootstrap/pmi/launcher_process.h"
#include "bootstrap/pmi/rank_claim.h"
#include "bootstrap/segment.h"
#include "bootstrap/survival/quorum.h"
#include "bootstrap/survival/survival.h"
#include "job/bootstrap_method.h"
#include "job/verdict.h"

#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define FAULT_TOLERANT_BIT (UINT64_C(1) << 63) /* in the identity of a rank's host */

/* What rank 0 tells all, beside the map. Its key is "charter" in every version, so that a mismatch can be told. */
struct job_description {
    struct job_id id;
    int32_t version, host_count, stripe_count;
    struct rpc_address detector;
};

static const struct pmi_client *pmi; /* null until it has answered */
static bool has_called;
static struct stripe *stripes;
static struct directory *directory;
static _Atomic pid_t active_in; /* the process that has MPI in use; a forked child has another pid */

static bool is_for_other_mpis(const struct pmi_client *client)
{
    const char *value = getenv(client->variables[0]), *own_port = getenv(OWN_PORT_VARIABLE);
    return value && (text_after(value, OWN_NAMESPACE) || (own_port && strcmp(value, own_port) == 0));
}

/* Hydra and mpirun may run inside a Slurm step, and hand its variables down. Only Hydra has a port. */
static const struct pmi_client *find_pmi(void)
{
    static const struct pmi_client *const clients[] = {&pmi_port_client, &pmi_descriptor_client, &pmix_client};
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        bool is_present = true;
        for (size_t j = 0; j < COUNT_OF(clients[i]->variables) && clients[i]->variables[j]; j++)
            is_present &= getenv(clients[i]->variables[j]) != NULL;
        if (is_present && !is_for_other_mpis(clients[i]))
            return clients[i];
    }
    return NULL;
}

bool pmi_has_launcher(void)
{
    return find_pmi();
}

static const char *const size_variables[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};

/* The first variable that gives the launch a size within the bounds, or null. */
static const char *variable_of_size(int least, int most)
{
    for (size_t i = 0; i < COUNT_OF(size_variables); i++) {
        const char *size = getenv(size_variables[i]);
        if (size && text_to_integer(size, least, most, &(int64_t){0}))
            return size_variables[i];
    }
    return NULL;
}

/* Tutti's mpiexec sets some of the variables too, and what its ranks start may be alone. */
static void refuse_launcher_without_pmi(void)
{
    const char *variable = variable_of_size(2, INT_MAX);
    if (variable && !getenv("TUTTI_SIZE"))
        die("another launcher has started this process (%s=%s) with neither PMI nor PMIx, so each process would be "
            "rank 0. Give srun the flag --mpi=pmix or --mpi=pmi2 (`srun --mpi=list` shows which it has), or use "
            "Tutti's mpiexec. To run alone, set %s=1",
            variable, getenv(variable), variable);
}

/* Hydra's port comes with no size, so any that is set belongs to a launch around it. */
static bool is_launch_of_one(const struct pmi_client *client)
{
    return client != &pmi_port_client && variable_of_size(1, 1) && !variable_of_size(2, INT_MAX);
}

/* Sets `pmi` if there is a client, and its variables are meant for this process. Returns null, or the cause of a
 * failure. */
static const char *call_pmi(const struct pmi_client *client)
{
    has_called = true;
    if (!client || rank_claim_is_taken(client))
        return NULL;
    const char *problem = client->open();
    if (problem) /* A shell from `srun --pty` runs many programs, and only the first is answered. */
        return is_launch_of_one(client) ? NULL : problem;
    pmi = client;
    process_host_name(job.host);
    return NULL;
}

void pmi_report_stall(void)
{
    char host[sizeof job.host];
    process_host_name(host);
    if (!pmi)
        report("a process on %s has waited %d s for its launcher to answer, and goes on waiting", host,
               (int)settings.stall_time);
    else
        report("rank %d on %s has waited %d s for its launcher, and goes on waiting. All %d ranks must start MPI; if "
               "one has failed before that, srun ends the others only with --kill-on-bad-exit",
               job.rank, host, (int)settings.stall_time, job.size);
}

static void get_exactly(int rank, const char *key, void *bytes, size_t length)
{
    if (pmi->get(rank, key, bytes, length) != length)
        die("rank %d has another version of Tutti; all ranks need the same", rank);
}

struct rank_location {
    uint64_t host;
    int rank;
};

static int compare_locations(const void *one, const void *other)
{
    const struct rank_location *left = one, *right = other;
    if (left->host != right->host)
        return left->host < right->host ? -1 : 1;
    return left->rank - right->rank;
}

/* Numbers the hosts in the order of their first ranks, and returns how many there are. */
static int find_hosts(int *hosts)
{
    struct rank_location *all = allocate((size_t)job.size, sizeof *all);
    for (int rank = 0; rank < job.size; rank++) {
        all[rank].rank = rank;
        get_exactly(rank, "host", &all[rank].host, sizeof all->host);
        if ((all[rank].host ^ all->host) & FAULT_TOLERANT_BIT)
            die("the ranks disagree on fault tolerance: rank %d has it, and rank %d has not; give all the same "
                "TUTTI_FAULT_TOLERANCE",
                settings.fault_tolerance ? 0 : rank, settings.fault_tolerance ? rank : 0);
    }
    qsort(all, (size_t)job.size, sizeof *all, compare_locations);
    for (int i = 0, first = 0; i < job.size; i++) {
        if (all[i].host != all[first].host)
            first = i;
        hosts[all[i].rank] = all[first].rank;
    }
    free(all);
    int count = 0;
    for (int rank = 0; rank < job.size; rank++)
        hosts[rank] = hosts[rank] == rank ? count++ : hosts[hosts[rank]];
    return count;
}

static void pass_description(struct serial *serial, void *object)
{
    struct job_description *description = object;
    pass_int(serial, &description->version, 0, INT_MAX);
    pass_bytes(serial, &description->id, sizeof description->id);
    pass_int(serial, &description->host_count, 1, job.size);
    pass_int(serial, &description->stripe_count, 1, job.size);
    pass_rpc_address(serial, &description->detector);
}

static void write_directory(const int *hosts, int host_count)
{
    directory = directory_create(job.size, host_count);
    for (int rank = 0; rank < job.size; rank++) {
        struct rank_entry entry;
        get_exactly(rank, "entry", &entry, sizeof entry);
        directory_enter(directory, host_count, hosts[rank], rank, &entry);
    }
    pmi->put("directory", directory, directory_bytes(job.size, host_count));
}

static void write_description(struct job_description *description)
{
    int *hosts = allocate((size_t)job.size, sizeof *hosts);
    description->host_count = find_hosts(hosts);
    struct rank_map map = map_compress(hosts, job.size);
    stripes = map.stripes;
    description->stripe_count = map.stripe_count;
    if (description->host_count > 1) {
        if (settings.fault_tolerance)
            write_directory(hosts, description->host_count);
        else
            failure_detector_listen(&description->detector);
        pmi->put("map", stripes, (size_t)map.stripe_count * sizeof *stripes);
    }
    free(hosts);
    struct blob blob = serialize(pass_description, description);
    pmi->put("charter", blob.bytes, blob.length);
    free(blob.bytes);
}

static void read_description(struct job_description *description)
{
    char bytes[2 * sizeof *description];
    bool is_whole = deserialize(pass_description, description, bytes, pmi->get(0, "charter", bytes, sizeof bytes));
    if (description->version != WIRE_VERSION)
        die("rank 0 has another version of Tutti (protocol %d) than this one (protocol %d); all ranks need the same",
            description->version, WIRE_VERSION);
    job_check_intact(is_whole);
    if (description->host_count > 1) {
        stripes = allocate((size_t)description->stripe_count, sizeof *stripes);
        get_exactly(0, "map", stripes, (size_t)description->stripe_count * sizeof *stripes);
    }
    if (description->host_count > 1 && settings.fault_tolerance) {
        size_t length = directory_bytes(job.size, description->host_count);
        directory = allocate(1, length);
        get_exactly(0, "directory", directory, length);
    }
}

static void put_entry(void)
{
    struct rank_entry entry;
    const char *host = getenv("SLURM_LAUNCH_NODE_IPADDR"), *port = getenv("SLURM_SRUN_COMM_PORT");
    if (host && port)
        quorum_take_witness(host, port);
    survival_listen(&entry, NULL);
    pmi->put("entry", &entry, sizeof entry);
}

static void share_description(struct job_description *description)
{
    uint64_t host =
        (segment_host_identity() & ~FAULT_TOLERANT_BIT) | (settings.fault_tolerance ? FAULT_TOLERANT_BIT : 0);
    if (settings.fault_tolerance)
        put_entry();
    pmi->put("host", &host, sizeof host);
    pmi->fence();
    if (job.rank == 0)
        write_description(description);
    pmi->fence();
    if (job.rank > 0)
        read_description(description);
}

static void start_failure_detector(const struct rpc_address *address)
{
    int *links = allocate((size_t)job.local_size, sizeof *links);
    job_take_segment(segment_share(links));
    failure_detector_start(pmi, address, links);
    free(links);
}

static void close_pmi(void)
{
    pmi->close();
    pmi = NULL;
}

static void give_up_rank(void)
{
    rank_claim_leave();
    free(stripes);
}

/* To the launcher, the rank finalizes here. So no later call of PMI can wait for the dead, and Slurm's PMIx, which
 * kills the step when a client vanishes, has no reason to. */
static void change_to_survival(void)
{
    survival_prepare(directory);
    job_take_segment(segment_share(NULL));
    close_pmi();
    survival_start(give_up_rank);
}

static bool join(void)
{
    const struct pmi_client *client = find_pmi();
    if (!client) {
        refuse_launcher_without_pmi();
        return false;
    }
    const char *problem = call_pmi(client);
    if (problem)
        die("cannot join the job that %s=%s stands for: %s", client->variables[0], getenv(client->variables[0]),
            problem);
    if (!pmi)
        return false;
    rank_claim_take(pmi);
    struct job_description description = {.id = job_id_draw(), .version = WIRE_VERSION, .host_count = 1};
    if (job.size > 1)
        share_description(&description);
    job.id = description.id;
    job.host_count = description.host_count;
    job.local_rank = job.rank;
    job.local_size = job.size;
    job.appnum = (int)max64(job.appnum, 0);
    job.universe_size = (int)max64(job.universe_size, job.size);
    job.launched = true;
    job_validate();
    if (job.host_count > 1)
        job_take_map(stripes, description.stripe_count);
    job_take_ancestor(launcher_process(pmi));
    if (settings.fault_tolerance)
        change_to_survival();
    else
        start_failure_detector(&description.detector);
    if (job.rank == 0)
        settings_report_unknown();
    return true;
}

/* Only now, as a further session may need cards, and a launcher answers nothing once it has been told. */
static void leave(void)
{
    failure_detector_stop();
    close_pmi();
    give_up_rank();
}

static void set_active(bool active)
{
    active_in = active ? getpid() : 0;
    failure_detector_set_active(active);
}

static void judge_exit(int status, void *unused UNUSED)
{
    if (active_in != getpid() || job.size == 1)
        return;
    struct verdict verdict = {0};
    struct verdict_rank self = {0};
    verdict_on_active(&verdict, &self, 1);
    verdict_on_message(&verdict, &self, &(struct control_message){CONTROL_EXITED, .value = status});
    if (verdict.fatal)
        job_abort(verdict.status, verdict.message);
}

/* Hydra would kill the other ranks in silence, and call the job a success. A handler that is added this late runs after
 * all destructors, which may still finalize, or flush Fortran's files. */
__attribute__((destructor)) static void watch_exit(void)
{
    if (active_in)
        on_exit(judge_exit, NULL);
}

static void abort_through_pmi(int status, const char *why)
{
    if (!has_called)
        call_pmi(find_pmi());
    if (pmi)
        failure_detector_abort(pmi, status, why);
}

static void publish_card(const void *card, size_t bytes)
{
    pmi->put("card", card, bytes);
    pmi->fence();
}

static size_t fetch_card(int rank, char card[static CARD_BYTES_LIMIT])
{
    return pmi->get(rank, "card", card, CARD_BYTES_LIMIT);
}

const struct bootstrap_method pmi_bootstrap = {
    join, leave, set_active, abort_through_pmi, publish_card, .fetch_card = fetch_card};
