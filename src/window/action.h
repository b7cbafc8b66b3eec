/* What a one-sided operation does to a piece of its target, in packed form. */
#pragma once

#include "base/copy.h"
#include "datatype/op.h"

/* The data in one active message, whose other 4 KiB list the runs. Bench row: "created put 1 MiB". */
enum { PIECE_BYTES = 12288 };

struct action {
    uint8_t op;       /* an enum op_code: OP_REPLACE for a put, and OP_NO_OP for a get */
    uint8_t operand;  /* an enum operand */
    uint8_t fetches;  /* flags, but no bools: they arrive from a peer with any value */
    uint8_t compares; /* the origin's bytes are followed by as many that the target must equal */
};

static inline size_t action_origin_bytes(struct action action, size_t bytes)
{
    return action.op == OP_NO_OP ? 0 : action.compares ? 2 * bytes : bytes;
}

static inline void action_copy(void *to, const void *from, size_t bytes)
{
    likely(bytes - 8 <= 8) ? copy_both_ends(to, from, bytes, 8) : (void)memcpy(to, from, bytes);
}

static inline void action_apply(struct action action, void *target, const void *origin, size_t bytes)
{
    if (action.op == OP_REPLACE) {
        if (!action.compares || memcmp(target, (const char *)origin + bytes, bytes) == 0)
            action_copy(target, origin, bytes);
    } else if (action.op != OP_NO_OP) {
        op_kernel_for_operand(action.op, action.operand)(target, target, origin, bytes);
    }
}
