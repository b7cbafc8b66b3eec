/* The exchange of cards within a job. The answers have a socket of their own, so asking never waits for them. */
#include "job/cards.h"

#include "base/memory.h"
#include "base/reason.h"
#include "job/bootstrap_method.h"
#include "net/control_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int answers = -1;
static int *wanted, wanted_count; /* if the method has fetch_card; `answers` is then an eventfd */

void job_publish_card(const void *card, size_t bytes)
{
    if (job_bootstrap)
        job_bootstrap->publish_card(card, bytes);
}

int job_cards_descriptor(void)
{
    if (answers >= 0 || !job_bootstrap)
        return answers;
    int ends[2];
    if (job_bootstrap->fetch_card ? (ends[0] = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0
                                  : socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        die("cannot make a socket for addresses: %s", reason_of(errno));
    if (!job_bootstrap->fetch_card)
        job_bootstrap->answer_cards_at(ends[1]);
    answers = ends[0];
    return answers;
}

void job_request_card(int rank)
{
    job_cards_descriptor();
    if (!job_bootstrap->fetch_card) {
        job_bootstrap->request_card(rank);
        return;
    }
    wanted = reallocate(wanted, (size_t)wanted_count + 1, sizeof *wanted);
    wanted[wanted_count++] = rank;
    eventfd_write(answers, 1);
}

static void fetch_wanted(card_receiver *receive)
{
    eventfd_read(answers, &(eventfd_t){0});
    char card[CARD_BYTES_LIMIT];
    for (int i = 0; i < wanted_count; i++)
        receive(wanted[i], card, job_bootstrap->fetch_card(wanted[i], card));
    wanted_count = 0;
}

static void read_answers(card_receiver *receive)
{
    static struct control_buffer buffer;
    for (const struct control_message *card; (card = control_read(answers, &buffer));) {
        char bytes[CARD_BYTES_LIMIT]; /* the receiver may read further cards */
        job_check_intact(card->rank >= 0 && card->rank < job.size && card->length <= sizeof bytes);
        receive(card->rank, memcpy(bytes, card->bytes, card->length), card->length);
    }
    job_check_intact(errno != EPROTO);
    if (errno == ECONNRESET)
        die("the agent of mpiexec on this host has gone");
}

void job_read_cards(card_receiver *receive)
{
    (job_bootstrap && job_bootstrap->fetch_card ? fetch_wanted : read_answers)(receive);
}

void job_close_cards(void)
{
    free(wanted);
    wanted = NULL;
    if (answers >= 0)
        close(answers);
    answers = -1;
}
