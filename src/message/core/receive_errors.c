/* Wording the errors of receives. */
#include "message/core/receive_errors.h"

#include "datatype/signature.h"
#include "message/core/origin.h"

#include <inttypes.h>

/* Only a sender in checking mode gives the program's messages a signature. */
static void compare_types(struct request *request, int64_t total, uint32_t sent)
{
    uint32_t expected = request->comm ? signature_of_data(request->transfer.type, total) : SIGNATURE_UNTYPED;
    char one[SIGNATURE_TEXT_BYTES], other[SIGNATURE_TEXT_BYTES];
    if (!signatures_agree(sent, expected))
        request_fail(request, MPI_ERR_TYPE,
                     "rank %d sent %" PRId64 " bytes with tag %d as %s, but rank %d receives them as %s",
                     request->source, total, request->tag, signature_text(sent, one), request->comm->rank,
                     signature_text(expected, other));
}

static void compare(struct request *request, int64_t total, uint32_t signature)
{
    struct transfer *transfer = &request->transfer;
    if (transfer->signature == (signature | SIGNATURE_MAY_BE_SHORT) && total <= transfer->capacity)
        return;
    if (transfer->signature == (signature | SIGNATURE_PEER_COPIES) && total == transfer->capacity)
        return;
    if (!transfer->signature && total <= transfer->capacity) {
        compare_types(request, total, signature);
        return;
    }
    if (!transfer->signature) {
        request->bytes = transfer->capacity;
        request_fail(request, MPI_ERR_TRUNCATE,
                     "the message from rank %d with tag %d has %" PRId64 " bytes, but the buffer holds %" PRId64,
                     request->source, request->tag, total, transfer->capacity);
        return;
    }
    request->bytes = 0;
    if (signature == SIGNATURE_DRIVER_FAILED)
        request_fail(request, MPI_ERR_OTHER,
                     "rank %d has sent no data, since a copy of GPU memory has failed there or at a rank before it",
                     request->source);
    else if (((signature ^ transfer->signature) & SIGNATURE_MASK) >> SIGNATURE_SIZE_BITS || !(signature & 1))
        request_fail(request, MPI_ERR_NOT_SAME, "rank %d is in another collective call, or gave another root or op",
                     request->source);
    else if (total == transfer->capacity || transfer->signature & SIGNATURE_MAY_BE_SHORT)
        request_fail(request, MPI_ERR_TRUNCATE, "rank %d gave another count or datatype", request->source);
    else
        request_fail(request, MPI_ERR_TRUNCATE,
                     "rank %d sent %" PRId64 " bytes where %" PRId64
                     " were expected; the ranks disagree on a count or a datatype",
                     request->source, total, transfer->capacity);
}

void receive_fail_if_mismatched(struct request *request, int64_t total, uint32_t signature,
                                const struct unexpected *stored)
{
    compare(request, total, signature & SIGNATURE_MASK);
    if (!CHECKS_FULLY || !(signature & SIGNATURE_HAS_ORIGIN) || !request->comm)
        return;
    origin_on_match(request, stored);
    if (request->error) {
        struct message_origin own = origin_at(request->transfer.site);
        origins_report_mismatch(stored->origin, &own, request->explanation);
    }
}

void receive_fail_with_sender(struct request *request, const char *why, size_t length)
{
    request_fail(request, MPI_ERR_OTHER, "the sender could not read this message from GPU memory: %.*s", (int)length,
                 why);
}
