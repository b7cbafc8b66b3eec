/* Two-phase I/O: collective reads and writes through aggregators.
 *
 * The file is cut into domains of whole blocks, which go to the aggregators round-robin. A round starts at the first
 * byte that any rank has left, and covers at most one domain of each aggregator. Every rank sends each aggregator its
 * runs there. The aggregator serves one rank at a time, so its memory does not grow with their number. */
#include "file/file.h"

#include "base/memory.h"
#include "base/reason.h"
#include "datatype/copy.h"
#include "datatype/device.h"
#include "file/message.h"
#include "file/worker.h"
#include "object/error.h"

enum {
    LARGE_PIECE = 32 << 10,   /* from this size, a system call for each piece costs less than sending it */
    CHEAP_GAP = 8 << 10,      /* reading this much in vain costs about as much as another system call */
    LARGEST_DOMAIN = 1 << 28, /* so that places in a domain fit in 32 bits */
    TAG_RUNS = 0x2f0,
    TAG_DATA
};

/* The part of the file that a rank is about to access. */
struct access_range {
    int64_t first, end, bytes, pieces;
    int64_t must_go_alone;
};

/* Runs, measured from the start of their domain. */
struct domain_runs {
    int32_t at, length, count, stride;
};

/* What a rank has in a domain in one round. */
struct share {
    int32_t run_count, pieces, bytes, first, end;
};

struct run_list {
    struct domain_runs *runs;
    size_t count, capacity;
};

struct two_phase {
    struct file *file;
    bool writes;
    void *base;
    struct datatype *type;
    int64_t stream_offset, bytes, done;
    int error; /* this rank's first */

    int aggregators;
    int64_t domain_size;
    int64_t budget; /* the most that a rank moves in a round */

    struct share *given, *taken; /* by rank: this rank's data in that rank's domain, and the reverse */
    struct run_list own_runs;
    char *packed; /* this round's data, if the type is not direct */
    struct request **requests;
    int request_count;

    /* Only of an aggregator. */
    int64_t domain_start;
    char *domain, *staged;
    uint64_t *written; /* a bit for each byte of `domain` */
    struct run_list client_runs;
};

static void keep_first_error(struct two_phase *exchange, int error)
{
    if (!exchange->error)
        exchange->error = error;
}

static int64_t runs_end(struct runs runs)
{
    return runs.at + (runs.count - 1) * runs.stride + runs.length;
}

/* The part of ascending runs that lies before `end`, or the longest prefix of it that one struct runs can hold. */
static struct runs runs_before(struct runs runs, int64_t end)
{
    if (runs_end(runs) <= end)
        return runs;
    if (runs.at + runs.length > end)
        return (struct runs){runs.at, max64(end - runs.at, 0), 1, 0};
    runs.count = (end - runs.at - runs.length) / runs.stride + 1;
    return runs;
}

static struct access_range range_in_view(const struct view *view, int64_t offset, int64_t bytes, int64_t file_end)
{
    struct access_range range = {0};
    while (range.bytes < bytes) {
        struct runs runs = view_runs_at(view, offset + range.bytes, bytes - range.bytes);
        runs = runs_before(runs, file_end);
        if (!runs.length)
            break;
        if (!range.bytes)
            range.first = runs.at;
        range.end = runs_end(runs);
        range.bytes += runs.count * runs.length;
        range.pieces += runs.count;
    }
    return range;
}

/* A read needs the file's size, which a device does not have, and which some clients never refresh. */
static struct access_range own_range(const struct two_phase *exchange)
{
    const struct file *file = exchange->file;
    int64_t file_end = INT64_MAX;
    if (!exchange->writes && (file_get_size(file, &file_end) || !file_end))
        return (struct access_range){.must_go_alone = true};
    struct access_range range = range_in_view(&file->view, exchange->stream_offset, exchange->bytes, file_end);
    range.must_go_alone = range.bytes < exchange->bytes && file->caching != CACHING_COHERENT;
    return range;
}

static int by_first(const void *left, const void *right)
{
    const struct access_range *one = left, *other = right;
    return (one->first > other->first) - (one->first < other->first);
}

/* The length of the part of the file that the ranks touch, if they should work together; otherwise 0. */
static int64_t span_worth_gathering(struct access_range *ranges, int count)
{
    struct access_range all = {0};
    bool interleaved = false;
    qsort(ranges, (size_t)count, sizeof *ranges, by_first);
    for (const struct access_range *one = ranges; one < ranges + count; one++) {
        if (one->must_go_alone)
            return 0;
        if (!one->bytes)
            continue;
        if (!all.bytes)
            all.first = one->first;
        interleaved |= one->first < all.end;
        all.end = max64(all.end, one->end);
        all.bytes += one->bytes;
        all.pieces += one->pieces;
    }
    return interleaved && all.bytes / all.pieces < LARGE_PIECE ? all.end - all.first : 0;
}

static int aggregator_rank(const struct two_phase *exchange, int64_t domain)
{
    return (int)(domain % exchange->aggregators * exchange->file->comm->size / exchange->aggregators);
}

static bool is_aggregator(const struct two_phase *exchange)
{
    const struct comm *comm = exchange->file->comm;
    int64_t nearest = round_up((int64_t)comm->rank * exchange->aggregators, comm->size) / comm->size;
    return aggregator_rank(exchange, nearest) == comm->rank;
}

static void *buffer_of(struct two_phase *exchange, int64_t bytes)
{
    void *buffer = malloc(memory_size(max64(bytes, 1)));
    if (!buffer)
        keep_first_error(exchange,
                         fail(MPI_ERR_NO_MEM,
                              "no memory for a buffer of %" PRId64 " bytes for %s; lower cb_buffer_size, or %s", bytes,
                              exchange->file->path, memory_advice()));
    return buffer;
}

static void prepare(struct two_phase *exchange, int64_t span)
{
    const struct file *file = exchange->file;
    size_t ranks = (size_t)file->comm->size;
    int64_t block = min64(file->block_size, LARGEST_DOMAIN);
    int64_t largest = max64(min64(file->buffer_size, LARGEST_DOMAIN) / block, 1) * block;
    exchange->aggregators = file->aggregators;
    exchange->domain_size = round_up(min64(span / file->aggregators + 1, largest), block);
    exchange->budget = 2 * exchange->domain_size;
    exchange->given = allocate(ranks, sizeof *exchange->given);
    exchange->taken = allocate(ranks, sizeof *exchange->taken);
    exchange->requests = allocate(2 * (size_t)file->aggregators, sizeof(struct request *));
    if (!exchange->type->direct)
        exchange->packed = buffer_of(exchange, min64(exchange->bytes, exchange->budget));
    if (!is_aggregator(exchange))
        return;
    exchange->domain = buffer_of(exchange, exchange->domain_size);
    exchange->staged = buffer_of(exchange, exchange->domain_size);
    if (exchange->writes)
        exchange->written = buffer_of(exchange, round_up(exchange->domain_size, 64) / 8);
}

static void release(struct two_phase *exchange)
{
    free(exchange->given);
    free(exchange->taken);
    free((void *)exchange->requests);
    free(exchange->own_runs.runs);
    free(exchange->client_runs.runs);
    free(exchange->packed);
    free(exchange->domain);
    free(exchange->staged);
    free(exchange->written);
}

static void reserve(struct run_list *list, size_t count)
{
    if (count <= list->capacity)
        return;
    list->capacity = count + count / 2;
    list->runs = reallocate(list->runs, list->capacity, sizeof *list->runs);
}

/* Where in the file this rank's byte with that number goes. */
static int64_t place_of(const struct two_phase *exchange, int64_t byte)
{
    return byte < exchange->bytes ? view_runs_at(&exchange->file->view, exchange->stream_offset + byte, 1).at
                                  : INT64_MAX;
}

/* Lists this rank's runs from its byte `from` on, as far as they lie before `end` in the domain at `start`. */
static struct share list_share(struct two_phase *exchange, int64_t from, int64_t start, int64_t end)
{
    struct share share = {0};
    struct run_list *list = &exchange->own_runs;
    for (int64_t next = from; next < exchange->bytes; next = from + share.bytes) {
        struct runs runs = view_runs_at(&exchange->file->view, exchange->stream_offset + next, exchange->bytes - next);
        runs = runs_before(runs, end);
        if (!runs.length)
            break;
        struct domain_runs near = {(int32_t)(runs.at - start), (int32_t)runs.length, (int32_t)runs.count,
                                   runs.count > 1 ? (int32_t)runs.stride : 0};
        reserve(list, list->count + 1);
        list->runs[list->count++] = near;
        if (!share.run_count++)
            share.first = near.at;
        share.end = (int32_t)(runs_end(runs) - start);
        share.pieces += near.count;
        share.bytes += near.count * near.length;
    }
    return share;
}

/* Fills in `given` for the round from `start` to at most `limit`, and returns its bytes. */
static int64_t plan_round(struct two_phase *exchange, int64_t start, int64_t limit)
{
    const struct comm *comm = exchange->file->comm;
    int64_t size = exchange->domain_size, bytes = 0;
    memset(exchange->given, 0, (size_t)comm->size * sizeof *exchange->given);
    exchange->own_runs.count = 0;
    for (int64_t i = 0, domain = start / size; i < exchange->aggregators && domain <= (limit - 1) / size;
         i++, domain++) {
        int rank = aggregator_rank(exchange, domain);
        int64_t at = domain * size;
        exchange->given[rank] = list_share(exchange, exchange->done + bytes, at, at + min64(size, limit - at));
        bytes += exchange->given[rank].bytes;
        if (rank == comm->rank)
            exchange->domain_start = at;
    }
    return bytes;
}

static void finish_message(struct two_phase *exchange, struct request *request)
{
    keep_first_error(exchange, file_message_finish(exchange->file, request));
}

static int64_t bytes_of_runs(int32_t count)
{
    return count * (int64_t)sizeof(struct domain_runs);
}

static void mark_written(uint64_t *bits, uint32_t at, uint32_t length)
{
    uint32_t last = at + length - 1;
    uint64_t head = UINT64_MAX << at % 64, tail = UINT64_MAX >> (63 - last % 64);
    for (uint32_t word = at / 64; word < last / 64; word++, head = UINT64_MAX)
        bits[word] |= head;
    bits[last / 64] |= head & tail;
}

/* The first place from `at` on whose bit has this value, or `end`. */
static int64_t find_bit(const uint64_t *bits, bool value, int64_t at, int64_t end)
{
    for (; at < end; at = (at | 63) + 1) {
        uint64_t word = (value ? bits[at / 64] : ~bits[at / 64]) >> at % 64;
        if (word)
            return min64(at + __builtin_ctzll(word), end);
    }
    return end;
}

static void move_range(struct two_phase *exchange, int64_t at, char *memory, int64_t bytes)
{
    int64_t moved = 0;
    if (!exchange->error)
        exchange->error =
            file_move_range(exchange->file, exchange->writes, exchange->domain_start + at, memory, bytes, &moved);
    if (!exchange->error && moved < bytes)
        exchange->error = fail(MPI_ERR_IO, "cannot read %s: it shrank to %" PRId64 " bytes or fewer during the call",
                               exchange->file->path, exchange->domain_start + at + moved);
}

/* Moves one rank's data into or out of the domain. Unless `is_loaded`, a read takes each piece from the file. */
static void move_share(struct two_phase *exchange, const struct domain_runs *list, int count, char *data,
                       bool is_loaded)
{
    for (int i = 0; i < count && !exchange->error; i++) {
        struct domain_runs runs = list[i];
        char *place = exchange->domain + runs.at;
        if (exchange->writes) {
            copy_strided(place, runs.stride, data, runs.length, (size_t)runs.length, (size_t)runs.count);
            for (int32_t j = 0; j < runs.count; j++)
                mark_written(exchange->written, (uint32_t)(runs.at + j * runs.stride), (uint32_t)runs.length);
        } else if (is_loaded) {
            copy_strided(data, runs.length, place, runs.stride, (size_t)runs.length, (size_t)runs.count);
        } else {
            for (int64_t j = 0; j < runs.count; j++)
                move_range(exchange, runs.at + j * runs.stride, data + j * runs.length, runs.length);
        }
        data += (ptrdiff_t)runs.count * runs.length;
    }
}

/* After a failure the messages still go, without data, so that nobody waits for ever. */
static void serve_client(struct two_phase *exchange, int rank, bool is_loaded)
{
    struct share share = exchange->taken[rank];
    reserve(&exchange->client_runs, (size_t)share.run_count);
    struct domain_runs *runs = exchange->client_runs.runs;
    finish_message(exchange,
                   file_message_start(exchange->file, false, rank, TAG_RUNS, runs, bytes_of_runs(share.run_count)));
    if (exchange->writes)
        finish_message(exchange,
                       file_message_start(exchange->file, false, rank, TAG_DATA, exchange->staged, share.bytes));
    move_share(exchange, runs, share.run_count, exchange->staged, is_loaded);
    if (!exchange->writes)
        finish_message(exchange, file_message_start(exchange->file, true, rank, TAG_DATA, exchange->staged,
                                                    exchange->error ? 0 : share.bytes));
}

/* What lies between the pieces is never written: someone else may be writing there. */
static void write_domain(struct two_phase *exchange, int64_t at, int64_t end)
{
    while (at < end && !exchange->error) {
        int64_t hole = find_bit(exchange->written, false, at, end);
        move_range(exchange, at, exchange->domain + at, hole - at);
        at = find_bit(exchange->written, true, hole, end);
    }
}

static void serve_domain(struct two_phase *exchange, const struct domain_runs *own_runs, char *own_data)
{
    const struct comm *comm = exchange->file->comm;
    int64_t first = INT64_MAX, end = 0, worth = 0;
    for (const struct share *share = exchange->taken; share < exchange->taken + comm->size; share++)
        if (share->bytes) {
            first = min64(first, share->first);
            end = max64(end, share->end);
            worth += share->bytes + (int64_t)share->pieces * CHEAP_GAP;
        }
    if (!exchange->domain || !end)
        return;
    bool is_loaded = !exchange->writes && end - first <= worth;
    if (is_loaded)
        move_range(exchange, first, exchange->domain + first, end - first);
    if (exchange->written)
        memset(exchange->written + first / 64, 0, (size_t)((end - 1) / 64 - first / 64 + 1) * sizeof(uint64_t));
    for (int i = 1; i < comm->size; i++) {
        int rank = (comm->rank + i) % comm->size;
        if (exchange->taken[rank].bytes)
            serve_client(exchange, rank, is_loaded);
    }
    move_share(exchange, own_runs, exchange->taken[comm->rank].run_count, own_data, is_loaded);
    if (exchange->writes)
        write_domain(exchange, first, end);
}

/* Every rank starts all its messages before it serves, so an aggregator never waits for another to finish. */
static void exchange_round(struct two_phase *exchange, int64_t first_domain, char *data)
{
    struct domain_runs *runs = exchange->own_runs.runs, *own_runs = NULL;
    char *own_data = NULL;
    exchange->request_count = 0;
    for (int i = 0; i < exchange->aggregators; i++) {
        int rank = aggregator_rank(exchange, first_domain + i);
        struct share share = exchange->given[rank];
        if (!share.bytes)
            continue;
        if (rank == exchange->file->comm->rank) {
            own_runs = runs;
            own_data = data;
        } else {
            exchange->requests[exchange->request_count++] =
                file_message_start(exchange->file, true, rank, TAG_RUNS, runs, bytes_of_runs(share.run_count));
            exchange->requests[exchange->request_count++] =
                file_message_start(exchange->file, exchange->writes, rank, TAG_DATA, data, share.bytes);
        }
        runs += share.run_count;
        data += share.bytes;
    }
    serve_domain(exchange, own_runs, own_data);
    for (int i = 0; i < exchange->request_count; i++)
        finish_message(exchange, exchange->requests[i]);
}

static int run_round(struct two_phase *exchange, int64_t start, int64_t limit)
{
    struct datatype *type = exchange->type;
    int64_t bytes = plan_round(exchange, start, limit);
    char *data = type->direct ? displace(exchange->base, type->true_lb + exchange->done) : exchange->packed;
    if (bytes && !type->direct && exchange->writes)
        datatype_pack(type, exchange->base, exchange->done, data, (size_t)bytes);
    keep_first_error(exchange, device_take_failure());
    if (exchange->error) /* What could not be copied from a GPU must not reach the file. */
        memset(exchange->given, 0, (size_t)exchange->file->comm->size * sizeof *exchange->given);
    struct request *request = NULL;
    int error =
        collective_alltoall(exchange->given, sizeof(struct share), datatype_byte, exchange->taken, sizeof(struct share),
                            datatype_byte, worker_comm(exchange->file), worker_form(FORM_BLOCKING), &request);
    if ((error = worker_finish(error, &request)))
        return error;
    exchange_round(exchange, start / exchange->domain_size, data);
    if (bytes && !type->direct && !exchange->writes)
        datatype_unpack(type, exchange->base, exchange->done, data, (size_t)bytes);
    keep_first_error(exchange, device_take_failure());
    exchange->done += bytes;
    return MPI_SUCCESS;
}

/* Returns only failures to communicate. The others end the rounds, and stay in `exchange`. */
static int run_rounds(struct two_phase *exchange)
{
    enum { START, LIMIT, ALL_WELL, FACTS };
    struct op *least = op_named(MPI_MIN);
    int64_t block = exchange->file->block_size;
    for (;;) {
        int64_t facts[FACTS] = {place_of(exchange, exchange->done),
                                place_of(exchange, exchange->done + exchange->budget), !exchange->error};
        struct request *request = NULL;
        int error = collective_allreduce(MPI_IN_PLACE, facts, FACTS, datatype_named(MPI_INT64_T), least,
                                         worker_comm(exchange->file), worker_form(FORM_BLOCKING), &request);
        if ((error = worker_finish(error, &request)) || !facts[ALL_WELL] || facts[START] == INT64_MAX)
            return error;
        int64_t aligned = facts[LIMIT] / block * block;
        error = run_round(exchange, facts[START], aligned > facts[START] ? aligned : facts[LIMIT]);
        if (error)
            return error;
    }
}

int two_phase_transfer(struct file *file, bool writes, int64_t stream_offset, void *base, struct datatype *type,
                       int64_t bytes, int64_t *moved)
{
    struct two_phase exchange = {
        .file = file, .writes = writes, .base = base, .type = type, .stream_offset = stream_offset, .bytes = bytes};
    struct access_range own = own_range(&exchange), *ranges = allocate((size_t)file->comm->size, sizeof *ranges);
    struct request *request = NULL;
    int error = collective_allgather(&own, sizeof own, datatype_byte, ranges, sizeof own, datatype_byte,
                                     worker_comm(file), worker_form(FORM_INTERNAL), &request);
    error = worker_finish(error, &request);
    int64_t span = error ? 0 : span_worth_gathering(ranges, file->comm->size);
    free(ranges);
    *moved = 0;
    if (error)
        return error;
    if (!span)
        return file_agree(file, independent_transfer(file, writes, stream_offset, base, type, bytes, moved));
    exchange.bytes = own.bytes;
    prepare(&exchange, span);
    error = run_rounds(&exchange);
    release(&exchange);
    if (!error)
        error = file_agree(file, exchange.error);
    if (!error)
        *moved = own.bytes;
    return error;
}
