/* Collects what the profile's page shows. It sends no message between ranks, and its memory grows with the call sites
 * and the peers, but not with the length of the job. */
#include "runtime/profile_details.h"

#include "base/clock.h"
#include "base/memory.h"
#include "job/details.h"
#include "job/job.h"
#include "job/link.h"
#include "message/core/lateness.h"
#include "message/p2p/completion.h"
#include "observe/arguments.h"
#include "observe/traffic.h"
#include "window/window.h"

#include <stdio.h>
#include <string.h>

enum {
    MEETINGS_KEPT = 512,            /* 25 KB a rank, also at the root; a sum over them is good to about 5% */
    IDLE_RECEIVE = 5 * MICROSECOND, /* a short receive that takes longer has been spinning */
    SHORT_MESSAGE_BYTES = 1024,
};

/* Which ranks the blocks of a collective's send buffer are for. */
enum addressees { TO_NOBODY, TO_ROOT, TO_EACH, TO_NEIGHBORS };

struct site_record {
    struct site_detail detail;
    uint8_t addressees;
    bool meets, has_source;
};

struct kept_meeting {
    struct meeting meeting;
    double priority, time;
};

/* What each start of a persistent collective adds. */
struct tally_list {
    struct tally *tallies;
    size_t count;
};

static bool is_running;
static int64_t started_at, last_met_at;
static struct site_record **sites; /* by their numbers */
static size_t site_room;
static struct tally *tallies; /* a hash table; a free slot has no count */
static size_t tally_room, tally_count;
static struct tally_list *patterns; /* by the slots of the requests */
static size_t pattern_room;
static struct tally_list *recording;  /* takes the tallies instead */
static struct kept_meeting *meetings; /* a heap, with the lowest priority first */
static int meeting_count;
static double dropped_priority; /* the highest so far */

static _Thread_local struct own_call {
    uint64_t key; /* of the collective that it starts; or 0 */
    int members, flags;
    int sender; /* of the first message that it has received; or ANY */
    bool got_long_message;
} own;

static struct tally *slot_for(const struct tally *tally)
{
    size_t at = (size_t)mix64((uint64_t)tally->index << 32 | (uint64_t)tally->subject << 3 | (uint64_t)tally->kind);
    for (;; at++) {
        struct tally *slot = &tallies[at & (tally_room - 1)];
        if (!slot->count ||
            (slot->index == tally->index && slot->subject == tally->subject && slot->kind == tally->kind))
            return slot;
    }
}

static void add_tally(enum tally_kind kind, int subject, int index, int64_t amount)
{
    if (recording) {
        if (!(recording->count & (recording->count - 1)))
            recording->tallies = reallocate(recording->tallies, 2 * recording->count + 1, sizeof(struct tally));
        recording->tallies[recording->count++] = (struct tally){kind, subject, index, 1, amount};
        return;
    }
    if (2 * tally_count >= tally_room) {
        struct tally *old = tallies;
        size_t old_room = tally_room;
        tally_room = tally_room ? 2 * tally_room : DETAILS_PER_MESSAGE;
        tallies = allocate_zeroed(tally_room, sizeof *tallies);
        for (size_t i = 0; i < old_room; i++)
            if (old[i].count)
                *slot_for(&old[i]) = old[i];
        free(old);
    }
    struct tally key = {kind, subject, index, 0, 0}, *slot = slot_for(&key);
    if (!slot->count) {
        *slot = key;
        tally_count++;
    }
    slot->count++;
    slot->amount += min64(amount, INT64_MAX - slot->amount);
}

static void add_for_peer(enum tally_kind kind, int subject, int peer, int64_t amount)
{
    if (peer >= 0 && peer < job.size)
        add_tally(kind, subject, peer, amount);
}

static void add_size(enum size_series series, int64_t bytes)
{
    add_tally(TALLY_SIZE, series, bytes > 0 ? 64 - __builtin_clzll((uint64_t)bytes) : 0, max64(bytes, 0));
}

static int peer_in(const struct comm *comm, int64_t rank)
{
    return comm && rank >= 0 && rank < comm->peer_count ? group_peer(comm->peers, (int)rank) : ANY;
}

static enum call_class class_of(const struct call *call)
{
    if (call->function->flags & CALL_IS_COLLECTIVE)
        return CLASS_COLLECTIVE;
    if (call_has(call, ARG_FILE) || strstr(call->name, "_File_"))
        return CLASS_FILE;
    if (call_has(call, ARG_WIN) || strstr(call->name, "_Win_"))
        return CLASS_WINDOW;
    if (call_has(call, ARG_SOURCE) || call_has(call, ARG_RECEIVE_BUFFER))
        return strstr(call->name, "ack") ? CLASS_OTHER : CLASS_RECEIVE; /* MPI_Pack and MPI_Unpack */
    if (call->function->flags & (CALL_COMPLETES_REQUESTS | CALL_POLLS))
        return CLASS_WAIT;
    return call_has(call, ARG_DEST) || call_has(call, ARG_PARTITION) ? CLASS_SEND : CLASS_OTHER;
}

/* Beside the collective operations, these are the calls in which ranks commonly wait for each other. */
static bool meets_others(const struct call *call)
{
    static const uint16_t others[] = {FUNCTION_Win_fence,          FUNCTION_Win_create,
                                      FUNCTION_Win_allocate,       FUNCTION_Win_allocate_shared,
                                      FUNCTION_Win_create_dynamic, FUNCTION_Win_free,
                                      FUNCTION_Comm_dup,           FUNCTION_Comm_split,
                                      FUNCTION_Comm_split_type,    FUNCTION_Comm_create,
                                      FUNCTION_Cart_create,        FUNCTION_Dist_graph_create_adjacent,
                                      FUNCTION_File_open,          FUNCTION_Comm_idup,
                                      FUNCTION_Comm_idup_with_info};
    bool meets = call->function->flags & CALL_IS_COLLECTIVE;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        meets |= call->function->id == others[i];
    return meets;
}

/* NO_SITE stands for all sites past the limit. */
static struct site_record *record_of(struct call *call)
{
    site_id site = call_site(call) < DETAIL_SITES_LIMIT ? call_site(call) : NO_SITE;
    for (; site_room <= site; site_room++) {
        sites = site_room & (site_room - 1) ? sites : reallocate(sites, 2 * site_room + 1, sizeof(void *));
        sites[site_room] = NULL;
    }
    if (sites[site])
        return sites[site];
    struct site_record *record = sites[site] = allocate_zeroed(1, sizeof *record);
    struct call_site place = call_site_named(site);
    record->detail = (struct site_detail){(int)site, site ? (int)class_of(call) : CLASS_OTHER, .offset = place.offset};
    (void)snprintf(record->detail.call, sizeof record->detail.call, "%s", place.call);
    (void)snprintf(record->detail.file, sizeof record->detail.file, "%s", place.file);
    if (site == NO_SITE)
        return record;
    bool is_rooted = call_has(call, ARG_ROOT), scatters = is_rooted && strcasestr(call->name, "scatter");
    record->meets = meets_others(call);
    record->has_source = scatters || strcasestr(call->name, "bcast");
    record->addressees = strcasestr(call->name, "neighbor_")              ? TO_NEIGHBORS
                         : scatters || strcasestr(call->name, "alltoall") ? TO_EACH
                         : is_rooted && strcasestr(call->name, "gather")  ? TO_ROOT
                                                                          : TO_NOBODY;
    return record;
}

static struct comm *comm_of(const struct call *call)
{
    const struct win *win = call_object(call, ARG_WIN);
    return win ? win->comm : call_object(call, ARG_COMM);
}

/* Priority sampling (Duffield, Lund and Thorup): `time` over a random number in (0, 1]. That number comes from the key,
 * and `time` includes the computing before the call, so all members tend to keep the same operations. */
static void keep_meeting(struct meeting meeting, int64_t time)
{
    struct kept_meeting kept = {meeting, .time = (double)max64(time, 1)};
    kept.priority = kept.time * 0x1p32 / ((double)(uint32_t)meeting.key + 1);
    int at = meeting_count;
    if (meeting_count < MEETINGS_KEPT) {
        for (meeting_count++; at && meetings[(at - 1) / 2].priority > kept.priority; at = (at - 1) / 2)
            meetings[at] = meetings[(at - 1) / 2];
        meetings[at] = kept;
        return;
    }
    double lowest = kept.priority < meetings->priority ? kept.priority : meetings->priority;
    dropped_priority = lowest > dropped_priority ? lowest : dropped_priority;
    if (kept.priority <= lowest)
        return;
    at = 0;
    for (int child = 1; child < MEETINGS_KEPT; at = child, child = 2 * at + 1) {
        child += child + 1 < MEETINGS_KEPT && meetings[child + 1].priority < meetings[child].priority;
        if (meetings[child].priority >= kept.priority)
            break;
        meetings[at] = meetings[child];
    }
    meetings[at] = kept;
}

/* A new communicator must not seem to have waited since the start: its operations would crowd out all others. */
static void keep_arrival(struct meeting meeting, struct comm *comm)
{
    int64_t previous_at = comm && comm->profiled.met_at ? comm->profiled.met_at : min64(last_met_at, meeting.began_at);
    keep_meeting(meeting, meeting.ended_at - max64(previous_at, started_at));
    last_met_at = meeting.ended_at;
    if (comm)
        comm->profiled.met_at = meeting.ended_at;
}

/* Members make these calls in one order. The parts of a split may share a context, but not their first member. */
static struct own_call number_meeting(const struct call *call, const struct site_record *record, struct comm *comm)
{
    if (comm->group->has_external_peers || comm->peers->has_external_peers)
        return (struct own_call){0};
    uint64_t first = (uint64_t)min64(group_peer(comm->group, 0), group_peer(comm->peers, 0));
    int64_t root = call_number(call, ARG_ROOT, MPI_PROC_NULL);
    bool is_source = record->has_source && root == (comm_is_inter(comm) ? MPI_ROOT : comm->rank);
    struct own_call meeting = {mix64(mix64(mix64(comm->context) + first) + ++comm->profiled.meetings),
                               .members = comm->size + (comm_is_inter(comm) ? comm->peer_count : 0),
                               .flags = (is_source ? MEETING_IS_SOURCE : 0) |
                                        (record->addressees == TO_NEIGHBORS ? MEETING_OF_NEIGHBORS : 0)};
    for (int i = 0; record->addressees == TO_NEIGHBORS && comm->neighbors && i < comm->neighbors->source_count; i++)
        add_for_peer(TALLY_NEIGHBOR, 0, peer_in(comm, comm->neighbors->sources[i]), 0);
    return meeting;
}

/* Fortran and GPU buffers wrap requests. */
static struct request *collective_within(const struct request *handed_out)
{
    const struct request *request = handed_out ? request_unwrapped(handed_out) : NULL;
    return request && request_is_collective(request) ? (struct request *)request : NULL;
}

static struct tally_list *pattern_of(const struct request *request)
{
    size_t slot = abi_slot(request->object.handle);
    if (slot >= pattern_room) {
        patterns = reallocate(patterns, 2 * slot + 1, sizeof *patterns);
        memset(patterns + pattern_room, 0, (2 * slot + 1 - pattern_room) * sizeof *patterns);
        pattern_room = 2 * slot + 1;
    }
    return &patterns[slot];
}

static struct meeting meeting_of(const struct transfer *transfer, int64_t began_at, int64_t ended_at, int site)
{
    return (struct meeting){
        transfer->sequence, began_at, ended_at, 0, site, transfer->awaited, (int)transfer->signature & MEETING_FLAGS};
}

static void note_meeting(struct call *call, int site)
{
    struct comm *comm = comm_of(call);
    struct meeting meeting = {own.key, call->began_at, call->ended_at, 0, site, own.members, own.flags};
    bool has_request = call->function->flags & (CALL_IS_NONBLOCKING | CALL_IS_PERSISTENT);
    enum role role = call_has(call, ARG_SECOND_NEW) ? ARG_SECOND_NEW : ARG_NEW;
    struct request *request = has_request ? collective_within(call_object(call, role)) : NULL;
    if (request) { /* It is no transfer, so that part of it can say which operation it is. */
        request->transfer.sequence = own.key;
        request->transfer.awaited = own.members;
        request->transfer.signature = (uint32_t)own.flags;
    }
    if (!own.key || call->function->flags & CALL_IS_PERSISTENT)
        return;
    meeting.flags |= MEETING_ARRIVES | (has_request ? 0 : MEETING_WAITS);
    keep_arrival(meeting, comm);
}

static void note_starts(const struct call *call, int site)
{
    for (int i = 0; i < call_request_count(call); i++) {
        struct request *request = collective_within(call_request(call, i));
        if (!request)
            continue;
        const struct tally_list *pattern = pattern_of(request);
        for (size_t j = 0; j < pattern->count; j++)
            add_tally(pattern->tallies[j].kind, pattern->tallies[j].subject, pattern->tallies[j].index,
                      pattern->tallies[j].amount);
        if (!request->transfer.sequence)
            continue;
        request->transfer.sequence = mix64(request->transfer.sequence + 1);
        struct meeting meeting = meeting_of(&request->transfer, call->began_at, call->ended_at, site);
        meeting.flags |= MEETING_ARRIVES;
        keep_arrival(meeting, request->comm);
    }
}

static void note_blocks(const struct call *call, enum addressees addressees, const struct comm *comm)
{
    struct call_buffer buffers[MOST_CALL_BUFFERS];
    if (!addressees || !comm || !call_buffers(call, buffers) || !buffers->is_read ||
        (addressees != TO_EACH && buffers->role != ARG_SEND_BUFFER) ||
        (addressees == TO_NEIGHBORS && !comm->neighbors) || (call_has(call, ARG_ROOT) && buffers->is_written))
        return;
    int count = addressees == TO_ROOT   ? 1
                : addressees == TO_EACH ? comm->peer_count
                                        : comm->neighbors->destination_count;
    bool is_divided = buffers->blocks == 1 && (addressees == TO_EACH || strstr(call->name, "alltoall"));
    for (int i = 0; i < count; i++) {
        struct call_block block = call_block(buffers, buffers->blocks > 1 ? i : 0);
        int64_t bytes = block.count * block.type->size / (is_divided ? count : 1);
        int peer = peer_in(comm, addressees == TO_ROOT   ? call_number(call, ARG_ROOT, 0)
                                 : addressees == TO_EACH ? i
                                                         : comm->neighbors->destinations[i]);
        if (bytes && peer != job.rank)
            add_for_peer(TALLY_SENT, 0, peer, bytes);
    }
}

static void note_bytes(const struct call *call, const struct site_record *record)
{
    bool is_one_sided = call_has(call, ARG_TARGET_DISP);
    if ((!is_one_sided && record->detail.class != CLASS_COLLECTIVE) ||
        !(call_has(call, ARG_SEND_BUFFER) || call_has(call, ARG_RECEIVE_BUFFER)) ||
        call_number(call, ARG_TARGET_RANK, 0) == MPI_PROC_NULL)
        return;
    int64_t sent = call_bytes(call, ARG_SEND_BUFFER), received = call_bytes(call, ARG_RECEIVE_BUFFER);
    add_size(is_one_sided ? SIZES_ONE_SIDED : SIZES_COLLECTIVE, sent ? sent : received);
    note_blocks(call, record->addressees, comm_of(call));
    int target = is_one_sided ? peer_in(comm_of(call), call_number(call, ARG_TARGET_RANK, 0)) : ANY;
    if (sent)
        add_for_peer(TALLY_SENT, 0, target, sent);
    if (received)
        add_for_peer(TALLY_FETCHED, 0, target, received);
}

static void record_pattern(const struct call *call, const struct site_record *record)
{
    const struct request *request = collective_within(call_object(call, ARG_NEW));
    if (!request)
        return;
    recording = pattern_of(request);
    recording->count = 0;
    note_bytes(call, record);
    recording = NULL;
}

/* A probe has no request, and a wait for any may end with another than the one that it has watched. */
static void note_lateness(const struct call *call, int site)
{
    const struct lateness *lateness = lateness_own();
    int64_t time = call->ended_at - call->began_at;
    int id = call->function->id;
    if (lateness->ended_at && lateness->collective) {
        struct meeting meeting = meeting_of(&lateness->label, call->began_at, lateness->ended_at, site);
        meeting.flags = (meeting.flags & MEETING_OF_NEIGHBORS) | MEETING_WAITS;
        keep_meeting(meeting, time);
    } else if (lateness->ended_at) {
        add_for_peer(TALLY_LATE, site, lateness->peer, lateness->ended_at - call->began_at);
    } else if (lateness->has_idled && (id == FUNCTION_Probe || id == FUNCTION_Mprobe)) {
        const MPI_Status *status = call_pointer(call, ARG_STATUS);
        int64_t source = status != MPI_STATUS_IGNORE ? status->MPI_SOURCE : call_number(call, ARG_SOURCE, 0);
        add_for_peer(TALLY_LATE, site, peer_in(comm_of(call), source), time);
    } else if (lateness->awaited || (id == FUNCTION_Recv && !own.got_long_message && time > IDLE_RECEIVE)) {
        add_for_peer(TALLY_LATE, site, own.sender, time);
    }
}

static void on_traffic(const struct traffic *traffic)
{
    if (is_running && traffic->kind == TRAFFIC_SEND) {
        add_size(SIZES_TWO_SIDED, traffic->bytes);
        add_for_peer(TALLY_SENT, 0, traffic->peer, traffic->bytes);
    } else if (traffic->kind == TRAFFIC_RECEIVED && own.sender == ANY) {
        own.sender = traffic->peer;
        own.got_long_message = traffic->bytes > SHORT_MESSAGE_BYTES;
    }
}

static void before(struct call *call)
{
    if (!is_running)
        return;
    const struct site_record *record = record_of(call);
    struct comm *comm = record->meets ? comm_of(call) : NULL;
    own = comm ? number_meeting(call, record, comm) : (struct own_call){0};
    own.sender = ANY;
    lateness_reset();
}

/* Time in a callback's call is part of the outer one's, unless that never returns. */
static struct site_record *add_time(struct call *call, int64_t ended_at)
{
    struct site_record *record = record_of(call);
    int64_t time = call->outer ? 0 : ended_at - max64(call->began_at, started_at);
    record->detail.count++;
    record->detail.time += time;
    if (time <= record->detail.longest)
        return record;
    record->detail.longest = time;
    const struct comm *comm = call_object(call, ARG_COMM);
    char name[MPI_MAX_OBJECT_NAME] = "";
    if (comm)
        object_get_name(&comm->object, "", name, &(int){0});
    (void)snprintf(record->detail.comm, sizeof record->detail.comm, "%.127s", name);
    return record;
}

static void after(struct call *call)
{
    if (!is_running || call->function->flags & CALL_INITIALIZES)
        return;
    const struct site_record *record = add_time(call, call->ended_at);
    if (!call->error) {
        (call->function->flags & CALL_IS_PERSISTENT ? record_pattern : note_bytes)(call, record);
        if (record->meets)
            note_meeting(call, record->detail.site);
        else if (call->function->flags & CALL_STARTS_REQUESTS)
            note_starts(call, record->detail.site);
        else if (record->detail.class <= CLASS_WAIT && !call->outer)
            note_lateness(call, record->detail.site);
    }
    own.key = 0;
}

void profile_details_start(void)
{
    static struct observer observer = {before, after, .wants_times = true};
    if (!job_wants_details())
        return;
    if (!started_at)
        traffic_listen(on_traffic);
    is_running = lateness_is_wanted = true;
    started_at = clock_nanoseconds();
    meetings = allocate(MEETINGS_KEPT, sizeof *meetings);
    calls_observe(&observer);
}

/* Ranks that are done wait here for the rest. The key's lower half gives it the highest priority. */
static void note_finalize(struct call *call)
{
    int64_t now = clock_nanoseconds();
    int site = add_time(call, now)->detail.site;
    keep_meeting(
        (struct meeting){(uint64_t)1 << 32, call->began_at, now, 0, site, job.size, MEETING_ARRIVES | MEETING_WAITS},
        now - started_at);
}

static void send_meetings(void)
{
    struct meeting part[DETAILS_PER_MESSAGE];
    int64_t offset = job_clock_offsets().to_root;
    for (int i = 0, count = 0; i < meeting_count; i++) {
        double weight = dropped_priority > meetings[i].time ? dropped_priority / meetings[i].time : 1;
        part[count] = meetings[i].meeting;
        part[count].began_at += offset;
        part[count].ended_at += offset;
        part[count++].weight = (int64_t)((weight < 1e12 ? weight : 1e12) * MEETING_UNIT);
        if (count == DETAILS_PER_MESSAGE || i == meeting_count - 1) {
            job_send_details(&(struct details){.meetings = part, .meeting_count = count});
            count = 0;
        }
    }
}

void profile_details_stop(void)
{
    if (!is_running)
        return;
    is_running = lateness_is_wanted = false;
    if (call_current())
        note_finalize(call_current());
    for (size_t i = 0; i < site_room; i++) {
        if (sites[i] && sites[i]->detail.count)
            job_send_details(&(struct details){&sites[i]->detail, .site_count = 1});
        free(sites[i]);
    }
    size_t count = 0;
    for (size_t i = 0; i < tally_room; i++)
        if (tallies[i].count)
            tallies[count++] = tallies[i];
    for (size_t i = 0; i < count; i += DETAILS_PER_MESSAGE)
        job_send_details(&(struct details){.tallies = tallies + i,
                                           .tally_count = (int)min64((int64_t)(count - i), DETAILS_PER_MESSAGE)});
    send_meetings();
    while (pattern_room)
        free(patterns[--pattern_room].tallies);
    free(patterns);
    free(sites);
    free(tallies);
    free(meetings);
    patterns = NULL;
    sites = NULL;
    tallies = NULL;
    site_room = tally_room = tally_count = 0;
    dropped_priority = meeting_count = 0;
}
