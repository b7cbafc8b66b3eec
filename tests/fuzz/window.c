/* The calls that a window serves, with the runs that stand for a datatype. Nothing outside the window may change.
 * The places in a dynamic window count from the start of the arena. */
#include "base/memory.h"
#include "datatype/kernels.h"
#include "fuzz/rank.h"
#include "message/core/internal.h"
#include "message/core/sender.h"
#include "window/remote.h"
#include "window/serve.h"
#include "window/wire.h"

enum { PART = 1024, PARTS = 4, UNTOUCHED = 0x55, ASK_FOR_BYTES = 0xff, LEAVE_FENCE = 0xfe };

struct step {
    uint8_t is_dynamic, verb;
    int8_t rank;
    uint8_t fences;
};

/* One window has part 1, and the dynamic one has parts 1 and 3. */
static char *arena;
static MPI_Win handles[2];
static struct win *windows[2];

static void prepare(void)
{
    start_rank();
    arena = allocate(PARTS, PART);
    MPI_Win_create(arena + PART, PART, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &handles[0]);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &handles[1]);
    MPI_Win_attach(handles[1], arena + PART, PART / 2);
    MPI_Win_attach(handles[1], arena + PART + PART / 2, PART / 2);
    MPI_Win_attach(handles[1], arena + 3 * PART, PART);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, handles[1]);
    for (int i = 0; i < 2; i++)
        windows[i] = object_find(OBJECT_WIN, (uintptr_t)handles[i]);
    play_peer(0);
}

static void move_into_arena(struct bytes payload)
{
    struct piece piece;
    char *start = (char *)payload.start;
    if (payload.length < sizeof piece)
        return;
    take(&payload, &piece, sizeof piece);
    piece.at = (int64_t)((uint64_t)piece.at + (uintptr_t)arena);
    memcpy(start, &piece, sizeof piece);
    for (size_t i = 0; i < piece.run_count && (i + 1) * sizeof(struct runs) <= payload.length; i++) {
        uint64_t at;
        memcpy(&at, payload.start + i * sizeof(struct runs), sizeof at);
        at += (uintptr_t)arena;
        memcpy(payload.start + i * sizeof(struct runs), &at, sizeof at);
    }
}

static void feed(void)
{
    static char fetched[8];
    memset(arena, UNTOUCHED, PARTS * PART);
    for (struct bytes piece; next_piece(&piece);) {
        struct step step;
        take(&piece, &step, sizeof step);
        if (step.verb == ASK_FOR_BYTES) {
            MPI_Get(fetched, sizeof fetched, MPI_BYTE, 0, (MPI_Aint)arena, sizeof fetched, MPI_BYTE, handles[1]);
            continue;
        }
        if (step.verb == LEAVE_FENCE) {
            window_leave_fence(windows[step.is_dynamic % 2]);
            continue;
        }
        if (step.verb % WANTS_REPLY == VERB_BROKEN) /* the windows must last for all inputs */
            piece.length %= SHORT_BYTES;
        if (step.is_dynamic % 2 && step.verb % WANTS_REPLY == VERB_OPERATE)
            move_into_arena(piece);
        union header header = {.token = windows[step.is_dynamic % 2]->open_token,
                               .bytes = step.rank * 65536 + step.fences * 256 + step.verb,
                               .label = frame_label(FRAME_ACTIVE_MESSAGE, AM_WINDOW)};
        transports.client->receive(0, &header.frame, piece.start, piece.length);
    }
    int changed = 0;
    for (int i = 0; i < PARTS * PART; i++)
        changed += arena[i] != UNTOUCHED;
    say("%d bytes changed, and '%.8s' fetched", changed, fetched);
}

static void end_transfer(struct request *request, void *unused UNUSED)
{
    if (request->transfer.stage == RECEIVE_POSTED)
        internal_cancel(request);
    else if (request->transfer.stage == SEND_AWAITING_CTS)
        sender_on_cts(request->transfer.peer, &(union header){0}, request->object.handle, NULL);
}

static void tidy(void)
{
    requests_visit_active(end_transfer, NULL);
    for (int i = 0; i < PART; i++)
        REQUIRE(arena[i] == UNTOUCHED && arena[2 * PART + i] == UNTOUCHED);
    for (int i = 0; i < 2; i++) {
        window_stop_serving(windows[i]);
        windows[i]->lock_queue = NULL;
        windows[i]->fences = 0;
    }
}

static void put_verb(uint8_t verb)
{
    PUT(struct step, true, verb, 0, 0);
}

static void put_operation(bool is_dynamic, struct action action, struct runs runs, size_t bytes)
{
    PUT(struct step, is_dynamic, VERB_OPERATE, 0, 0), PUT(struct piece, action, 1, 0, 0), put(&runs, sizeof runs);
    while (bytes--)
        put("\1", 1);
}

static void put_short(uint8_t fences, int64_t at)
{
    PUT(struct step, false, VERB_OPERATE | WANTS_REPLY, 0, fences), PUT(struct piece, {.op = OP_REPLACE}, 0, 4, at);
    put("abcd", 4);
}

static void samples(void)
{
    const struct action replace = {.op = OP_REPLACE};
    put_operation(false, replace, (struct runs){8, 4, 3, 16}, 12), sample("12 bytes changed");
    put_operation(false, (struct action){OP_SUM, OPERAND_I32, true, 0}, (struct runs){64, 4, 3, -8}, 12);
    sample("12 bytes changed");
    put_operation(false, (struct action){OP_MAXLOC, OPERAND_DOUBLE_INT, 0, 0}, (struct runs){0, 12, 1, 0}, 12);
    sample("bytes changed");
    put_operation(false, (struct action){OP_REPLACE, 0, true, true}, (struct runs){0, 8, 1, 0}, 16);
    sample("0 bytes changed");
    put_operation(true, replace, (struct runs){PART + PART / 2 - 4, 8, 2, 2 * PART}, 16), sample("16 bytes changed");
    put_verb(ASK_FOR_BYTES), cut(), put_verb(VERB_REPLY), put_text("12345678"), sample("'12345678' fetched");
    put_verb(VERB_LOCK_EXCLUSIVE), cut(), put_verb(VERB_LOCK_SHARED), cut(), put_verb(VERB_UNLOCK), cut();
    put_verb(VERB_FLUSH), cut(), put_verb(VERB_POST), cut(), put_verb(VERB_COMPLETE), sample("0 bytes changed");

    put_operation(false, replace, (struct runs){PART - 4, 8, 1, 0}, 8), sample("0 bytes changed");
    put_operation(false, (struct action){OP_MINLOC, OPERAND_DOUBLE_INT, 0, 0}, (struct runs){PART - 1, 1, 1, 0}, 1);
    sample("0 bytes changed");
    put_operation(true, replace, (struct runs){PART, 8, 2, PART}, 16), sample("0 bytes changed");
    put_operation(false, replace, (struct runs){0, 1, INT64_MAX, 0}, 0), sample("malformed");
    put_verb(VERB_REPLY), sample("malformed");
    put_verb(VERB_LANDED), sample("malformed");
    put_short(0, 8), sample("4 bytes changed");
    put_short(0, PART - 2), sample("0 bytes changed");
    put_short(1, 8), sample("0 bytes changed");
    put_short(1, 8), cut(), PUT(struct step, .verb = LEAVE_FENCE), sample("4 bytes changed");
    PUT(struct step, .verb = VERB_PUT), PUT(struct bulk, 0, PART), sample("0 bytes changed");
    PUT(struct step, .verb = VERB_GET), PUT(struct bulk, 1, INT64_MAX), sample("0 bytes changed");
    PUT(struct step, .verb = VERB_GET), PUT(struct bulk, 0, -1), sample("malformed");
    put_verb(VERB_PAUSED), PUT(int64_t, INT64_MAX), sample("malformed");
    put_verb(VERB_LOCK_SHARED), cut(), put_verb(VERB_LOCK_EXCLUSIVE), cut(), put_verb(VERB_INSIST), cut();
    put_verb(VERB_LOCK_EXCLUSIVE), sample("malformed");
    put_operation(true, (struct action){.op = OP_NO_OP, .fetches = true}, (struct runs){PART, 8, 3, INT64_MAX}, 0);
    sample("0 bytes changed");
    PUT(struct step, 0), put((uint8_t[]){OP_REPLACE, 0, 2, 2}, 4), PUT(uint16_t, 1), PUT(uint16_t, 0), PUT(int64_t, 0);
    PUT(struct runs, 0, 1, 1, 0);
    put("abcd", 4), sample("malformed");
}

FUZZ_TARGET(window, feed, samples, prepare, tidy)
