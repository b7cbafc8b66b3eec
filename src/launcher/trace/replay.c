/* The ranks take turns, in the order of time, and one that receives waits until the send has been replayed. So only
 * the messages in flight are in memory. Clocks are aligned only to within a network's latency: where a message would
 * still arrive before it is sent, its receiver's clock is put forward, and then falls back slowly. */
#include "launcher/trace/replay.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/words.h"
#include "launcher/trace/spool.h"
#include "launcher/trace/trace_file.h"
#include "launcher/trace/track.h"

enum {
    TURN = MILLISECOND,
    FALL_DIVISOR = 1024, /* faster than any clock drifts, and too slow to show in a call's length */
    IDLE_TRACKS = 256,   /* of a rank, in memory: a program may go through any number of threads */
    RECORDS_PER_LOOK = 1 << 16
};
#define TIME_LIMIT ((int64_t)1 << 60)

static struct rank_replay {
    int rank;
    bool is_done, has_offset;
    int64_t clock, offset;    /* the agent's time, and the root's less that */
    int64_t lead, lead_as_of; /* by how much it has been put forward */
    struct flight *awaited;
    struct track *tracks; /* the current one is first */
    struct words functions;
    struct comm_label *comms[TRACE_COMM_SLOTS];
} * replays;
static int rank_count;
static int64_t origin_time;

static int64_t bounded(int64_t time)
{
    return min64(max64(time, 0), TIME_LIMIT);
}

static int64_t time_of(const struct rank_replay *replay, int64_t clock)
{
    return bounded(clock + replay->offset + replay->lead - origin_time);
}

static int64_t take_step(struct rank_replay *replay, int64_t step)
{
    replay->clock = min64(max64(replay->clock + step, -TIME_LIMIT), TIME_LIMIT);
    int64_t fall = (replay->clock - replay->lead_as_of) / FALL_DIVISOR;
    if (fall > 0) {
        replay->lead = max64(0, replay->lead - fall);
        replay->lead_as_of = replay->clock;
    }
    return time_of(replay, replay->clock);
}

static void set_offset(struct rank_replay *replay, int64_t offset)
{
    if (replay->has_offset) /* The clock never steps back. */
        replay->lead = bounded(replay->lead + replay->offset - offset);
    replay->offset = offset;
}

/* Viewers take a thread with a process's number for that process's first, so tracks have higher numbers. */
static struct track **find_track(struct rank_replay *replay, int64_t thread, int64_t *id)
{
    *id = ((thread & INT32_MAX) + 1) * rank_count + replay->rank;
    struct track **place = &replay->tracks;
    for (int idle = 0; *place && (*place)->id != *id;) {
        struct track *track = *place;
        if (track->call || ++idle <= IDLE_TRACKS || track->single_count) {
            place = &track->next;
        } else {
            *place = track->next;
            track_end(track, 0);
        }
    }
    return place;
}

static void switch_thread(struct rank_replay *replay, int64_t thread)
{
    int64_t id;
    struct track **place = find_track(replay, thread, &id), *track = *place;
    if (track)
        *place = track->next;
    else
        track = duplicate(&(struct track){.rank = replay->rank, .id = id}, 1, sizeof *track);
    track->next = replay->tracks;
    replay->tracks = track;
}

static void end_program(struct rank_replay *replay, int64_t time)
{
    for (struct track *track; (track = replay->tracks); track_end(track, time))
        replay->tracks = track->next;
    for (int slot = 0; slot < TRACE_COMM_SLOTS; slot++) {
        comm_label_release(replay->comms[slot]);
        replay->comms[slot] = NULL;
    }
    for (int i = 0; i < replay->functions.count; i++)
        free(replay->functions.items[i]);
    free(replay->functions.items);
    replay->functions = (struct words){0};
}

static const char *function_name(const struct rank_replay *replay, int64_t number)
{
    return number >= 0 && number < replay->functions.count ? replay->functions.items[number] : "\"?\"";
}

static void define_comm(struct rank_replay *replay, const struct trace_record *record)
{
    struct comm_label **place = &replay->comms[(uint64_t)record->fields[0] % TRACE_COMM_SLOTS];
    comm_label_release(*place);
    int64_t context = record->fields[1];
    char *json = *record->text ? trace_file_quote(record->text) : format_text("\"unnamed %08x\"", (unsigned)context);
    *place = duplicate(&(struct comm_label){1, context, json}, 1, sizeof **place);
}

static bool is_replayed(int64_t rank)
{
    return rank >= 0 && rank < rank_count;
}

static void on_send(struct rank_replay *replay, const struct comm_label *comm, struct traced_side message)
{
    traced_side_add(&replay->tracks->call->sent, message);
    const struct traced_outcome *outcome = spool_outcome(replay->rank, 0);
    if (outcome && outcome->state != OUTCOME_WITHDRAWN && is_replayed(message.peer) && !replays[message.peer].is_done)
        flights_send((struct flight_route){comm->context, replay->rank, (int)message.peer, (int)message.tag},
                     track_departure(replay->tracks));
}

/* Posts are paired in their own order, whichever completes first. One that never completes still takes its message. */
static void on_post(struct rank_replay *replay, const struct comm_label *comm, struct traced_side message)
{
    struct traced_outcome *outcome = spool_outcome(replay->rank, 0);
    if (outcome && outcome->state == OUTCOME_RECEIVED)
        message = (struct traced_side){outcome->rank, outcome->peer, outcome->tag, .bytes = outcome->bytes};
    traced_side_add(&replay->tracks->call->received, message);
    if (!outcome || outcome->state == OUTCOME_WITHDRAWN || !is_replayed(message.peer) || message.tag < 0)
        return;
    struct flight *flight =
        flights_post((struct flight_route){comm->context, (int)message.peer, replay->rank, (int)message.tag});
    if (outcome->state == OUTCOME_RECEIVED)
        outcome->flight = flight;
    else
        flight_drop(flight);
}

static struct flight *take_flight(const struct rank_replay *replay, int64_t back)
{
    struct traced_outcome *outcome = spool_outcome(replay->rank, back);
    struct flight *flight = outcome ? outcome->flight : NULL;
    if (flight)
        outcome->flight = NULL;
    return flight;
}

static void on_received(struct rank_replay *replay, struct traced_side message, int64_t back)
{
    struct traced_call *call = replay->tracks->call;
    if (!call->has_posted)
        traced_side_add(&call->received, message);
    struct flight *flight = take_flight(replay, back);
    if (!flight)
        return;
    flight->next_received = call->arrivals;
    call->arrivals = flight;
    if (!flight->is_sent && is_replayed(message.peer) && !replays[message.peer].is_done)
        replay->awaited = flight;
}

static void on_call_record(struct rank_replay *replay, const struct trace_record *record)
{
    const int64_t *fields = record->fields;
    struct track *track = replay->tracks;
    if (record->kind == TRACE_EXIT) {
        int64_t time = take_step(replay, fields[0]);
        replay->lead = bounded(replay->lead + max64(0, track_earliest_exit(track) - time));
        track_exit(track, time);
        return;
    }
    if (record->kind == TRACE_ERROR) {
        track->call->error = fields[0];
        return;
    }
    struct comm_label *comm = fields[0] < 0 ? NULL : replay->comms[fields[0] % TRACE_COMM_SLOTS];
    struct traced_side message = {fields[1], fields[2], fields[3], .bytes = fields[4]};
    track_use_comm(track, comm);
    if (record->kind == TRACE_ARGUMENTS) {
        track->call->root = fields[2];
        track->call->given = message;
        track->call->given.peer = TRACE_ABSENT;
    } else if (comm && record->kind == TRACE_SEND) {
        on_send(replay, comm, message);
    } else if (comm && record->kind == TRACE_POST) {
        track->call->has_posted = true;
        on_post(replay, comm, message);
    } else if (record->kind == TRACE_RECEIVED) {
        on_received(replay, message, fields[5]);
    }
}

static void on_record(struct rank_replay *replay, const struct trace_record *record)
{
    const int64_t *fields = record->fields;
    struct track *track = replay->tracks;
    switch (record->kind) {
    case TRACE_START:
    case TRACE_END:
        end_program(replay, take_step(replay, fields[0] - replay->clock));
        replay->has_offset = true;
        break;
    case TRACE_CLOCK:
        set_offset(replay, fields[0]);
        break;
    case TRACE_THREAD:
        switch_thread(replay, fields[0]);
        break;
    case TRACE_THREAD_NAME:
        if (track) {
            char *name = trace_file_quote(record->text);
            trace_file_name_thread(replay->rank, track->id, name);
            free(name);
        }
        break;
    case TRACE_FUNCTION_NAME:
        words_add(&replay->functions, trace_file_quote(record->text));
        break;
    case TRACE_COMM:
        define_comm(replay, record);
        break;
    case TRACE_ENTER:
    case TRACE_ENTER_VAIN:
        if (track)
            track_enter(track, function_name(replay, fields[1]), take_step(replay, fields[0]),
                        record->kind == TRACE_ENTER_VAIN);
        break;
    case TRACE_POLLS:
        if ((track = *find_track(replay, fields[0], &(int64_t){0})))
            track_add_polls(track, function_name(replay, fields[1]), fields[2], fields[3], time_of(replay, fields[4]));
        break;
    case TRACE_UNSEEN: {
        struct flight *flight = take_flight(replay, fields[5]);
        if (flight)
            flight_drop(flight);
        break;
    }
    case TRACE_WITHDRAWN:
        break;
    default:
        if (track && track->call)
            on_call_record(replay, record);
    }
}

static bool is_held_up(struct rank_replay *replay)
{
    if (replay->awaited && replay->awaited->is_sent)
        replay->awaited = NULL;
    return replay->awaited;
}

/* Returns how many records it has taken. */
static int take_turn(struct rank_replay *replay, int64_t horizon, int64_t end)
{
    struct trace_record record;
    int count = 0;
    for (; count < RECORDS_PER_LOOK && !is_held_up(replay) && time_of(replay, replay->clock) <= horizon; count++) {
        if (!spool_read(replay->rank, &record)) {
            end_program(replay, end);
            replay->is_done = true;
            break;
        }
        on_record(replay, &record);
    }
    return count;
}

/* The rank that is furthest behind among those that can go on, or else among all that are left; or null. */
static struct rank_replay *find_last(void)
{
    struct rank_replay *last = NULL;
    for (struct rank_replay *replay = replays; replay < replays + rank_count; replay++) {
        if (replay->is_done)
            continue;
        int order = last ? is_held_up(replay) - is_held_up(last) : -1;
        if (order < 0 || (!order && time_of(replay, replay->clock) < time_of(last, last->clock)))
            last = replay;
    }
    return last;
}

void replay(int ranks, int64_t origin, int64_t end, bool (*must_stop)(void))
{
    rank_count = ranks;
    origin_time = origin;
    replays = allocate_zeroed((size_t)ranks, sizeof *replays);
    for (int rank = 0; rank < ranks; rank++)
        replays[rank].rank = rank;
    int64_t unlooked = 0;
    for (struct rank_replay *last; (last = find_last());) {
        last->awaited = NULL; /* If all wait, a send was not recorded. */
        int64_t horizon = time_of(last, last->clock) + TURN;
        for (int rank = 0; rank < ranks; rank++)
            if (!replays[rank].is_done)
                unlooked += take_turn(&replays[rank], horizon, end - origin);
        if (unlooked >= RECORDS_PER_LOOK && must_stop())
            break;
        unlooked %= RECORDS_PER_LOOK;
    }
    for (int rank = 0; rank < ranks; rank++)
        end_program(&replays[rank], time_of(&replays[rank], replays[rank].clock));
    flights_clear();
    free(replays);
}
