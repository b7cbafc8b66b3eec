/* Completes the fences of PMI and PMIx, and notices a job whose ranks run on different MPIs. */
#include "launcher/root/exchange.h"

#include "base/memory.h"
#include "launcher/tree/branches.h"

#include <stdio.h>
#include <string.h>

void exchange_on_fence(const struct launch *launch, const struct control_message *message)
{
    static struct blob all;
    static int arrived;
    all.bytes = reallocate(all.bytes, all.length + message->length + 1, 1);
    memcpy(all.bytes + all.length, message->bytes, message->length);
    all.length += message->length;
    if (++arrived < launch->host_count)
        return;
    branches_send(
        (struct control_message){CONTROL_FENCE, .bytes = all.bytes, .length = all.length, .host = EVERY_HOST});
    all.length = arrived = 0;
}

char *exchange_on_active(const struct control_message *message, bool *needs_all)
{
    static struct {
        int round, rank;
        char library[48];
    } first;
    char library[sizeof first.library];
    (void)snprintf(library, sizeof library, message->length ? "an MPI of its own (by %.*s)" : "Tutti's library",
                   (int)min64((int64_t)message->length, 8), message->bytes);
    *needs_all = message->value > first.round && message->length;
    if (message->value > first.round) {
        first.round = message->value;
        first.rank = message->rank;
        memcpy(first.library, library, sizeof library);
    }
    if (!message->value || message->value < first.round || strcmp(library, first.library) == 0)
        return NULL;
    return format_text("rank %d runs on %s and rank %d on %s, and those cannot form one job. Give all ranks the same "
                       "container; with --set redirect=never, programs keep the MPI that they were built for",
                       first.rank, first.library, message->rank, library);
}
