/* Providers connect and lock most of their memory only at the first send, so before the job takes the fabric, each rank
 * sends a full packet to some others. These bear no job's mark, and whoever gets one drops it. */
#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"
#include "transport/fabric/fabric_link.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>

enum { TRIAL_SECONDS = 10 }; /* the peer is running, since it has just voted */

static struct fabric_trial {
    struct timer answering;
    int64_t start;
    struct fabric_operation *send; /* while the provider has it */
    int error;
    struct tried_peer {
        int rank;
        fi_addr_t address;
    } peers[FABRIC_TRIAL_PEERS];
    int peer_count;
} trial;

static bool is_real(const struct fi_cq_msg_entry *entry)
{
    const struct fabric_operation *operation = entry->op_context;
    return operation->kind == OPERATION_RECEIVE && entry->len >= sizeof(struct packet) &&
           ((const struct packet *)operation->bytes)->job_mark == job_mark();
}

static void take_back(struct fabric_operation *operation)
{
    if (operation && operation->kind == OPERATION_RECEIVE)
        list_append(&fabric_state.unposted, &operation->link);
    else if (operation)
        trial.send = NULL;
}

/* A real packet comes from a peer that has heard the verdict sooner. It stays in the batch, for the first poll. */
static void drive(void)
{
    fabric_fill_batch();
    for (ssize_t i = 0; i < fabric_state.batch_size; i++)
        if (is_real(&fabric_state.batch[i]))
            return;
    for (ssize_t i = 0; i < fabric_state.batch_size; i++)
        take_back(fabric_state.batch[i].op_context);
    struct fi_cq_err_entry entry = {0};
    if (fabric_state.batch_size == -FI_EAVAIL && fi_cq_readerr(endpoint.completions, &entry, 0) == 1) {
        trial.error = entry.op_context == trial.send ? entry.err : trial.error;
        take_back(entry.op_context);
    }
    fabric_state.batch_size = 0;
}

static void answer(struct timer *timer)
{
    drive();
    timer_set(timer, fabric_nap_after(clock_nanoseconds() - trial.start));
}

void trial_begin(void)
{
    trial = (struct fabric_trial){.answering.ring = answer, .start = clock_nanoseconds()};
    answer(&trial.answering);
}

void trial_end(void)
{
    timer_cancel(&trial.answering);
}

void trial_forget(void)
{
    trial_end();
    trial.peer_count = 0;
}

bool trial_address_of(int rank, fi_addr_t *address)
{
    for (int i = 0; i < trial.peer_count; i++)
        if (trial.peers[i].rank == rank) {
            *address = trial.peers[i].address;
            return true;
        }
    return false;
}

/* Gives 0 or a positive error. After any death the peer may have given up the fabric. */
static int deliver(fi_addr_t address)
{
    struct fabric_operation *send = operation_take(FABRIC_PACKET_BYTES);
    send->kind = OPERATION_SEND;
    memset(send->bytes, 0, FABRIC_PACKET_BYTES);
    ((struct packet *)send->bytes)->job_mark = ~job_mark();
    ssize_t result = -FI_EAGAIN;
    for (int64_t start = clock_nanoseconds(), waited = 0; waited < TRIAL_SECONDS * SECOND && !transports.last_dead;) {
        if (result == -FI_EAGAIN) {
            result = fi_send(endpoint.ep, send->bytes, FABRIC_PACKET_BYTES, region_descriptor(send->region), address,
                             trial.send = send);
        }
        if (result && result != -FI_EAGAIN)
            return (int)-result;
        drive();
        if (!trial.send) {
            list_append(&send->pool->free, &send->link);
            return trial.error;
        }
        int64_t nap = fabric_nap_after(waited);
        bool keeps_lock = transports.is_suspended;
        if (!keeps_lock)
            lock_release();
        usleep((useconds_t)(nap / MICROSECOND));
        if (!keeps_lock)
            lock_acquire();
        waited += min64(clock_nanoseconds() - start - waited, SECOND); /* The whole job may have been stopped. */
        start = clock_nanoseconds() - waited;
    }
    return FI_ETIMEDOUT;
}

bool trial_send(int rank, const struct card *card, char failure[static FABRIC_FAILURE_BYTES])
{
    fi_addr_t address;
    int error = FI_EADDRNOTAVAIL;
    if (fi_av_insert(endpoint.addresses, card->fabric_address, 1, &address, 0, NULL) == 1) {
        trial.peers[trial.peer_count++] = (struct tried_peer){rank, address};
        error = deliver(address);
    }
    if (!error)
        return true;
    snprintf(failure, FABRIC_FAILURE_BYTES,
             "provider %s cannot send from %s to rank %d on %s (%s); if some devices lead elsewhere, leave them out "
             "with the setting interfaces",
             endpoint.info->fabric_attr->prov_name, device_name(endpoint.info), rank, card->host,
             endpoint.error_text(error));
    endpoint_name_limit(failure);
    return false;
}
