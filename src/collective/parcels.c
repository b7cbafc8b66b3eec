/* The all-to-all that collects small blocks by host.
 *
 * Each host's members form groups. For every group, one member of each host collects what that host has for it, and
 * sends it in one parcel to a member of the group, who hands it out. These duties go round, so all have about as much
 * to do. Groups are whole hosts if that keeps parcels small, and single ranks at the other extreme. */
#include "collective/parcels.h"

#include "base/memory.h"
#include "collective/algorithms.h"
#include "collective/hosts.h"

#include <string.h>

enum { HOPS = 3 };

static int label_at(const struct parcel *parcel)
{
    uint16_t label;
    memcpy(&label, parcel->bytes + parcel->length, sizeof label);
    return label;
}

static int64_t record_bytes(const struct hop *hop, int label)
{
    return LABEL_BYTES + (label <= hop->limit ? label : 0);
}

static void move_records(const struct hop *hop, struct parcel *to, struct parcel *from)
{
    int64_t start = from->length;
    for (int record = 0; record < from->run; record++)
        from->length += record_bytes(hop, label_at(from));
    memcpy(to->bytes + to->length, from->bytes + start, (size_t)(from->length - start));
    to->length += from->length - start;
}

void parcels_regroup(const struct hop *hop)
{
    struct parcels sources = hop[-1].received;
    for (struct parcel *from = sources.first; from < sources.end; from++)
        from->length = 0;
    for (struct parcel *to = hop->sent.first; to < hop->sent.end; to++) {
        to->length = 0;
        for (int turn = 0; turn < to->run; turn++)
            for (struct parcel *from = sources.first; from < sources.end; from++)
                move_records(hop, to, from);
    }
}

void parcels_inspect(const struct hop *hop, void (*report)(void *context, const struct receipt *receipt, int label),
                     void *context)
{
    const struct receipt *receipt = hop->receipts;
    for (struct parcel *parcel = hop->received.first; parcel < hop->received.end; parcel++) {
        parcel->length = 0;
        for (int64_t record = 0; record < parcel->records; record++, receipt++) {
            int label = label_at(parcel);
            if (label != receipt->label)
                report(context, receipt, label);
            parcel->length += record_bytes(hop, label);
        }
    }
}

/* One member's view. Other hosts are named by their distance ahead of its own. */
struct routing {
    struct schedule *schedule;
    const struct team *team;
    int slot, host, group_size;
    struct run here, group; /* slots */
    struct hop *hops;
};

static struct run slots_ahead(const struct routing *routing, int64_t distance)
{
    const struct host_layout *hosts = routing->team->hosts;
    return hosts_slots(hosts, (int)((routing->host + distance) % hosts->count));
}

static int64_t groups_in(const struct routing *routing, struct run slots)
{
    return (slots.count + routing->group_size - 1) / routing->group_size;
}

/* The member of `host` that collects for the group which is `number` in its order: its own groups, then the next
 * host's, and so on. */
static int64_t collector_of(struct run host, int64_t number)
{
    return host.first + number % host.count;
}

static void add(struct parcels *parcels, int64_t slot, int64_t records, int64_t run)
{
    *parcels->end++ = (struct parcel){.records = records, .slot = (int)slot, .run = (int)run};
}

/* The first hop, and the sending side of the second. */
static void route_outgoing(const struct routing *routing)
{
    struct hop *hops = routing->hops;
    struct run here = routing->here;
    int64_t hosts = routing->team->hosts->count, number = 0;
    for (int64_t member = 0; member < here.count; member++)
        add(&hops[0].sent, here.first + member, 0, 0);
    for (int64_t distance = 0; distance < hosts; distance++) {
        struct run there = slots_ahead(routing, distance);
        for (int64_t first = 0; first < there.count; first += routing->group_size) {
            int64_t size = min64(routing->group_size, there.count - first), collector = collector_of(here, number++);
            hops[0].sent.first[collector - here.first].records += size;
            if (collector == routing->slot)
                add(&hops[1].sent, there.first + first + (hosts - distance) % hosts % size, size * here.count, size);
        }
    }
    for (int64_t member = 0; member < here.count; member++)
        add(&hops[0].received, here.first + member, hops[0].sent.first[routing->slot - here.first].records, 1);
}

/* The receiving side of the second hop, and the third. The hosts ahead take turns among the group's members. */
static void route_incoming(const struct routing *routing)
{
    struct hop *hops = routing->hops;
    struct run group = routing->group;
    int64_t before = 0; /* the groups that a host serves before those here */
    for (int64_t member = 0; member < group.count; member++)
        add(&hops[2].received, group.first + member, 0, 0);
    for (int64_t distance = 1; distance < routing->team->hosts->count; distance++)
        before += groups_in(routing, slots_ahead(routing, distance));
    for (int64_t distance = 0; distance < routing->team->hosts->count; distance++) {
        struct run there = slots_ahead(routing, distance);
        int64_t number = (distance ? before : 0) + (group.first - routing->here.first) / routing->group_size;
        before -= distance ? groups_in(routing, there) : 0;
        hops[2].received.first[distance % group.count].records += there.count;
        if (group.first + distance % group.count == routing->slot)
            add(&hops[1].received, collector_of(there, number), group.count * there.count, there.count);
    }
    for (int64_t member = 0; member < group.count; member++)
        add(&hops[2].sent, group.first + member, hops[2].received.first[routing->slot - group.first].records, 1);
}

/* Gives each parcel room for full records, in one piece of scratch. One that this member sends itself stays put. */
static void find_room(const struct routing *routing, struct parcels all)
{
    int64_t record = LABEL_BYTES + routing->hops->limit, records = 0;
    for (struct parcel *parcel = all.first; parcel < all.end; parcel++)
        records += parcel->records;
    char *room = schedule_bytes(routing->schedule, records * record).base, *kept = NULL;
    for (struct parcel *parcel = all.first; parcel < all.end; room = displace(room, parcel++->records * record)) {
        parcel->bytes = room;
        if (parcel->records && parcel->slot == routing->slot) {
            parcel->bytes = kept ? kept : room;
            kept = kept ? NULL : room;
        }
    }
}

/* Members exchange in the turn that is the sum of their slots, as in plan_exchange, so waiting cannot deadlock. */
static void plan_hop(const struct routing *routing, const struct hop *hop)
{
    const struct team *team = routing->team;
    const struct parcel **by_turn = allocate_zeroed(2 * (size_t)team->size, sizeof(struct parcel *));
    for (int receives = 0; receives < 2; receives++) {
        struct parcels parcels = receives ? hop->received : hop->sent;
        for (const struct parcel *parcel = parcels.first; parcel < parcels.end; parcel++)
            if (parcel->records && parcel->slot != routing->slot)
                by_turn[2 * (((int64_t)parcel->slot + routing->slot) % team->size) + receives] = parcel;
    }
    for (int64_t at = 0; at < 2 * (int64_t)team->size; at++) {
        const struct parcel *parcel = by_turn[at];
        if (parcel) {
            struct array room = {parcel->bytes, parcel->records * (LABEL_BYTES + hop->limit), datatype_byte};
            struct step *step = schedule_transfer(routing->schedule, at % 2 ? STEP_RECEIVE : STEP_SEND, team,
                                                  hosts_rank_in(team->hosts, parcel->slot), room);
            step->is_parcel = true;
            step->length = &parcel->length;
        }
        if (at % 2)
            schedule_pace(routing->schedule);
    }
    schedule_wait(routing->schedule);
    free(by_turn);
}

/* Copies the block of the member in `slot` into the parcel's next record, or out of it. */
static struct receipt copy_record(const struct routing *routing, const struct row *row, int64_t slot,
                                  struct parcel *parcel, bool packs)
{
    int rank = hosts_rank_in(routing->team->hosts, (int)slot);
    struct array block = row_block(row, rank);
    uint16_t label =
        slot == routing->slot || array_bytes(block) > routing->hops->limit ? LABEL_DIRECT : array_bytes(block);
    struct array place = {displace(parcel->bytes, parcel->length + LABEL_BYTES), label, datatype_byte};
    if (packs && !routing->schedule->lacking)
        memcpy(parcel->bytes + parcel->length, &label, sizeof label);
    if (label && label != LABEL_DIRECT)
        schedule_copy(routing->schedule, packs ? place : block, packs ? block : place);
    parcel->length += record_bytes(routing->hops, label);
    return (struct receipt){rank, label};
}

static void pack(const struct routing *routing, const struct row *row)
{
    for (int64_t distance = 0, number = 0; distance < routing->team->hosts->count; distance++) {
        struct run there = slots_ahead(routing, distance);
        for (int64_t member = 0; member < there.count; member++) {
            int64_t collector = collector_of(routing->here, number + member / routing->group_size);
            copy_record(routing, row, there.first + member,
                        &routing->hops[0].sent.first[collector - routing->here.first], true);
        }
        number += groups_in(routing, there);
    }
}

static void unpack(const struct routing *routing, const struct row *row)
{
    struct hop *hop = &routing->hops[HOPS - 1];
    struct receipt *receipt = hop->receipts =
        schedule_notes(routing->schedule, (size_t)routing->team->size, sizeof *receipt);
    for (int64_t member = 0; member < routing->group.count; member++) {
        for (int64_t distance = member; distance < routing->team->hosts->count; distance += routing->group.count) {
            struct run there = slots_ahead(routing, distance);
            for (int64_t slot = there.first; slot < there.first + there.count; slot++)
                *receipt++ = copy_record(routing, row, slot, &hop->received.first[member], false);
        }
    }
}

void plan_exchange_by_hosts(struct schedule *schedule, const struct team *team, const struct row *outgoing,
                            const struct row *incoming, int limit, int group_size)
{
    int slot = hosts_slot_of(team->hosts, team->position), host = hosts_holding(team->hosts, slot);
    struct run here = hosts_slots(team->hosts, host);
    int64_t first = slot - (slot - here.first) % group_size;
    struct run group = {first, min64(group_size, here.first + here.count - first)};
    struct hop *hops = schedule_notes(schedule, HOPS, sizeof *hops);
    struct routing routing = {schedule, team, slot, host, group_size, here, group, hops};

    int64_t most[HOPS] = {here.count, team->size / here.count + team->hosts->count, group.count};
    struct parcels all = {schedule_notes(schedule, 2 * (size_t)(most[0] + most[1] + most[2]), sizeof *all.first), NULL};
    all.end = all.first;
    for (int hop = 0; hop < HOPS; all.end += 2 * most[hop++])
        hops[hop] = (struct hop){{all.end, all.end}, {all.end + most[hop], all.end + most[hop]}, limit, NULL};
    route_outgoing(&routing);
    route_incoming(&routing);
    find_room(&routing, all);

    pack(&routing, outgoing);
    for (int hop = 0; hop < HOPS; hop++) {
        plan_hop(&routing, &hops[hop]);
        struct step *step = schedule_append(schedule, hop + 1 < HOPS ? STEP_REGROUP : STEP_INSPECT, array_of_nothing());
        step->hop = &hops[min64(hop + 1, HOPS - 1)];
    }
    unpack(&routing, incoming);

    struct row sent = *outgoing, received = *incoming;
    sent.least = received.least = limit + 1;
    plan_exchange(schedule, team, team->size, outgoing == incoming ? &received : &sent, &received);
}
