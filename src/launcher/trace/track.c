/* Viewers bind a flow to the event around it, and need events to nest. So a flow starts a nanosecond after its call,
 * and ends one before the end of the call that completes its receive; and no two moments of a track are the same. */
#include "launcher/trace/track.h"

#include "base/memory.h"
#include "launcher/trace/trace_file.h"

#include <stdio.h>
#include <string.h>

static const struct traced_side no_side = {TRACE_ABSENT, TRACE_ABSENT, TRACE_ABSENT, TRACE_ABSENT, 0};

static int64_t add_saturating(int64_t one, int64_t other)
{
    int64_t sum;
    return __builtin_add_overflow(one, max64(other, 0), &sum) ? INT64_MAX : sum;
}

void comm_label_release(struct comm_label *label)
{
    if (!label || --label->users)
        return;
    free(label->json);
    free(label);
}

void track_use_comm(struct track *track, struct comm_label *comm)
{
    struct traced_call *call = track->call;
    if (comm && call->comm) {
        call->has_several_comms |= comm->context != call->comm->context;
    } else if (comm) {
        call->comm = comm;
        comm->users++;
    }
}

/* Of several messages, a call shows what they have in common, and their total size. */
void traced_side_add(struct traced_side *side, struct traced_side message)
{
    if (side->count) {
        if (message.rank != side->rank || message.peer != side->peer)
            message.rank = message.peer = TRACE_ABSENT;
        message.tag = message.tag == side->tag ? message.tag : TRACE_ABSENT;
        message.bytes = add_saturating(side->bytes, message.bytes);
    }
    message.count = side->count + 1;
    *side = message;
}

static void write_argument(const char *key, int64_t value)
{
    if (value >= 0)
        slice_add_number(key, value);
    else if (value != TRACE_ABSENT)
        slice_add_json(key, value == TRACE_ANY ? "\"any\"" : "\"none\"");
}

static void write_side(const struct traced_side *side, const char *const keys[static 5])
{
    write_argument(keys[0], side->rank);
    if (side->peer >= 0 && side->peer != side->rank)
        slice_add_number(keys[1], side->peer);
    write_argument(keys[2], side->tag);
    write_argument(keys[3], side->bytes);
    if (side->count > 1)
        slice_add_number(keys[4], side->count);
}

static void write_call(const struct track *track, const struct traced_call *call)
{
    static const char *const first[] = {"peer", "world_peer", "tag", "bytes", "messages"};
    static const char *const second[] = {"recv_peer", "recv_world_peer", "recv_tag", "recv_bytes", "recv_messages"};
    slice_begin(call->name, (struct moment){track->rank, track->id, call->start}, call->end);
    write_side(call->sent.count ? &call->sent : call->received.count ? &call->received : &call->given, first);
    if (call->sent.count && call->received.count)
        write_side(&call->received, second);
    write_argument("root", call->root);
    if (call->comm && !call->has_several_comms)
        slice_add_json("comm", call->comm->json);
    if (call->error)
        slice_add_number("error", call->error);
    if (call->is_unfinished)
        slice_add_json("unfinished", "true");
    slice_end();
}

static void write_folded(const struct track *track)
{
    slice_begin(track->singles->name, (struct moment){track->rank, track->id, track->singles->start}, track->latest);
    slice_add_number("count", track->polls);
    slice_add_time("in_mpi_us", track->time_inside);
    for (int i = 0; track->tallies[1].name && i < FOLDED_FUNCTIONS && track->tallies[i].name; i++) {
        char *key = format_text("%.*s", (int)strlen(track->tallies[i].name) - 2, track->tallies[i].name + 1);
        slice_add_number(key, track->tallies[i].count);
        free(key);
    }
    slice_end();
}

static void end_run(struct track *track)
{
    if (!track->single_count)
        return;
    if (track->polls > track->single_count)
        write_folded(track);
    for (int i = 0; i < track->single_count; i++) {
        if (track->polls == track->single_count)
            write_call(track, &track->singles[i]);
        comm_label_release(track->singles[i].comm);
    }
    track->polls = track->time_inside = track->single_count = 0;
    memset(track->tallies, 0, sizeof track->tallies);
}

void track_add_polls(struct track *track, const char *name, int64_t count, int64_t time_inside, int64_t time)
{
    if (!track->single_count)
        return;
    int i = 0;
    while (i < FOLDED_FUNCTIONS - 1 && track->tallies[i].name && track->tallies[i].name != name)
        i++;
    track->tallies[i].name = name;
    track->tallies[i].count = add_saturating(track->tallies[i].count, count);
    track->polls = add_saturating(track->polls, count);
    track->time_inside = add_saturating(track->time_inside, time_inside);
    track->latest = max64(track->latest, time);
}

void track_enter(struct track *track, const char *name, int64_t time, bool is_vain)
{
    if (!is_vain)
        end_run(track);
    time = max64(time, track->latest + 1);
    track->latest = time + 1;
    track->call = duplicate(&(struct traced_call){track->call, name, time, .root = TRACE_ABSENT, .is_vain = is_vain,
                                                  .given = no_side, .sent = no_side, .received = no_side},
                            1, sizeof *track->call);
}

struct moment track_departure(const struct track *track)
{
    return (struct moment){track->rank, track->id, track->call->start + 1};
}

int64_t track_earliest_exit(const struct track *track)
{
    int64_t time = 0;
    for (const struct flight *flight = track->call->arrivals; flight; flight = flight->next_received)
        if (flight->is_sent)
            time = max64(time, flight->sent.time + 2);
    return time;
}

void track_exit(struct track *track, int64_t time)
{
    struct traced_call *call = track->call;
    if (!call->is_vain)
        end_run(track);
    call->end = track->latest = max64(max64(time, track_earliest_exit(track)), track->latest + 2);
    track->call = call->outer;
    if (!call->is_vain)
        write_call(track, call);
    for (struct flight *flight; (flight = call->arrivals); flight_drop(flight)) {
        call->arrivals = flight->next_received;
        if (flight->is_sent)
            trace_file_add_flow(flight->sent, (struct moment){track->rank, track->id, call->end - 1});
    }
    if (call->is_vain && track->single_count < TRACE_SINGLE_POLLS)
        track->singles[track->single_count++] = *call;
    else
        comm_label_release(call->comm);
    if (call->is_vain)
        track_add_polls(track, call->name, 1, call->end - call->start, call->end);
    free(call);
}

void track_end(struct track *track, int64_t time)
{
    while (track->call) {
        track->call->is_unfinished = true;
        track_exit(track, time);
    }
    end_run(track);
    free(track);
}
