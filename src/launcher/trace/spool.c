/* Each rank's records are a chain of pieces, in the order of their arrival. The outcomes follow all pieces. */
#include "launcher/trace/spool.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER_BYTES = 8192, BLOCK_OUTCOMES = 128, GROWTH = 16 /* from a record to its event */ };
/* No time or size is greater, and sums of a few such do not overflow. */
#define FIELD_LIMIT ((int64_t)1 << 60)

struct spool_piece {
    int64_t next; /* 0 for the last */
    int64_t length;
};

static struct spool_chain {
    int64_t first, last; /* 0 while it is empty */
    /* For reading. */
    struct spool_piece piece; /* with the length that is left */
    int64_t position, operations;
    uint8_t *buffer, *at, *end;
    int64_t outcomes, block_number; /* where the first is; which are in memory */
    struct traced_outcome *block;
} * chains;

static const struct {
    uint8_t fields;
    bool has_text;
} layouts[TRACE_KINDS] = {
    [TRACE_START] = {1, false},     [TRACE_END] = {1, false},        [TRACE_CLOCK] = {1, false},
    [TRACE_THREAD] = {1, false},    [TRACE_THREAD_NAME] = {1, true}, [TRACE_FUNCTION_NAME] = {1, true},
    [TRACE_COMM] = {3, true},       [TRACE_ENTER] = {2, false},      [TRACE_ENTER_VAIN] = {2, false},
    [TRACE_POLLS] = {5, false},     [TRACE_EXIT] = {1, false},       [TRACE_ERROR] = {1, false},
    [TRACE_ARGUMENTS] = {5, false}, [TRACE_SEND] = {5, false},       [TRACE_POST] = {5, false},
    [TRACE_RECEIVED] = {6, false},  [TRACE_UNSEEN] = {6, false},     [TRACE_WITHDRAWN] = {1, false},
};

int spool_error;
static int file, rank_count;
static int64_t size;

static bool write_at(int64_t offset, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = pwrite(file, (const char *)bytes + done, length - done, offset + (int64_t)done);
        if (written < 0) {
            spool_error = spool_error ? spool_error : errno;
            return false;
        }
        done += (size_t)written;
    }
    return true;
}

static void read_at(int64_t offset, void *bytes, size_t length)
{
    ssize_t got = pread(file, bytes, length, offset);
    if (got < 0 && !spool_error)
        spool_error = errno;
    memset((char *)bytes + max64(got, 0), 0, length - (size_t)max64(got, 0));
}

void spool_open(int empty_file, int ranks)
{
    file = empty_file;
    rank_count = ranks;
    chains = allocate_zeroed((size_t)ranks, sizeof *chains);
    size = sizeof(struct spool_piece);
    spool_error = 0;
}

void spool_close(void)
{
    for (int rank = 0; rank < rank_count; rank++) {
        free(chains[rank].buffer);
        free(chains[rank].block);
    }
    free(chains);
    close(file);
}

void spool_append(int rank, const void *bytes, size_t length)
{
    struct spool_chain *chain = &chains[rank];
    struct spool_piece piece = {.length = (int64_t)length};
    if (spool_error || !write_at(size, &piece, sizeof piece) ||
        !write_at(size + (int64_t)sizeof piece, bytes, length) ||
        (chain->last && !write_at(chain->last, &size, sizeof size)))
        return;
    chain->first = chain->first ? chain->first : size;
    chain->last = size;
    size += (int64_t)(sizeof piece + length);
}

static void refill(struct spool_chain *chain)
{
    size_t kept = (size_t)(chain->end - chain->at);
    chain->at = memmove(chain->buffer, chain->at, kept);
    chain->end = chain->at + kept;
    while (chain->end < chain->buffer + BUFFER_BYTES && (chain->piece.length || chain->piece.next)) {
        if (!chain->piece.length) {
            chain->position = chain->piece.next + (int64_t)sizeof chain->piece;
            read_at(chain->piece.next, &chain->piece, sizeof chain->piece);
        }
        int64_t length = min64(chain->piece.length, chain->buffer + BUFFER_BYTES - chain->end);
        read_at(chain->position, chain->end, (size_t)length);
        chain->position += length;
        chain->piece.length -= length;
        chain->end += length;
    }
}

static bool take_field(struct spool_chain *chain, int64_t *field)
{
    uint64_t bits = 0;
    for (int shift = 0; shift < 64 && chain->at < chain->end; shift += 7) {
        uint8_t byte = *chain->at++;
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *field = min64(max64((int64_t)(bits >> 1 ^ -(bits & 1)), -FIELD_LIMIT), FIELD_LIMIT);
            return true;
        }
    }
    return false;
}

bool spool_read(int rank, struct trace_record *record)
{
    struct spool_chain *chain = &chains[rank];
    if (chain->end - chain->at < TRACE_RECORD_MAX)
        refill(chain);
    if (chain->at == chain->end || *chain->at >= TRACE_KINDS)
        return false;
    record->kind = *chain->at++;
    int count = layouts[record->kind].fields;
    for (int i = 0; i < count; i++)
        if (!take_field(chain, &record->fields[i]))
            return false;
    chain->operations += record->kind == TRACE_SEND || record->kind == TRACE_POST;
    if (!layouts[record->kind].has_text)
        return true;
    int64_t length = record->fields[count - 1];
    if (length < 0 || length > min64(TRACE_TEXT_MAX, chain->end - chain->at))
        return false;
    *(char *)mempcpy(record->text, chain->at, (size_t)length) = '\0';
    chain->at += length;
    return true;
}

struct traced_outcome *spool_outcome(int rank, int64_t back)
{
    struct spool_chain *chain = &chains[rank];
    if (back < 0 || back >= chain->operations)
        return NULL;
    int64_t number = chain->operations - 1 - back, bytes = BLOCK_OUTCOMES * sizeof *chain->block;
    if (number / BLOCK_OUTCOMES != chain->block_number) {
        /* One that cannot be saved may leave an older state behind, with flights that are gone. */
        if (!write_at(chain->outcomes + chain->block_number * bytes, chain->block, (size_t)bytes))
            return NULL;
        chain->block_number = number / BLOCK_OUTCOMES;
        read_at(chain->outcomes + chain->block_number * bytes, chain->block, (size_t)bytes);
    }
    return &chain->block[number % BLOCK_OUTCOMES];
}

static void rewind_chain(struct spool_chain *chain)
{
    chain->piece = (struct spool_piece){.next = chain->first};
    chain->at = chain->end = chain->buffer;
    chain->operations = 0;
}

static void find_outcomes(int rank)
{
    struct trace_record record;
    const int64_t *fields = record.fields;
    while (spool_read(rank, &record)) {
        struct traced_outcome *outcome;
        if (record.kind == TRACE_WITHDRAWN && (outcome = spool_outcome(rank, fields[0])))
            outcome->state = OUTCOME_WITHDRAWN;
        if ((record.kind == TRACE_RECEIVED || record.kind == TRACE_UNSEEN) &&
            (outcome = spool_outcome(rank, fields[5])))
            *outcome = (struct traced_outcome){OUTCOME_RECEIVED, (int)fields[1], (int)fields[2], (int)fields[3],
                                               .bytes = fields[4]};
    }
}

/* Once the records have filled the disk, the first of them fill it again as events. The rest then read as chains' ends.
 */
static void make_room(void)
{
    struct spool_piece piece;
    int64_t kept = sizeof piece;
    for (; kept < size / GROWTH; kept += (int64_t)sizeof piece + piece.length)
        read_at(kept, &piece, sizeof piece);
    (void)!ftruncate(file, kept);
}

void spool_seal(void)
{
    if (spool_error)
        make_room();
    for (int rank = 0; rank < rank_count; rank++) {
        struct spool_chain *chain = &chains[rank];
        chain->buffer = allocate(BUFFER_BYTES, 1);
        chain->block = allocate_zeroed(BLOCK_OUTCOMES, sizeof *chain->block);
        chain->outcomes = size;
        rewind_chain(chain);
        find_outcomes(rank);
        size += round_up(chain->operations, BLOCK_OUTCOMES) * (int64_t)sizeof *chain->block;
        rewind_chain(chain);
    }
}
