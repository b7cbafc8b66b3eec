/* The policy of a checkpoint: which step follows which. It owns no socket, file or timer. */
#pragma once

#include "launcher/wire/save_steps.h"

/* The caller sets the first two members, starts with SAVE_CHECK, and frees the texts. */
struct save_policy {
    bool has_folder, stops;

    enum save_step step;
    char *failure;  /* the first */
    char *obstacle; /* why the latest attempt was put off */
    int attempts;
    int late_attempts;  /* after the failure, as dry runs */
    bool must_call_off; /* the caller is to send SAVE_CALL_OFF, and to clear this */
    bool is_job_ending; /* the caller sets it: parked ranks are to be killed rather than released */

    bool is_begun, is_held, has_advanced, is_parked, has_parked, is_imaged, is_sealed, is_committed;
};

/* Takes what all hosts have answered to the step, and moves on to the next. */
enum save_step save_policy_next(struct save_policy *policy, const struct save_news *sum);

/* There is to be no checkpoint. The job is brought back by the steps that follow. Too late once the commit has begun.
 */
void save_policy_fail(struct save_policy *policy, const char *why);

/* The same for a rank's end, which spoils nothing once all are imaged, but may leave others waiting for it. */
void save_policy_on_death(struct save_policy *policy, const char *why);
