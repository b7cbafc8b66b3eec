/* Agreeing and shrinking: runs the consensus engine over active messages, and makes a call's result of its outcome. */
#include "comm/agree.h"

#include "base/memory.h"
#include "base/settings.h"
#include "comm/consensus.h"
#include "comm/create.h"
#include "comm/survivors.h"
#include "job/peers.h"
#include "message/core/active_message.h"
#include "message/core/loss.h"
#include "message/core/race.h"
#include "message/inspect/inspect.h"
#include "object/error.h"

#include <search.h>
#include <stdio.h>

enum agreement_purpose { PURPOSE_AGREE, PURPOSE_SHRINK, PURPOSE_BARRIER };

enum { LONGEST_PIECE = (AM_PAYLOAD_LIMIT - sizeof(struct consensus_message)) / sizeof(int32_t) };

struct agreement_piece {
    struct consensus_message message;
    int32_t gone[LONGEST_PIECE];
};

struct early_piece {
    struct list link;
    int peer;
    struct consensus_message message;
    int32_t gone[];
};

/* It is made by the call or by the first early message, and ends with the call's request. */
struct agreement_run {
    uint64_t id;
    struct list early_pieces;
    struct list unbegun; /* until `request` is set */
    struct request *request;
    enum agreement_purpose purpose;
    bool blocks;
    int *flag;
    struct comm *created; /* retained */
    struct survivors survivors;
    struct consensus consensus;
};

static void *runs; /* a search tree, by id */
static struct list unbegun_runs = LIST_EMPTY(unbegun_runs);

static struct agreement_run *find_run(uint64_t id)
{
    struct agreement_run **place = tfind(&id, &runs, context_compare);
    return place ? *place : NULL;
}

static struct agreement_run *add_run(uint64_t id)
{
    struct agreement_run *run = allocate_zeroed(1, sizeof *run);
    run->id = id;
    list_init(&run->early_pieces);
    list_append(&unbegun_runs, &run->unbegun);
    if (!tsearch(run, &runs, context_compare))
        die_of_memory("another agreement");
    return run;
}

static void destroy(struct agreement_run *run)
{
    tdelete(run, &runs, context_compare);
    list_remove(&run->unbegun);
    LIST_FOR_EACH(link, &run->early_pieces)
        free(CONTAINER_OF(link, struct early_piece, link));
    if (run->request) {
        survivors_close(&run->survivors);
        consensus_destroy(&run->consensus);
    }
    if (run->created)
        object_release(&run->created->object);
    free(run);
}

static size_t piece_bytes(const struct consensus_message *message)
{
    return sizeof *message + (size_t)message->count * sizeof(int32_t);
}

static void send_to_peer(int peer, uint64_t id, const struct consensus_message *message, const int32_t *gone)
{
    static struct agreement_piece piece; /* too large for the smallest stacks of threads */
    piece.message = *message;
    if (message->count)
        memcpy(piece.gone, gone, (size_t)message->count * sizeof *gone);
    survivors_send(AM_AGREE, &(struct active_message){peer, id, 0, &piece, piece_bytes(message)});
}

static void send_to_member(struct consensus *consensus, int member, const struct consensus_message *message,
                           const int32_t *gone)
{
    struct agreement_run *run = CONTAINER_OF(consensus, struct agreement_run, consensus);
    send_to_peer(survivors_peer(&run->survivors, member), run->id, message, gone);
}

/* The program may ask for the failed group next. The control plane's word on a rank of this job is on its way. */
static bool knows_all_failures(const struct agreement_run *run)
{
    const struct proposal *outcome = &run->consensus.held;
    bool knows = true;
    for (int i = 0; run->purpose != PURPOSE_BARRIER && i < outcome->gone_count; i++) {
        int peer = survivors_peer(&run->survivors, outcome->gone[i]);
        if (peer_is_gone(peer))
            continue;
        knows = false;
        if (peer_is_external(peer))
            link_give_up(&peer_get(peer)->link, duplicate_text("has failed, as another process has found"));
    }
    return knows;
}

static struct group *group_of_living(const struct agreement_run *run, int side)
{
    const struct group *group = run->survivors.groups[side];
    if (!group)
        return NULL;
    const struct proposal *outcome = &run->consensus.held;
    int first = side * run->survivors.groups[0]->size, *ranks = allocate((size_t)group->size, sizeof *ranks), size = 0;
    for (int rank = 0, next = 0; rank < group->size; rank++) {
        while (next < outcome->gone_count && outcome->gone[next] < first + rank)
            next++;
        if (next == outcome->gone_count || outcome->gone[next] != first + rank)
            ranks[size++] = rank;
    }
    return group_of_ranks(group, ranks, size);
}

static void conclude_shrink(const struct agreement_run *run)
{
    int side = run->survivors.own_side;
    int error = comm_regroup(run->created, run->id, group_of_living(run, side), group_of_living(run, !side));
    if (error)
        request_fail(run->request, error, "%s", error_explanation());
    else if (run->created->peer_count == 0) /* There is nobody left to talk to. */
        comm_revoke(run->created);
}

/* What a member has acknowledged is among what is gone, so the counts tell whether each has acknowledged all. */
static void conclude_agree(const struct agreement_run *run)
{
    const struct proposal *outcome = &run->consensus.held;
    const struct survivors *survivors = &run->survivors;
    *run->flag = outcome->value.flags[survivors->groups[1] ? !survivors->own_side : 0];
    if (outcome->value.acknowledged < outcome->gone_count)
        request_fail(run->request, MPIX_ERR_PROC_FAILED,
                     "%d of the %d members failed, and not all others had acknowledged that; the flag is agreed "
                     "nonetheless. Call MPIX_Comm_ack_failed or MPIX_Comm_shrink",
                     outcome->gone_count, survivors->tree.size);
}

/* Only a connection to another job that breaks while both ends live can bring this about. */
static bool is_taken_for_dead(const struct agreement_run *run)
{
    const struct proposal *outcome = &run->consensus.held;
    bool is = outcome->stage < STAGE_PROPOSED;
    for (int i = 0; i < outcome->gone_count; i++)
        is |= outcome->gone[i] == run->survivors.tree.self;
    return is;
}

static void follow_up(struct agreement_run *run)
{
    if (!run->consensus.has_decided) {
        survivors_watch(&run->survivors);
        return;
    }
    if (is_taken_for_dead(run))
        request_fail(run->request, MPI_ERR_OTHER, "the other members have lost their connection to this process");
    else if (!knows_all_failures(run))
        return;
    else if (run->purpose == PURPOSE_AGREE)
        conclude_agree(run);
    else if (run->purpose == PURPOSE_SHRINK)
        conclude_shrink(run);
    struct request *request = run->request;
    destroy(run);
    request_complete(request);
}

static void advance(struct survivors *survivors)
{
    struct agreement_run *run = CONTAINER_OF(survivors, struct agreement_run, survivors);
    consensus_advance(&run->consensus);
    follow_up(run);
}

static void take_piece(struct agreement_run *run, int peer, const struct consensus_message *message,
                       const int32_t *gone)
{
    if (!consensus_receive(&run->consensus, survivors_member(&run->survivors, peer), message, gone))
        die_of_frame("an impossible part of an agreement");
}

static void on_message(const struct active_message *message)
{
    races_lose_track();
    static struct agreement_piece piece; /* aligned, as the payload may not be */
    memcpy(&piece, message->payload, (size_t)min64((int64_t)message->length, sizeof piece));
    if (message->length > sizeof piece || message->length != piece_bytes(&piece.message))
        die_of_frame("a part of an agreement with a wrong length");
    struct agreement_run *run = find_run(message->subject);
    if (run && run->request) {
        take_piece(run, message->peer, &piece.message, piece.gone);
        follow_up(run);
    } else if (consensus_is_late(&piece.message)) {
        send_to_peer(message->peer, message->subject, &(struct consensus_message){.kind = CONSENSUS_COMMIT}, NULL);
    } else if (consensus_is_early(&piece.message) && !peer_is_gone(message->peer)) {
        struct early_piece *early = allocate(1, sizeof *early + message->length);
        *early = (struct early_piece){.peer = message->peer, .message = piece.message};
        memcpy(early->gone, piece.gone, message->length - sizeof piece.message);
        list_append(&(run ? run : add_run(message->subject))->early_pieces, &early->link);
    }
}

/* What a dead member has sent may have seemed early, though the agreement was over. */
static void drop_pieces_of_the_dead(void)
{
    LIST_FOR_EACH(link, &unbegun_runs) {
        struct agreement_run *run = CONTAINER_OF(link, struct agreement_run, unbegun);
        for (struct list *at = run->early_pieces.next, *next; at != &run->early_pieces; at = next) {
            struct early_piece *early = CONTAINER_OF(at, struct early_piece, link);
            next = at->next;
            if (peer_is_gone(early->peer)) {
                list_remove(at);
                free(early);
            }
        }
        if (list_is_empty(&run->early_pieces))
            destroy(run);
    }
}

static void describe(const struct request *request, struct wait_report *report)
{
    char name[MPI_MAX_OBJECT_NAME];
    snprintf(report->subject, sizeof report->subject, "for the other living ranks of %.64s",
             wait_text_comm(request->comm, name));
    report->is_collective = ((const struct agreement_run *)request->state)->blocks;
}

/* No count that a death can make diverge goes into the id, which is also the context of a shrink's result. */
static struct agreement_run *prepare(struct comm *comm, enum agreement_purpose purpose)
{
    uint64_t id = context_derive(comm->context, (uint64_t)(4 + purpose) << 61 | comm->agreements[purpose]++);
    struct agreement_run *run = find_run(id);
    run = run ? run : add_run(id);
    run->purpose = purpose;
    return run;
}

static int launch(struct agreement_run *run, struct comm *comm, struct request **handed_out)
{
    static const struct request_methods methods = {.describe = describe, .cannot_be_freed_while_active = true};
    struct request *request = run->request = request_create(&methods, comm);
    request->state = run;
    run->blocks = !handed_out;
    list_leave(&run->unbegun);
    survivors_open(&run->survivors, comm, advance);
    run->consensus = (struct consensus){.tree = &run->survivors.tree,
                                        .input = {{~0, ~0}, comm->acknowledged},
                                        .longest_piece = LONGEST_PIECE,
                                        .send = send_to_member};
    run->consensus.input.flags[run->survivors.own_side] = run->flag ? *run->flag : 0;
    LIST_FOR_EACH(link, &run->early_pieces) {
        const struct early_piece *early = CONTAINER_OF(link, struct early_piece, link);
        take_piece(run, early->peer, &early->message, early->gone);
    }
    advance(&run->survivors);
    if (!handed_out)
        return request_finish(request, NULL);
    *handed_out = request;
    progress_overlap();
    return MPI_SUCCESS;
}

int comm_agree(struct comm *comm, int *flag, struct request **request)
{
    struct agreement_run *run = prepare(comm, PURPOSE_AGREE);
    run->flag = flag;
    return launch(run, comm, request);
}

int comm_await_survivors(struct comm *comm)
{
    return launch(prepare(comm, PURPOSE_BARRIER), comm, NULL);
}

/* The program gets the handle at once, so the communicator is made with all members, and gets its own later. */
int comm_shrink(struct comm *comm, struct comm **created, struct request **request)
{
    struct comm *shrunk;
    int error =
        comm_create(context_draw(), object_retain(&comm->group->object),
                    comm_is_inter(comm) ? object_retain(&comm->peers->object) : NULL, comm->object.errhandler, &shrunk);
    if (error)
        return error;
    struct agreement_run *run = prepare(comm, PURPOSE_SHRINK);
    run->created = object_retain(&shrunk->object);
    error = launch(run, comm, request);
    if (error)
        object_release(&shrunk->object);
    else
        *created = shrunk;
    return error;
}

void agreements_start(void)
{
    static struct loss_listener listener = {.on_news = drop_pieces_of_the_dead};
    loss_listen(&listener);
    am_listen(AM_AGREE, on_message);
    survivors_start();
    revocations_start();
}

void agreements_stop(void)
{
    while (runs)
        destroy(*(struct agreement_run **)runs);
    revocations_stop();
}
