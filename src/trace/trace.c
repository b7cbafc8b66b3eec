/* An observer that writes job/trace_records.h. The library's lock guards the ring. */
#include "trace/trace.h"

#include "base/clock.h"
#include "base/reason.h"
#include "job/link.h"
#include "job/peers.h"
#include "job/trace_records.h"
#include "message/core/request.h"
#include "observe/traffic.h"

#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    STRETCH_BYTES = TRACE_RING_BYTES / 4, /* between two calls for the agent */
    FULL_NAP_US = 200,
    NAPS_PER_CALL = 5000,
    POLLS_AGE = 100 * MILLISECOND /* Older counts get a record, in case the agent never sees this rank end. */
};

static struct trace_ring *ring; /* null while nothing is recorded */
static uint8_t *cursor, *stretch_end;
static uint32_t lap_start;                                       /* what `head` is at the ring's first byte */
static int64_t skew;                                             /* the agent's clock less this one */
static int64_t latest_time, latest_id;                           /* in the records */
static int latest_thread, thread_count;                          /* these count from 1 */
static uint16_t function_numbers[2 * FUNCTIONS], function_count; /* likewise */
static struct {
    const struct comm *comm;
    uint64_t context;
} comm_slots[TRACE_COMM_SLOTS];

struct traced_thread {
    int number;
    int vain_polls; /* in a row, as far as they get events of their own */
    int64_t counting_since;
    const struct call *entered; /* the innermost that has its ENTER */
    bool has_traffic;           /* since the last ENTER */
};

/* The thread that is recording, and its call. It is looked up once for a call, since that is slow in a library. */
static struct traced_thread *own;
static const struct call *own_call;

void trace_stop(void)
{
    if (ring)
        munmap(ring, TRACE_MAPPING_BYTES);
    ring = NULL;
}

static inline uint32_t head(void)
{
    return lap_start + (uint32_t)(cursor - ring->bytes);
}

/* Calls for the agent, and waits until another stretch fits. Once the agent has gone, nobody reads the ring. */
static COLD void end_stretch(void)
{
    uint8_t *edge = ring->bytes + TRACE_RING_BYTES;
    if (cursor >= edge) {
        cursor = mempcpy(ring->bytes, edge, (size_t)(cursor - edge));
        lap_start += TRACE_RING_BYTES;
    }
    stretch_end = ring->bytes + round_up(cursor - ring->bytes + 1, STRETCH_BYTES);
    atomic_store_explicit(&ring->head, head(), memory_order_release);
    uint32_t needed = head() + STRETCH_BYTES + TRACE_RECORD_MAX;
    int error = errno;
    bool has_agent = job_call_for_drain();
    for (int naps = 1; has_agent && needed - atomic_load_explicit(&ring->tail, memory_order_acquire) > TRACE_RING_BYTES;
         naps++) {
        usleep(FULL_NAP_US);
        has_agent = naps % NAPS_PER_CALL || job_call_for_drain();
    }
    errno = error;
}

static inline void publish(uint8_t *end)
{
    cursor = end;
    if (unlikely(end >= stretch_end))
        end_stretch();
    else
        atomic_store_explicit(&ring->head, head(), memory_order_release);
}

static NOINLINE void put(enum trace_kind kind, const int64_t *fields, size_t count)
{
    publish(trace_put(cursor, kind, fields, count));
}

static COLD void put_with_text(enum trace_kind kind, const int64_t *fields, size_t count, const char *text)
{
    size_t length = strnlen(text, TRACE_TEXT_MAX);
    publish(mempcpy(trace_put_field(trace_put(cursor, kind, fields, count), (int64_t)length), text, length));
}

static inline uint8_t *begin_timed(enum trace_kind kind, int64_t time)
{
    int64_t step = time - latest_time;
    latest_time = time;
    return trace_put_step(trace_put(cursor, kind, NULL, 0), step);
}

static inline void find_thread(const struct call *call)
{
    static _Thread_local struct traced_thread thread;
    if (call != own_call) {
        own_call = call;
        own = &thread;
    }
}

static COLD void switch_thread(void)
{
    bool is_new = !own->number;
    latest_thread = own->number = is_new ? ++thread_count : own->number;
    put(TRACE_THREAD, TRACE_FIELDS(own->number - 1));
    char name[17] = "";
    if (is_new && prctl(PR_GET_NAME, name) == 0)
        put_with_text(TRACE_THREAD_NAME, NULL, 0, name);
}

static inline void claim_stream(void)
{
    if (unlikely(own->number != latest_thread))
        switch_thread();
}

static inline int function_number(const struct call *call)
{
    uint16_t *number = &function_numbers[2 * call->function->id + !!(call->function->flags & CALL_IS_WIDE)];
    if (unlikely(!*number)) {
        *number = ++function_count;
        put_with_text(TRACE_FUNCTION_NAME, NULL, 0, call->name);
    }
    return *number - 1;
}

/* Successive programs of a rank have the same contexts, but not the same job. */
static COLD void define_comm(int slot, const struct comm *comm, uint64_t context)
{
    char name[MPI_MAX_OBJECT_NAME];
    object_get_name(&comm->object, "", name, &(int){0});
    comm_slots[slot].comm = comm;
    comm_slots[slot].context = context;
    put_with_text(TRACE_COMM, TRACE_FIELDS(slot, (int64_t)(mix64(context ^ job.first_id.low) >> 4)), name);
}

static inline int comm_slot(const struct comm *comm, bool is_partitioned)
{
    uint64_t context = comm->context | (is_partitioned ? CONTEXT_PARTITIONED : 0);
    int slot = (int)((abi_slot(comm->object.handle) + is_partitioned) % TRACE_COMM_SLOTS);
    if (unlikely(comm_slots[slot].comm != comm || comm_slots[slot].context != context))
        define_comm(slot, comm, context);
    return slot;
}

static NOINLINE void record_polls(struct trace_poll_row *row)
{
    for (struct trace_polls *polls = row->polls; polls < row->polls + TRACE_POLL_FUNCTIONS && polls->count; polls++) {
        put(TRACE_POLLS, TRACE_POLL_FIELDS(row->thread, polls));
        polls->count = 0;
    }
}

static struct trace_poll_row *own_row(void)
{
    return &ring->rows[(own->number - 1) % TRACE_POLL_ROWS];
}

static void count_poll(const struct call *call)
{
    int function = function_number(call);
    struct trace_poll_row *row = own_row();
    struct trace_polls *polls = row->polls;
    while (polls < row->polls + TRACE_POLL_FUNCTIONS && polls->count && polls->function != function)
        polls++;
    if (polls == row->polls + TRACE_POLL_FUNCTIONS || row->thread != own->number - 1 ||
        call->ended_at - own->counting_since > POLLS_AGE) {
        record_polls(row);
        row->thread = own->number - 1;
        own->counting_since = call->ended_at;
        polls = row->polls;
    }
    int64_t earlier = polls->count ? polls->time_inside : 0;
    *polls = (struct trace_polls){function, polls->count + 1, earlier + call->ended_at - call->began_at,
                                  call->ended_at + skew};
}

static inline void end_run_of_polls(void)
{
    if (unlikely(own->vain_polls >= TRACE_SINGLE_POLLS))
        record_polls(own_row());
    own->vain_polls = 0;
}

static bool is_shown(const struct call *call)
{
    return !(call->function->flags & CALL_IS_INTERNAL);
}

/* A poll is entered only once it is known to be worth an event. */
static inline ALWAYS_INLINE void enter_alone(const struct call *call, enum trace_kind kind)
{
    own->entered = call;
    own->has_traffic = false;
    if (!is_shown(call))
        return;
    if (kind == TRACE_ENTER)
        end_run_of_polls();
    int function = function_number(call);
    publish(trace_put_field(begin_timed(kind, call->began_at), function));
}

static NOINLINE void enter(const struct call *call, enum trace_kind kind)
{
    if (unlikely(call->outer && own->entered != call->outer))
        enter(call->outer, TRACE_ENTER);
    enter_alone(call, kind);
}

static inline ALWAYS_INLINE void enter_once(const struct call *call)
{
    find_thread(call);
    claim_stream();
    if (own->entered == call)
        return;
    if (unlikely(call->outer))
        enter(call, TRACE_ENTER);
    else
        enter_alone(call, TRACE_ENTER);
}

/* Small fields go in one store, the size in two bytes. */
static inline uint8_t *put_message(enum trace_kind kind, int slot, int rank, int peer, int tag, int64_t bytes)
{
    if (likely((unsigned)(slot | rank | peer | tag) < 64 && (uint64_t)bytes < 8192)) {
        uint64_t small = (unsigned)(slot | rank << 8 | peer << 16 | tag << 24), size = (uint64_t)bytes << 1;
        uint64_t word = htole64(kind | small << 9 | ((size & 0x7f) | 0x80) << 40 | size >> 7 << 48);
        return (uint8_t *)memcpy(cursor, &word, sizeof word) + 7;
    }
    uint8_t *at = trace_put_field(trace_put_field(trace_put(cursor, kind, NULL, 0), slot), rank);
    return trace_put_field(trace_put_field(trace_put_field(at, peer), tag), bytes);
}

static void on_traffic(const struct traffic *traffic)
{
    static const uint8_t kinds[] = {[TRAFFIC_SEND] = TRACE_SEND,
                                    [TRAFFIC_POST] = TRACE_POST,
                                    [TRAFFIC_RECEIVED] = TRACE_RECEIVED,
                                    [TRAFFIC_UNSEEN] = TRACE_UNSEEN};
    if (!ring)
        return;
    if (traffic->call) {
        enter_once(traffic->call);
        own->has_traffic = true;
    }
    if (unlikely(traffic->kind == TRAFFIC_WITHDRAWN)) {
        put(TRACE_WITHDRAWN, TRACE_FIELDS(latest_id - traffic->id));
        return;
    }
    int slot = comm_slot(traffic->comm, traffic->is_partitioned);
    int peer = peer_is_external(traffic->peer) ? TRACE_ABSENT : traffic->peer;
    uint8_t *at = put_message(kinds[traffic->kind], slot, traffic->rank, peer, traffic->tag, traffic->bytes);
    if (traffic->kind <= TRAFFIC_POST)
        latest_id = traffic->id;
    else
        at = trace_put_field(at, latest_id - traffic->id);
    publish(at);
}

static int64_t rank_argument(const struct call *call, enum role role)
{
    int64_t rank = call_number(call, role, 0);
    if (!call_has(call, role))
        return TRACE_ABSENT;
    return rank >= 0 ? rank : rank == MPI_PROC_NULL ? TRACE_NOBODY : rank == MPI_ANY_SOURCE ? TRACE_ANY : TRACE_ABSENT;
}

static NOINLINE void record_arguments(const struct call *call)
{
    const struct comm *comm = call_object(call, ARG_COMM);
    enum role peer = call_has(call, ARG_DEST) ? ARG_DEST : call_has(call, ARG_SOURCE) ? ARG_SOURCE : ARG_TARGET_RANK;
    enum role tag_role = call_has(call, ARG_SEND_TAG) ? ARG_SEND_TAG : ARG_RECEIVE_TAG;
    int64_t tag = call_number(call, tag_role, 0), bytes = TRACE_ABSENT;
    tag = !call_has(call, tag_role) ? TRACE_ABSENT : tag < 0 ? TRACE_ANY : tag;
    if (call_has(call, ARG_SEND_BUFFER) || call_has(call, ARG_RECEIVE_BUFFER))
        bytes = call_bytes(call, ARG_SEND_BUFFER);
    if (!bytes)
        bytes = call_bytes(call, ARG_RECEIVE_BUFFER);
    put(TRACE_ARGUMENTS, TRACE_FIELDS(comm ? comm_slot(comm, false) : TRACE_ABSENT, rank_argument(call, peer),
                                      rank_argument(call, ARG_ROOT), tag, bytes));
}

static inline void describe(const struct call *call)
{
    const uint64_t shown = 1U << ARG_COMM | 1U << ARG_SEND_BUFFER | 1U << ARG_RECEIVE_BUFFER | 1U << ARG_TARGET_RANK;
    if (call->roles & shown && !own->has_traffic && is_shown(call))
        record_arguments(call);
}

static void before(struct call *call)
{
    if (!ring || call->function->flags & CALL_POLLS)
        return;
    enter_once(call);
    describe(call);
}

/* Also a test of requests that were all over before. */
static bool has_found_nothing(const struct call *call)
{
    const int *flag = call_pointer(call, ARG_FLAG);
    if (call->error || (flag && !*flag))
        return !call->error;
    if (call->function->flags & CALL_COMPLETES_REQUESTS)
        return !call_next_completed(call, &(int){0});
    for (int i = 0; i < call_request_count(call); i++)
        if (call_request(call, i) && call_request(call, i)->phase == REQUEST_COMPLETE)
            return false;
    return !flag;
}

static COLD void record_probed(const struct call *call)
{
    const MPI_Status *status = call_pointer(call, ARG_STATUS);
    if (status->MPI_SOURCE >= 0)
        put(TRACE_ARGUMENTS,
            TRACE_FIELDS(TRACE_ABSENT, status->MPI_SOURCE, TRACE_ABSENT, status->MPI_TAG, status_bytes(status)));
}

static void after(struct call *call)
{
    if (!ring)
        return;
    find_thread(call);
    own_call = NULL; /* Another thread's call may get its address. */
    bool is_entered = own->entered == call, is_vain = !is_entered && has_found_nothing(call);
    if (is_vain && own->vain_polls >= TRACE_SINGLE_POLLS) {
        count_poll(call);
        return;
    }
    claim_stream();
    if (!is_entered) {
        enter(call, is_vain ? TRACE_ENTER_VAIN : TRACE_ENTER);
        describe(call);
    }
    own->entered = call->outer;
    if (!is_shown(call))
        return;
    if (is_vain)
        own->vain_polls++;
    else
        end_run_of_polls();
    unsigned id = call->function->id;
    if (unlikely(call->error))
        put(TRACE_ERROR, TRACE_FIELDS(call->error));
    else if (id == FUNCTION_Probe || (id == FUNCTION_Iprobe && !is_vain))
        record_probed(call);
    else if (id == FUNCTION_Comm_set_name)
        memset(comm_slots, 0, sizeof comm_slots);
    publish(begin_timed(TRACE_EXIT, call->ended_at));
}

static void map_ring(void)
{
    int file = job_fetch_trace_file();
    if (file < 0)
        return;
    ring = mmap(NULL, TRACE_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                (off_t)job.local_rank * TRACE_MAPPING_BYTES);
    if (ring == MAP_FAILED)
        die("cannot map the shared memory for --trace: %s", reason_of(errno));
    close(file);
    cursor = ring->bytes + ring->head % TRACE_RING_BYTES;
    lap_start = ring->head - ring->head % TRACE_RING_BYTES;
    end_stretch();
}

void trace_start(void)
{
    static struct observer observer = {before, after, .wants_times = true};
    bool is_first = !job.rejoins;
    map_ring();
    if (!ring || !is_first)
        return;
    pthread_atfork(NULL, NULL, trace_stop);
    skew = job_clock_offsets().to_agent;
    latest_time = call_current() ? call_current()->began_at : clock_nanoseconds();
    latest_thread = -1;
    put(TRACE_START, TRACE_FIELDS(latest_time + skew));
    traffic_listen(on_traffic);
    calls_observe(&observer);
}
