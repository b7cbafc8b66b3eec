/* The algorithms in which each block goes straight from its sender to its receiver. */
#include "collective/algorithms.h"

/* Bounds the scratch memory of an in-place exchange, unless a single block is larger. */
enum { SET_ASIDE_BYTES = 1 << 20 };

void plan_row(struct schedule *schedule, enum step_kind kind, const struct team *team, const struct row *row)
{
    for (int position = 0; position < team->size; position++) {
        if (team->remote || position != team->position)
            schedule_transfer(schedule, kind, team, position, row_block(row, position));
        schedule_pace(schedule);
    }
}

void plan_rooted(struct schedule *schedule, enum step_kind at_root, const struct team *team, struct array own,
                 const struct row *row, int root)
{
    bool gathers = at_root == STEP_RECEIVE;
    if (team->position != root) {
        schedule_transfer(schedule, gathers ? STEP_SEND : STEP_RECEIVE, team, root, own);
        return;
    }
    plan_row(schedule, at_root, team, row);
    struct array block = row_block(row, root);
    schedule_copy(schedule, gathers ? block : own, gathers ? own : block);
}

static struct array room_aside(struct schedule *schedule, const struct team *team, const struct row *row)
{
    int64_t room = 0;
    for (int position = 0; position < team->size; position++) {
        int64_t bytes = position == team->position ? 0 : array_bytes(row_block(row, position));
        if (bytes >= row->least)
            room = bytes > SET_ASIDE_BYTES || room > SET_ASIDE_BYTES ? max64(room, bytes)
                                                                     : min64(room + bytes, SET_ASIDE_BYTES);
    }
    return schedule_bytes(schedule, room);
}

/* Two positions are partners in the turn that is their sum modulo `turns`. -1 if there is no partner. */
static int64_t partner_in_turn(const struct team *team, int64_t turn, int64_t turns)
{
    int64_t partner = turn - team->position + (turn < team->position ? turns : 0);
    return (team->remote ? partner < team->size : partner != team->position) ? partner : -1;
}

/* A batch of turns runs at once. Members may end their batches at different turns, as all take turns in one order. */
void plan_exchange(struct schedule *schedule, const struct team *team, int turns, const struct row *outgoing,
                   const struct row *incoming)
{
    bool in_place = outgoing == incoming;
    struct array aside = in_place ? room_aside(schedule, team, incoming) : (struct array){0};
    for (int64_t first = 0, end = 0; first < turns; first = end) {
        schedule_wait(schedule);
        for (int64_t used = 0; end < min64(first + SCHEDULE_WINDOW / 2, turns); end++) {
            int64_t partner = partner_in_turn(team, end, turns);
            if (partner < 0)
                continue;
            struct array block = row_block(outgoing, partner);
            if (array_bytes(block) < outgoing->least)
                continue;
            if (in_place) {
                if (array_bytes(block) > aside.count - used)
                    break;
                struct array copy = array_slice(aside, used, array_bytes(block));
                schedule_copy(schedule, copy, block);
                used += copy.count;
                block = copy;
            }
            schedule_send(schedule, team, partner, block);
        }
        for (int64_t turn = first; turn < end; turn++) {
            int64_t partner = partner_in_turn(team, turn, turns);
            if (partner < 0)
                continue;
            struct array block = row_block(incoming, partner);
            if (array_bytes(block) >= incoming->least)
                schedule_receive(schedule, team, partner, block);
        }
    }
    if (!team->remote)
        schedule_copy(schedule, row_block(incoming, team->position), row_block(outgoing, team->position));
}

/* Neighbours list each other in no common order, so a wait among these transfers could deadlock. */
void plan_neighbors(struct schedule *schedule, const struct team *team, const struct neighbors *neighbors,
                    const struct row *outgoing, const struct row *incoming)
{
    for (int i = 0; i < neighbors->destination_count; i++)
        if (neighbors->destinations[i] != MPI_PROC_NULL)
            schedule_send(schedule, team, neighbors->destinations[i], row_block(outgoing, i));
    for (int i = 0; i < neighbors->source_count; i++) {
        /* The order matters where one rank lies on both sides. */
        int block = neighbors->cartesian ? i ^ 1 : i;
        if (neighbors->sources[block] != MPI_PROC_NULL)
            schedule_receive(schedule, team, neighbors->sources[block], row_block(incoming, block));
    }
}
