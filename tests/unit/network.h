/* A network that runs the schedules of all ranks in one process.
 *
 * The network is as strict as MPI allows: no send ends before its receive is posted, a receive spoils its buffer at
 * once, and its data comes only with the next wait. The op is neither commutative nor associative, so a result shows
 * the tree that made it. */
#pragma once

#include "base/memory.h"
#include "collective/algorithms.h"
#include "collective/hosts.h"
#include "collective/parcels.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { WORD = sizeof(uint64_t), FILLER = 0x5a };

struct transfer {
    const struct step *step;
    struct array data; /* the step's, or as much of it as a parcel fills */
    bool matched;
    char *packed; /* what is sent, or has come */
    int depth, hops;
};

struct member {
    struct schedule schedule;
    struct array input, output;
    size_t next_step;
    struct transfer transfers[SCHEDULE_WINDOW + 2];
    int in_flight, depth;
    int hops;            /* the most messages between hosts in one chain that leads here */
    int crossings;       /* messages sent to other hosts */
    uint64_t heard_from; /* a bit for each of the first ranks, if a chain of messages has led from it to this one */
};

enum placement { ONE_HOST, BLOCKS, SUBTREES, UNEVEN, CYCLIC, SCATTERED, PLACEMENTS };
enum { MOST_RANKS = 4096 };

static struct trial {
    int collective;
    int size, root;
    int second_group; /* its first rank, or 0 if there is only one group */
    bool sends_to_self;
    int64_t count;
    int lanes, segments; /* of an allreduce that is to use the pipeline, however small */
    bool oversubscribed, in_place;
    struct op *op;
    struct datatype *type;
    int *ranks;
    struct member *members; /* by rank */
    enum placement placement;
    int width; /* the ranks on a typical host */
    int host_of[MOST_RANKS];
    struct host_layout *hosts;
    int64_t crossings, crossed_bytes;
    char *staging[MOST_RANKS]; /* by host */
    int64_t staged_bytes;      /* written there */
} trial;

static uint64_t seed;

static int random_below(int limit)
{
    return (int)(mix64(++seed) % (uint64_t)limit);
}

static void expect(bool condition, const char *what)
{
    if (!condition)
        fail_msg("%s: collective %d, size %d, root %d, count %lld, extent %lld, crowded %d, in place %d, placement %d, "
                 "width %d",
                 what, trial.collective, trial.size, trial.root, (long long)trial.count, (long long)trial.type->extent,
                 trial.oversubscribed, trial.in_place, trial.placement, trial.width);
}

static int host_of_rank(const void *host_of, int rank)
{
    return ((const int *)host_of)[rank];
}

/* Until remove_hosts. Hosts are named out of order. */
static void place_ranks(enum placement placement, int width)
{
    trial.placement = placement;
    trial.width = width = placement == SUBTREES ? 1 << (31 - __builtin_clz((unsigned)width)) : width;
    int hosts = (trial.size + width - 1) / width, mask = random_below(MOST_RANKS);
    for (int rank = 0, uneven = 0; rank < trial.size; rank++) {
        int host[] = {0, rank / width, rank / width, uneven, rank % hosts, random_below(hosts)};
        trial.host_of[rank] = host[placement] ^ mask;
        uneven += random_below(width) == 0;
    }
    trial.hosts = hosts_create(trial.size, MOST_RANKS, host_of_rank, trial.host_of);
}

static void remove_hosts(void)
{
    for (int rank = 0; rank < trial.size; rank++) {
        free(trial.staging[trial.host_of[rank]]);
        trial.staging[trial.host_of[rank]] = NULL;
    }
    hosts_destroy(trial.hosts);
}

/* All ranks in order, as `place_ranks` has put them. Only some hosts are crowded, and only some have staging. */
static struct team placed_team(int rank)
{
    int count = trial.hosts->count;
    char **staging = &trial.staging[trial.host_of[rank]];
    if (!*staging && trial.host_of[rank] % 3 && trial.count > 4)
        *staging = allocate(2, SEGMENT_BYTES);
    return (struct team){.size = trial.size,
                         .position = rank,
                         .distant = count > 1,
                         .own_host_is_oversubscribed = trial.oversubscribed && trial.host_of[rank] % 2,
                         .hosts = count > 1 && count < trial.size ? trial.hosts : NULL,
                         .staging = {*staging, displace(*staging, SEGMENT_BYTES)}};
}

static void *element(struct array array, int64_t index)
{
    return displace(array.base, array.type->true_lb + index * array.type->extent);
}

static uint64_t word_at(struct array array, int64_t index)
{
    return *(uint64_t *)element(array, index);
}

static char *pack(struct array array)
{
    char *packed = allocate((size_t)array_bytes(array) + 1, 1);
    if (array.type->dense && array.count)
        memcpy(packed, element(array, 0), (size_t)array_bytes(array));
    for (int64_t i = 0; !array.type->dense && i < array.count; i++)
        memcpy(packed + i * WORD, element(array, i), WORD);
    return packed;
}

static void unpack(struct array array, const char *packed)
{
    if (array.type->dense && array.count)
        memcpy(element(array, 0), packed, (size_t)array_bytes(array));
    for (int64_t i = 0; !array.type->dense && i < array.count; i++)
        memcpy(element(array, i), packed + i * WORD, WORD);
}

static void spoil(struct array array)
{
    char *noise = memset(allocate((size_t)array_bytes(array) + 1, 1), FILLER, (size_t)array_bytes(array));
    unpack(array, noise);
    free(noise);
}

static uint64_t symbolic_op(uint64_t left, uint64_t right)
{
    return mix64(3 * left + right);
}

static void combine(struct array out, const void *left, const void *right)
{
    struct array lefts = {(void *)left, out.count, out.type}, rights = {(void *)right, out.count, out.type};
    for (int64_t i = 0; i < out.count; i++)
        *(uint64_t *)element(out, i) = symbolic_op(word_at(lefts, i), word_at(rights, i));
}

static void match(struct member *sender, struct transfer *send, struct member *receiver, struct transfer *receive)
{
    if (receive->step->is_parcel)
        receive->data.count = min64(receive->data.count, send->data.count);
    expect(array_bytes(send->data) == array_bytes(receive->data), "sizes differ");
    receive->packed = pack(send->data);
    receive->depth = send->depth + 1;
    bool crosses = trial.host_of[sender - trial.members] != trial.host_of[receiver - trial.members];
    receive->hops = send->hops + crosses;
    sender->crossings += crosses;
    trial.crossings += crosses;
    trial.crossed_bytes += crosses * array_bytes(send->data);
    receiver->heard_from |= sender->heard_from;
    send->matched = receive->matched = true;
}

static void post(int rank, const struct step *step)
{
    expect(step->rank >= 0 && step->rank < trial.size && (step->rank != rank || trial.sends_to_self), "wrong partner");
    expect(step->remote == ((rank < trial.second_group) != (step->rank < trial.second_group)), "wrong group");
    struct member *self = &trial.members[rank], *partner = &trial.members[step->rank];
    expect(self->in_flight < (int)COUNT_OF(self->transfers), "too many transfers in flight");
    bool sends = step->kind == STEP_SEND;
    struct transfer *own = &self->transfers[self->in_flight++];
    struct array data = step->data;
    if (sends && step->is_parcel)
        data.count = *step->length;
    expect(data.count <= step->data.count, "a parcel overflows");
    *own = (struct transfer){step, data, false, sends ? pack(data) : NULL, self->depth, self->hops};
    if (step->kind == STEP_FOLD)
        expect(op_kernel(trial.op, step->data.type), "fold without a kernel");
    if (step->is_parcel && !sends)
        spoil(array_slice(data, 0, min64(data.count, 64)));
    else if (step->kind == STEP_RECEIVE || (step->kind == STEP_FOLD && step->other != step->data.base))
        spoil(step->data);
    for (struct transfer *other = partner->transfers; other < partner->transfers + partner->in_flight; other++) {
        if (other->matched || other->step->rank != rank || (other->step->kind == STEP_SEND) == sends)
            continue;
        if (sends)
            match(self, own, partner, other);
        else
            match(partner, other, self, own);
        return;
    }
}

static void deliver(const struct transfer *transfer)
{
    const struct step *step = transfer->step;
    if (step->kind == STEP_RECEIVE)
        unpack(transfer->data, transfer->packed);
    else if (step->other_is_left)
        combine(step->data, step->other, transfer->packed);
    else
        combine(step->data, transfer->packed, step->other);
}

static bool finish_transfers(struct member *member)
{
    struct transfer *end = member->transfers + member->in_flight;
    for (struct transfer *transfer = member->transfers; transfer < end; transfer++)
        if (!transfer->matched)
            return false;
    for (struct transfer *transfer = member->transfers; transfer < end; transfer++)
        if (transfer->step->kind != STEP_SEND)
            deliver(transfer);
    for (struct transfer *transfer = member->transfers; transfer < end; transfer++) {
        if (transfer->step->kind == STEP_SEND) {
            char *now = pack(transfer->data);
            expect(!memcmp(now, transfer->packed, (size_t)array_bytes(transfer->data)), "send overwritten");
            free(now);
        }
        member->depth = (int)max64(member->depth, transfer->depth);
        member->hops = (int)max64(member->hops, transfer->hops);
        free(transfer->packed);
    }
    member->in_flight = 0;
    return true;
}

static void report_label(void *context, const struct receipt *receipt, int label)
{
    (void)context;
    expect(label == receipt->label, "wrong label");
}

/* The others on the host may be reading the staging in the last collective, until they have been heard from. */
static void watch_staging(int rank, struct array written)
{
    char *staging = trial.staging[trial.host_of[rank]];
    if (!staging || (uintptr_t)written.base - (uintptr_t)staging >= 2 * (uintptr_t)SEGMENT_BYTES ||
        written.type != datatype_byte)
        return;
    trial.staged_bytes += written.count;
    for (int other = 0; other < min64(64, trial.size); other++)
        expect(trial.host_of[other] != trial.host_of[rank] || trial.members[rank].heard_from >> other & 1,
               "staging written too early");
}

/* Returns whether the rank got any further. */
static bool advance(int rank)
{
    struct member *member = &trial.members[rank];
    size_t before = member->next_step;
    for (; member->next_step < member->schedule.length; member->next_step++) {
        const struct step *step = &member->schedule.steps[member->next_step];
        if (step->kind == STEP_WAIT) {
            if (!finish_transfers(member))
                break;
        } else if (step->kind == STEP_COMBINE) {
            combine(step->data, step->left, step->right);
        } else if (step->kind == STEP_REGROUP) {
            parcels_regroup(step->hop);
        } else if (step->kind == STEP_INSPECT) {
            parcels_inspect(step->hop, report_label, NULL);
        } else if (step->kind == STEP_COPY) {
            watch_staging(rank, step->data);
            expect(array_bytes(step->data) == array_bytes(step->from), "a copy's sizes differ");
            char *packed = pack(step->from);
            unpack(step->data, packed);
            free(packed);
        } else {
            post(rank, step);
        }
    }
    return member->next_step != before;
}

static uint64_t input_word(int position, int64_t index)
{
    return mix64(((uint64_t)position << 32) + (uint64_t)index + 1);
}

static uint64_t tree_word(int first, int width, int end, int64_t index)
{
    if (width == 1)
        return input_word(first, index);
    uint64_t left = tree_word(first, width / 2, end, index);
    return first + width / 2 < end ? symbolic_op(left, tree_word(first + width / 2, width / 2, end, index)) : left;
}

/* One rank runs only when no other can, so that those who do not wait for it get ahead. */
static void run_members(void)
{
    for (int rank = 0; rank < min64(64, trial.size); rank++)
        trial.members[rank].heard_from = (uint64_t)1 << rank;
    int laggard = random_below(trial.size);
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < trial.size; rank++)
            moved |= rank != laggard && advance(rank);
        moved = moved || advance(laggard);
    }
}

static void choose_op_and_type(void)
{
    static struct op users_op;
    static struct datatype scattered[] = {
        {.size = WORD, .lb = 0, .extent = 3 * WORD, .true_lb = WORD, .true_extent = WORD},
        {.size = WORD, .lb = 0, .extent = -2 * WORD, .true_lb = -5 * WORD, .true_extent = WORD},
    };
    int layout = random_below(5);
    trial.op = layout == 2 ? &users_op : object_find(OBJECT_OP, (uintptr_t)MPI_SUM);
    trial.type = layout < 2 ? &scattered[layout] : datatype_named(MPI_UINT64_T);
}
