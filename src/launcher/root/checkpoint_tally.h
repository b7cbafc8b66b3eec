/* The hosts' answers to one step of a checkpoint. It does no input or output. */
#pragma once

#include "launcher/wire/launch.h"
#include "launcher/wire/save_steps.h"

struct save_tally {
    const struct launch *launch;
    struct tally_host {
        bool owes_answer, is_lost;
        int pending;
        int64_t bytes;
        char *reason; /* for its wait; NULL until it has told */
    } * hosts;
    int awaited;
    struct save_news sum; /* its text is the tally's */
};

void tally_init(struct save_tally *tally, const struct launch *launch);

/* Starts the next step, which the hosts are to answer or not. */
void tally_reset(struct save_tally *tally, bool asks_hosts);

/* The first of the highest votes gives the text. */
void tally_add_vote(struct save_tally *tally, int vote, const char *text);

/* Takes a CONTROL_SAVE_NEWS or a CONTROL_LOST. True if that has completed the step. */
bool tally_on_message(struct save_tally *tally, const struct control_message *message);

/* Says how far the hosts are, and what the first of them waits for. With `may_be_silent`, they need not tell. */
void tally_describe(const struct save_tally *tally, bool may_be_silent, char **line);
