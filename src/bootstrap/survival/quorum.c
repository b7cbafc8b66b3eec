/* Counting the hosts that answer. A host has two votes, and the witness or the lowest rank one. */
#include "bootstrap/survival/quorum.h"

#include "base/clock.h"
#include "base/memory.h"

#include <stdio.h>

enum { CANVASS_SECONDS = 3 };

struct polled_host {
    struct peer_call call;
    int votes; /* 0 once they are counted */
};

static struct peer_call witness;
static char witness_host[NI_MAXHOST];

void quorum_take_witness(const char *host, const char *port)
{
    (void)snprintf(witness_host, sizeof witness_host, "%s", host);
    (void)snprintf(witness.port, sizeof witness.port, "%s", port);
    witness.host = witness_host;
}

/* Stops once enough have answered. A refusal is an answer too. */
static bool gather_votes(struct polled_host *polled, int count, int missing)
{
    struct events events;
    int64_t deadline = clock_nanoseconds() + CANVASS_SECONDS * SECOND;
    events_open(&events);
    for (struct polled_host *host = polled; host < polled + count; host++) {
        host->call.events = &events;
        host->call.deadline = INT64_MAX;
        if (host->votes)
            call_start(&host->call);
    }
    for (int64_t due = 0; missing > 0 && due != INT64_MAX;) {
        events_dispatch_next(&events, due);
        due = clock_nanoseconds() < deadline ? deadline : INT64_MAX;
        for (struct polled_host *host = polled; host < polled + count; host++) {
            if (host->votes && call_advance(&host->call) != CALL_PENDING) {
                call_end(&host->call);
                missing -= host->votes;
                host->votes = 0;
            } else if (host->votes && due != INT64_MAX) {
                due = min64(due, host->call.due);
            }
        }
    }
    for (struct polled_host *host = polled; host < polled + count; host++)
        if (host->votes)
            call_end(&host->call);
    events_close(&events);
    return missing <= 0;
}

bool quorum_is_held(const struct job_roster *roster, int silent_host, void (*address)(struct peer_call *call, int rank))
{
    struct polled_host *polled = allocate_zeroed((size_t)roster->host_count + 1, sizeof *polled);
    int votes = witness.host != NULL;
    polled[roster->host_count] = (struct polled_host){witness, votes};
    for (int rank = 0; rank < roster->size; rank++) {
        struct polled_host *host = &polled[roster->hosts[rank]];
        if (!roster_has_gone(roster, rank) && !host->votes) {
            host->votes = votes ? 2 : 3;
            votes += host->votes;
            address(&host->call, rank);
        }
    }
    struct polled_host *own = &polled[roster->hosts[roster->self]];
    int missing = votes / 2 + 1 - own->votes;
    own->votes = polled[silent_host].votes = 0;
    if (votes / 2 % 2) /* An odd count of hosts has no tie, and srun complains of each caller that says nothing. */
        polled[roster->host_count].votes = 0;
    bool is_held = gather_votes(polled, roster->host_count + 1, missing);
    free(polled);
    return is_held;
}
