/* A checkpoint's steps. Nothing stops the job before all that can be checked has been. Once the ranks are held, only a
 * death calls them off: any other failure lets them drain, park and rejoin as in a dry run. */
#include "launcher/root/checkpoint_policy.h"

#include "base/memory.h"

/* The first is nearly always enough, since the calls that were in the way have ended by then. */
enum { LATE_ATTEMPTS = 4 };

void save_policy_fail(struct save_policy *policy, const char *why)
{
    if (!policy->failure && !policy->is_committed && policy->step != SAVE_COMMIT)
        policy->failure = duplicate_text(why);
}

void save_policy_on_death(struct save_policy *policy, const char *why)
{
    if (policy->is_imaged)
        return;
    policy->must_call_off |= policy->is_held;
    policy->late_attempts = LATE_ATTEMPTS;
    save_policy_fail(policy, why);
}

static enum save_step conclude(struct save_policy *policy)
{
    bool is_wanted = policy->has_folder && !policy->failure && !policy->is_committed;
    if (is_wanted && !policy->is_imaged)
        return policy->step == SAVE_IMAGE ? SAVE_NOTE : SAVE_IMAGE;
    if (policy->is_parked && !policy->is_job_ending && (!policy->stops || policy->failure)) {
        policy->is_parked = false;
        return SAVE_RELEASE;
    }
    if (is_wanted)
        return policy->is_sealed ? SAVE_COMMIT : SAVE_SEAL;
    return policy->is_begun ? SAVE_CLOSE : SAVE_OVER;
}

/* Ranks that have begun to drain keep their member areas closed for the next attempt, and only rejoining opens them. */
static bool is_given_up(const struct save_policy *policy)
{
    return policy->failure && (!policy->has_advanced || policy->late_attempts >= LATE_ATTEMPTS);
}

static enum save_step put_off(struct save_policy *policy, const struct save_news *sum)
{
    if (sum->vote >= VOTE_NO)
        save_policy_fail(policy, sum->text);
    free(policy->obstacle);
    policy->obstacle = duplicate_text(*sum->text ? sum->text : "the ranks could not all be drained at once");
    policy->attempts++;
    policy->late_attempts += policy->failure != NULL;
    return is_given_up(policy) ? conclude(policy) : SAVE_PAUSE;
}

static enum save_step after_hold(struct save_policy *policy, const struct save_news *sum)
{
    policy->is_held = sum->vote == VOTE_YES && !is_given_up(policy);
    policy->has_advanced |= policy->is_held;
    policy->must_call_off = !policy->is_held;
    return policy->is_held ? SAVE_ADVANCE : put_off(policy, sum);
}

static enum save_step after_advance(struct save_policy *policy, const struct save_news *sum)
{
    if (sum->vote == VOTE_BROKEN)
        save_policy_on_death(policy, sum->text);
    if (sum->stage == STAGE_VOTED)
        return SAVE_ADVANCE;
    policy->is_held = false;
    policy->is_parked = sum->stage == STAGE_PARKED;
    policy->has_parked |= policy->is_parked;
    return policy->has_parked ? conclude(policy) : put_off(policy, sum);
}

static enum save_step after_work(struct save_policy *policy, const struct save_news *sum)
{
    enum save_step step = policy->step;
    bool is_done = sum->vote == VOTE_YES;
    if (!is_done && !policy->failure)
        policy->failure = duplicate_text(sum->text);
    policy->is_begun |= step == SAVE_BEGIN && is_done;
    policy->is_imaged |= step == SAVE_NOTE && !policy->failure;
    policy->is_sealed |= step == SAVE_SEAL && is_done;
    policy->is_committed |= step == SAVE_COMMIT && is_done;
    if (is_given_up(policy) || policy->has_parked)
        return conclude(policy);
    return step == SAVE_BEGIN ? SAVE_PREPARE : SAVE_CHECK;
}

static enum save_step choose(struct save_policy *policy, const struct save_news *sum)
{
    switch (policy->step) {
    case SAVE_CHECK:
        if (sum->vote != VOTE_YES || is_given_up(policy))
            return put_off(policy, sum);
        return policy->has_folder && !policy->is_begun ? SAVE_BEGIN : SAVE_HOLD;
    case SAVE_HOLD:
        return after_hold(policy, sum);
    case SAVE_ADVANCE:
    case SAVE_RELEASE:
        return after_advance(policy, sum);
    case SAVE_CLOSE:
        return SAVE_OVER;
    default:
        return after_work(policy, sum);
    }
}

enum save_step save_policy_next(struct save_policy *policy, const struct save_news *sum)
{
    return policy->step = choose(policy, sum);
}
