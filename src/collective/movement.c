/* The algorithms that move data without combining it. */
#include "base/memory.h"
#include "collective/algorithms.h"
#include "collective/hosts.h"
#include "collective/tree.h"
#include "datatype/device.h"

enum {
    DIRECT_RADIX = 1 << 30,
    /* Bruck's all-to-all forwards each block log(size) times. Bench row: "alltoall 256", over 32 ranks. */
    FORWARDED_BYTES = 256,
    /* Up to this many ranks exchange unequal blocks directly, without packing. Bench row: "allgatherv 8". */
    DIRECT_MEMBERS = 8,
    /* Blocks up to this size are collected by host. Bench row: "alltoall 4096", on four hosts of three ranks. */
    COLLECTED_BYTES = 4096,
    /* Parcels have room for every block to be that large, so the limit falls to keep a row within this. */
    COLLECTED_ROW_BYTES = 8 << 20,
    /* For the size of parcels: a guess at an unequal block, and the bytes that could be copied in handling any block.
     */
    TYPICAL_BYTES = 512,
    HANDLING_BYTES = 128,
    NOBODY = -1
};

static int64_t wrap(const struct team *team, int64_t position)
{
    if (position < 0)
        return position + team->size;
    return position < team->size ? position : position - team->size;
}

static void bcast_by_tree(struct schedule *schedule, const struct team *team, struct array data, int root)
{
    struct tree tree = tree_of(team, root, radix_for(team, array_bytes(data)));
    if (tree.parent >= 0) {
        schedule_receive(schedule, team, tree.parent, data);
        schedule_wait(schedule);
    }
    for (struct tree_child child = {0}; tree_next_child(&tree, &child); schedule_pace(schedule))
        schedule_send(schedule, team, child.run.first, data);
}

static struct tree tree_for_shares(const struct team *team, struct shares shares, int root)
{
    int64_t bytes =
        shares.starts ? array_bytes(shares_run(shares, 0, team->size)) / team->size : array_bytes(shares.first);
    return tree_of(team, root, bytes >= DIRECT_BYTES ? DIRECT_RADIX : radix_for(team, bytes));
}

/* Moves the shares of a subtree to scratch memory, and returns that. */
static struct array subtree_room(struct schedule *schedule, struct shares *shares, struct run subtree)
{
    shares->first.type = datatype_plain(shares->first.type);
    struct array room =
        schedule_array(schedule, shares_run(*shares, subtree.first, subtree.count).count, shares->first.type);
    shares->first.base = array_slice(room, -shares_start(*shares, subtree.first), 0).base;
    return room;
}

void plan_gather_shares(struct schedule *schedule, const struct team *team, struct array own, struct shares shares,
                        int root)
{
    struct tree tree = tree_for_shares(team, shares, root);
    struct run subtree = tree_block(&tree, tree.position, tree.width);
    if (tree.parent >= 0 && subtree.count == 1) {
        schedule_send(schedule, team, tree.parent, own);
        return;
    }
    if (tree.parent >= 0)
        subtree_room(schedule, &shares, subtree);
    for (struct tree_child child = {0}; tree_next_child(&tree, &child); schedule_pace(schedule))
        schedule_receive(schedule, team, child.run.first, shares_run(shares, child.run.first, child.run.count));
    schedule_copy(schedule, shares_run(shares, tree.position, 1), own);
    if (tree.parent >= 0) {
        schedule_wait(schedule);
        schedule_send(schedule, team, tree.parent, shares_run(shares, subtree.first, subtree.count));
    }
}

void plan_gather(struct schedule *schedule, const struct team *team, struct array own, struct array blocks, int root)
{
    if (team->position != root)
        blocks = (struct array){NULL, array_bytes(own), datatype_byte};
    if (team->hosts && array_bytes(blocks) < DIRECT_BYTES)
        plan_spread_gather(schedule, team, own, blocks, root);
    else
        plan_gather_shares(schedule, team, own, (struct shares){blocks, NULL}, root);
}

void plan_scatter_shares(struct schedule *schedule, const struct team *team, struct shares shares, struct array own,
                         int root)
{
    struct tree tree = tree_for_shares(team, shares, root);
    struct run subtree = tree_block(&tree, tree.position, tree.width);
    if (tree.parent >= 0 && subtree.count == 1) {
        schedule_receive(schedule, team, tree.parent, own);
        return;
    }
    if (tree.parent >= 0) {
        schedule_receive(schedule, team, tree.parent, subtree_room(schedule, &shares, subtree));
        schedule_wait(schedule);
    }
    for (struct tree_child child = {0}; tree_next_child(&tree, &child); schedule_pace(schedule))
        schedule_send(schedule, team, child.run.first, shares_run(shares, child.run.first, child.run.count));
    schedule_copy(schedule, own, shares_run(shares, tree.position, 1));
}

void plan_scatter(struct schedule *schedule, const struct team *team, struct array blocks, struct array own, int root)
{
    if (team->position != root)
        blocks = (struct array){NULL, array_bytes(own), datatype_byte};
    if (team->hosts && array_bytes(blocks) < DIRECT_BYTES)
        plan_spread_scatter(schedule, team, blocks, own, root);
    else
        plan_scatter_shares(schedule, team, (struct shares){blocks, NULL}, own, root);
}

/* A run of blocks that passes the end of the row goes on at its start, as a second message. */
static void transfer_wrapped(struct schedule *schedule, enum step_kind kind, const struct team *team, int64_t partner,
                             struct shares blocks, struct run run)
{
    int64_t before_end = min64(run.count, team->size - run.first);
    schedule_transfer(schedule, kind, team, partner, shares_run(blocks, run.first, before_end));
    struct array rest = shares_run(blocks, 0, run.count - before_end);
    if (array_bytes(rest))
        schedule_transfer(schedule, kind, team, partner, rest);
}

/* Each round doubles the run of blocks that a member holds, from its own on. Member `complete` has them all already. */
static void allgather_by_doubling(struct schedule *schedule, const struct team *team, struct array own,
                                  struct shares blocks, int complete)
{
    int64_t self = team->position;
    /* Between hosts, pairs that answer each other save TCP's acknowledgements, and no run wraps. */
    bool in_pairs = team->distant && team->size == highest_bit(team->size);
    for (int64_t held = 1; held < team->size; held *= 2) {
        int64_t count = min64(held, team->size - held), to = wrap(team, self - held), from = wrap(team, self + held);
        int64_t aligned = in_pairs ? -held : -1;
        if (in_pairs)
            to = from = self ^ held;
        schedule_wait(schedule);
        if (to != complete && held == 1)
            schedule_send(schedule, team, to, own);
        else if (to != complete)
            transfer_wrapped(schedule, STEP_SEND, team, to, blocks, (struct run){self & aligned, count});
        if (self != complete)
            transfer_wrapped(schedule, STEP_RECEIVE, team, from, blocks, (struct run){from & aligned, count});
        if (held == 1)
            schedule_copy(schedule, shares_run(blocks, self, 1), own);
    }
}

/* The first member gathers the shares, and repeats them so that those which any other lacks are one run. That is
 * packed, since twice as many elements of a type may overlap. */
static void allgather_by_star(struct schedule *schedule, const struct team *team, struct array own,
                              struct shares shares)
{
    int64_t self = team->position, size = team->size;
    struct array all = shares_run(shares, 0, size), before = shares_run(shares, 0, self);
    int64_t bytes = array_bytes(all);
    struct array twice = schedule_bytes(schedule, 2 * bytes);
    schedule_wait(schedule);
    plan_gather_shares(schedule, team, own, shares, 0);
    if (self == 0) {
        schedule_wait(schedule);
        schedule_copy(schedule, array_slice(twice, 0, bytes), all);
        schedule_copy(schedule, array_slice(twice, bytes, bytes), all);
        for (int other = 1; other < size; other++)
            schedule_send(schedule, team, other,
                          array_slice(twice, array_bytes(shares_run(shares, 0, other + 1)),
                                      bytes - array_bytes(shares_run(shares, other, 1))));
        return;
    }
    struct array after = shares_run(shares, self + 1, size - self - 1);
    schedule_receive(schedule, team, 0, array_slice(twice, 0, array_bytes(after) + array_bytes(before)));
    schedule_wait(schedule);
    schedule_copy(schedule, after, array_slice(twice, 0, array_bytes(after)));
    schedule_copy(schedule, before, array_slice(twice, array_bytes(after), array_bytes(before)));
    schedule_copy(schedule, shares_run(shares, self, 1), own);
}

void plan_allgather_shares(struct schedule *schedule, const struct team *team, struct array own, struct shares shares)
{
    if (team->distant && team_is_star(team, array_bytes(shares_run(shares, 0, team->size)) / team->size))
        allgather_by_star(schedule, team, own, shares);
    else
        allgather_by_doubling(schedule, team, own, shares, NOBODY);
}

void plan_allgather(struct schedule *schedule, const struct team *team, struct array own, struct array blocks)
{
    if (team->hosts) {
        plan_spread_allgather(schedule, team, own, &(struct row){.first = blocks});
    } else if (team->size == 1 || (team->oversubscribed && team->size > 2)) {
        plan_gather(schedule, team, own, blocks, 0);
        schedule_wait(schedule);
        bcast_by_tree(schedule, team, array_blocks(blocks, 0, team->size), 0);
    } else {
        plan_allgather_shares(schedule, team, own, (struct shares){blocks, NULL});
    }
}

void plan_row_copy(struct schedule *schedule, const struct row *row, int size, struct array packed, bool packs)
{
    for (int64_t index = 0, start = 0; index < size; index++) {
        struct array block = row_block(row, index), place = array_slice(packed, start, array_bytes(block));
        if (place.count)
            schedule_copy(schedule, packs ? place : block, packs ? block : place);
        start += place.count;
    }
}

void plan_allgatherv(struct schedule *schedule, const struct team *team, struct array own, const struct row *row)
{
    if (team->hosts) {
        plan_spread_allgather(schedule, team, own, row);
        return;
    }
    if (team->size <= DIRECT_MEMBERS &&
        !(team->distant && team_is_star(team, row_bytes(row, team->size) / team->size))) {
        plan_exchange(schedule, team, team->size, &(struct row){.first = own, .repeated = true}, row);
        return;
    }
    bool packs = !row_is_gapless(row, team->size);
    int64_t *starts = allocate_zeroed((size_t)team->size + 1, sizeof *starts);
    for (int index = 0; index < team->size; index++)
        starts[index + 1] = starts[index] + numbers_at(row->counts, index) * (packs ? row->first.type->size : 1);
    struct array all = packs ? schedule_bytes(schedule, starts[team->size]) : row_block(row, 0);
    plan_allgather_shares(schedule, team, own, (struct shares){all, starts});
    if (packs) {
        schedule_wait(schedule);
        plan_row_copy(schedule, row, team->size, all, false);
    }
    free(starts);
}

void plan_barrier(struct schedule *schedule, const struct team *team)
{
    struct array nothing = {NULL, 0, datatype_byte};
    if (team->hosts)
        plan_spread_barrier(schedule, team);
    else
        plan_allgather(schedule, team, nothing, nothing);
}

/* Scatter and allgather: no member sends the data more than twice, however deep a tree would be. */
static void bcast_in_shares(struct schedule *schedule, const struct team *team, struct array data, int root)
{
    int64_t bytes = array_bytes(data), shared = bytes - bytes % team->size;
    /* Within a host, long shares go from device to device. */
    bool stays = datatype_is_twin(data.type) && data.type->dense && !data.type->has_addresses && !team->distant &&
                 bytes / team->size > EAGER_LIMIT;
    bool direct = stays || data.type->direct;
    struct array packed = stays ? (struct array){displace(data.base, data.type->true_lb), bytes,
                                                 datatype_twin(datatype_byte, data.type->place)}
                                : schedule_packed(schedule, data);
    struct array shares = array_slice(packed, 0, bytes / team->size), own = array_blocks(shares, team->position, 1);
    if (!direct && team->position == root)
        schedule_copy(schedule, packed, data);
    if (shared < bytes)
        bcast_by_tree(schedule, team, array_slice(packed, shared, bytes - shared), root);
    plan_scatter(schedule, team, shares, own, root);
    allgather_by_doubling(schedule, team, own, (struct shares){shares, NULL}, root);
    if (!direct && team->position != root) {
        schedule_wait(schedule);
        schedule_copy(schedule, data, packed);
    }
}

void plan_bcast(struct schedule *schedule, const struct team *team, struct array data, int root)
{
    int64_t bytes = array_bytes(data);
    if (team->hosts)
        plan_spread_bcast(schedule, team, data, root);
    else if (team->size == 2) /* Walking a tree would add a sixth to the instructions. */
        schedule_transfer(schedule, team->position == root ? STEP_SEND : STEP_RECEIVE, team, !team->position, data);
    else if (team->size > 4 && !team->oversubscribed && bytes >= (int64_t)team->size * DIRECT_BYTES &&
             (!team->distant || bytes > EAGER_LIMIT))
        bcast_in_shares(schedule, team, data, root);
    else
        bcast_by_tree(schedule, team, data, root);
}

/* Copies the slots whose numbers have `bit` set into a parcel, or back. Returns how many there are. */
static int64_t copy_slots(struct schedule *schedule, struct array slots, int64_t size, int64_t bit, struct array parcel,
                          bool into_parcel)
{
    int64_t copied = 0;
    for (int64_t first = bit; first < size; first += 2 * bit) {
        int64_t count = min64(bit, size - first);
        struct array spread = array_blocks(slots, first, count), packed = array_blocks(parcel, copied, count);
        schedule_copy(schedule, into_parcel ? packed : spread, into_parcel ? spread : packed);
        copied += count;
    }
    return copied;
}

/* Bruck's algorithm: the block in slot i has i positions to travel, and makes one hop for each bit of i. */
static void alltoall_by_forwarding(struct schedule *schedule, const struct team *team, struct array outgoing,
                                   struct array incoming)
{
    int64_t self = team->position, size = team->size, bytes = array_bytes(incoming);
    struct array slots = array_slice(schedule_bytes(schedule, 2 * size * bytes), 0, bytes);
    struct array leaving = array_slice(slots, size * bytes, bytes);
    struct array arriving = array_slice(leaving, size / 2 * bytes, bytes);
    schedule_copy(schedule, array_blocks(slots, 0, size - self), array_blocks(outgoing, self, size - self));
    schedule_copy(schedule, array_blocks(slots, size - self, self), array_blocks(outgoing, 0, self));
    for (int64_t bit = 1; bit < size; bit *= 2) {
        int64_t count = copy_slots(schedule, slots, size, bit, leaving, true);
        schedule_send(schedule, team, wrap(team, self + bit), array_blocks(leaving, 0, count));
        schedule_receive(schedule, team, wrap(team, self - bit), array_blocks(arriving, 0, count));
        schedule_wait(schedule);
        copy_slots(schedule, slots, size, bit, arriving, false);
    }
    for (int64_t slot = 0; slot < size; slot++)
        schedule_copy(schedule, array_blocks(incoming, wrap(team, self - slot), 1), array_blocks(slots, slot, 1));
}

/* How many members share a parcel, so that it is still eager; 0 if too few share hosts for parcels to pay. */
static int group_size_for(const struct team *team, int64_t bytes)
{
    if (!team->hosts || 2 * (int64_t)team->size < 3 * (int64_t)team->hosts->count)
        return 0;
    return (int)max64(1, EAGER_LIMIT / (team->size / team->hosts->count * (bytes + HANDLING_BYTES)));
}

void plan_alltoall(struct schedule *schedule, const struct team *team, struct array outgoing, struct array incoming)
{
    int64_t bytes = array_bytes(incoming), partners = team->size;
    int group_size = bytes <= COLLECTED_BYTES ? group_size_for(team, bytes) : 0;
    if (group_size) {
        /* Each member sends fewer and larger messages, but among very many hosts forwarding is still better. */
        int64_t width = team->size / team->hosts->count, blocks = width * min64(width, group_size);
        partners /= blocks;
        bytes *= blocks;
    }
    struct row sent = {.first = outgoing}, received = {.first = incoming};
    const struct row *from = arrays_are_same(outgoing, incoming) ? &received : &sent;
    if (partners > SCHEDULE_WINDOW / 2 && bytes <= FORWARDED_BYTES)
        alltoall_by_forwarding(schedule, team, outgoing, incoming);
    else if (group_size)
        plan_exchange_by_hosts(schedule, team, from, &received, (int)array_bytes(incoming), group_size);
    else
        plan_exchange(schedule, team, team->size, from, &received);
}

void plan_alltoallv(struct schedule *schedule, const struct team *team, const struct row *outgoing,
                    const struct row *incoming)
{
    int group_size = group_size_for(team, TYPICAL_BYTES);
    if (group_size)
        plan_exchange_by_hosts(schedule, team, outgoing, incoming,
                               (int)min64(COLLECTED_BYTES, COLLECTED_ROW_BYTES / team->size), group_size);
    else
        plan_exchange(schedule, team, team->size, outgoing, incoming);
}
