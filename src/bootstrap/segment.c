/* The lowest local rank makes the segment. The others connect to it and send the CPUs that they may use, so that it can
 * tell whether the host is oversubscribed even when each rank is bound to its own. */
#include "bootstrap/segment.h"

#include "base/clock.h"
#include "base/cpus.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/shared_file.h"
#include "job/link.h"
#include "net/local_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_RETRY_MICROSECONDS = 200, LONGEST_RETRY_MICROSECONDS = 50000 };

uint64_t segment_host_identity(void)
{
    uint64_t boot[5] = {0};
    struct stat network;
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known = file >= 0 && read(file, boot, sizeof boot) > 0 && stat("/proc/self/ns/net", &network) == 0;
    if (file >= 0)
        close(file);
    if (!known)
        return job_id_draw().low; /* Being taken for a host of its own is slower, but never wrong. */
    uint64_t identity = mix64(network.st_ino) ^ geteuid();
    for (size_t i = 0; i < COUNT_OF(boot); i++)
        identity = mix64(identity ^ boot[i]);
    return identity;
}

struct segment_request {
    struct cpu_mask cpus;
    int64_t local_rank;
};

static int64_t stall_due = INT64_MAX;

static void die_unless(bool done)
{
    if (!done)
        die("cannot share memory among this host's %d ranks: %s", job.local_size, reason_of(errno));
}

static void die_unless_rank(int local_rank, bool done)
{
    if (!done && (errno == ECONNRESET || errno == EPIPE)) {
        sleep(LAUNCHER_HEAD_START_SECONDS);
        die("rank %d on %s has died while it started MPI", job_rank_of_local(local_rank), job.host);
    }
    die_unless(done);
}

/* Until a rank has connected, nothing tells whether it is dead or only stopped. */
static void report_stall(int local_rank)
{
    stall_due = INT64_MAX;
    report("rank %d on %s has waited %d s for rank %d to share memory, and goes on waiting. A rank of this host is "
           "stopped, or has died; srun ends the others only with --kill-on-bad-exit",
           job.rank, job.host, (int)settings.stall_time, job_rank_of_local(local_rank));
}

static void await_rank(int link, int local_rank)
{
    while (!socket_await(link, POLLIN, stall_due) && errno == ETIMEDOUT)
        report_stall(local_rank);
}

void segment_send(int link, int local_rank, struct control_message message, int descriptor)
{
    die_unless_rank(local_rank, link_send(link, message, descriptor));
}

int segment_receive(int link, int local_rank, int *descriptor)
{
    struct control_buffer buffer;
    await_rank(link, local_rank);
    die_unless_rank(local_rank, link_receive(link, &buffer, descriptor));
    return buffer.message.value;
}

/* Stores the next connection in `ranks`, if it comes from a rank that has none yet. */
static void accept_rank(int listener, int awaited, int *ranks, struct cpu_mask *all)
{
    await_rank(listener, awaited);
    int link = local_accept(listener, 0);
    if (link < 0 && errno == EACCES)
        return;
    die_unless(link >= 0);
    await_rank(link, awaited);
    struct segment_request request;
    if (TEMP_FAILURE_RETRY(recv(link, &request, sizeof request, 0)) != sizeof request || request.local_rank < 1 ||
        request.local_rank >= job.local_size || ranks[request.local_rank] >= 0) {
        close(link);
        return;
    }
    CPU_OR_S(sizeof request.cpus, all->sets, all->sets, request.cpus.sets);
    ranks[request.local_rank] = link;
}

static void keep_or_close(int link, int *links, int index)
{
    if (links)
        links[index] = link;
    else
        close(link);
}

static int hand_out(const char *name, int *links)
{
    process_allow_descriptors(2 * job.size + PROGRAMS_DESCRIPTORS);
    int listener = local_listen(name, SOCK_SEQPACKET);
    die_unless(listener >= 0);
    int file = shared_file_create("tutti"), *ranks = allocate((size_t)job.local_size, sizeof *ranks);
    die_unless(file >= 0);
    memset(ranks, -1, (size_t)job.local_size * sizeof *ranks);
    struct cpu_mask all = cpus_allowed();
    for (int i = 1; i < job.local_size; i++)
        while (ranks[i] < 0)
            accept_rank(listener, i, ranks, &all);
    job.oversubscribed = cpus_are_oversubscribed(&all, job.local_size);
    struct control_message welcome = {CONTROL_WELCOME, .value = job.oversubscribed};
    for (int i = 1; i < job.local_size; i++) {
        segment_send(ranks[i], i, welcome, file);
        keep_or_close(ranks[i], links, i);
    }
    free(ranks);
    close(listener);
    return file;
}

static int fetch(const char *name, int *links)
{
    int link;
    for (int64_t delay = FIRST_RETRY_MICROSECONDS; (link = local_dial(name, SOCK_SEQPACKET, 0)) < 0; delay *= 2) {
        if (errno == EACCES)
            die("another user holds the socket at which this host's ranks share memory");
        die_unless(errno == ECONNREFUSED);
        if (clock_nanoseconds() >= stall_due)
            report_stall(0);
        delay = min64(delay, LONGEST_RETRY_MICROSECONDS);
        usleep((useconds_t)delay);
    }
    struct segment_request request = {cpus_allowed(), job.local_rank};
    die_unless_rank(0, send(link, &request, sizeof request, MSG_NOSIGNAL) >= 0);
    int file = -1;
    job.oversubscribed = segment_receive(link, 0, &file);
    keep_or_close(link, links, 0);
    return file;
}

/* Any user can list the name. It gives away neither the job's id nor the name that another host is about to take. */
void segment_name_socket(const char *purpose, int number, char name[static SEGMENT_NAME_BYTES])
{
    uint64_t source[] = {job.id.high, job.id.low, (uint64_t)number, (uint64_t)*purpose};
    uint8_t hash[crypto_hash_sha256_BYTES];
    char digits[2 * sizeof hash + 1];
    crypto_hash_sha256(hash, (const uint8_t *)source, sizeof source);
    (void)snprintf(name, SEGMENT_NAME_BYTES, "tutti-%.8s-%s", purpose,
                   sodium_bin2hex(digits, sizeof digits, hash, sizeof hash));
}

int segment_share(int *links)
{
    char name[SEGMENT_NAME_BYTES];
    segment_name_socket("segment", job_host_of(job.rank), name);
    if (settings.stall_time)
        stall_due = clock_nanoseconds() + settings.stall_time * SECOND;
    return (job.local_rank == 0 ? hand_out : fetch)(name, links);
}
