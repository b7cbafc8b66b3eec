/* A checkpoint's steps against a plain model of the job and the folder, with a failure possible at every step. */
#include "launcher/root/checkpoint_policy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { SEEDS = 50000, STEPS_MAX = 1000 };

struct model {
    uint64_t seed;
    enum { RUNNING, ASKED, DRAINING, PARKED, REJOINING } ranks;
    bool is_called_off, has_failed, has_drained, has_died;
    bool are_areas_closed;
    int put_off; /* attempts that the ranks have not been ready for */
    bool is_open, has_parts, has_images, is_noted, is_sealed, is_committed;
};

static bool chance(struct model *model, unsigned one_in)
{
    return (model->seed = mix64(model->seed + 1)) % one_in == 0;
}

static int work(struct model *model, bool is_allowed, bool *result)
{
    assert_true(is_allowed && !model->has_failed);
    *result = !(model->has_failed = chance(model, 12));
    return *result ? VOTE_YES : VOTE_BROKEN;
}

static int ask(struct model *model)
{
    assert_int_equal(model->ranks, RUNNING);
    if (chance(model, 20))
        return model->has_failed = true, VOTE_NO;
    return chance(model, 4) ? VOTE_LATER : VOTE_YES;
}

static int run_ranks(struct model *model)
{
    if (!model->is_called_off && chance(model, 2))
        return STAGE_VOTED;
    bool parks = model->ranks == DRAINING && !chance(model, 4);
    model->has_drained |= parks;
    model->are_areas_closed = model->ranks == DRAINING && !parks;
    model->put_off += model->are_areas_closed;
    model->is_called_off = false;
    model->ranks = parks ? PARKED : RUNNING;
    return parks ? STAGE_PARKED : STAGE_RESUMED;
}

static struct save_news take(struct model *model, enum save_step step)
{
    struct save_news news = {.text = "why"};
    if (step == SAVE_CHECK || step == SAVE_HOLD) {
        news.vote = ask(model);
        model->put_off += news.vote != VOTE_YES;
        model->ranks = step == SAVE_HOLD ? ASKED : RUNNING;
    } else if (step == SAVE_ADVANCE || step == SAVE_RELEASE) {
        assert_true(step == SAVE_RELEASE ? model->ranks == PARKED : model->ranks != PARKED && model->ranks != RUNNING);
        model->ranks = step == SAVE_RELEASE ? REJOINING : model->ranks == ASKED ? DRAINING : model->ranks;
        news.stage = run_ranks(model);
    } else if (step == SAVE_BEGIN) {
        news.vote = work(model, !model->is_open && model->ranks == RUNNING, &model->is_open);
    } else if (step == SAVE_PREPARE) {
        news.vote = work(model, model->is_open && model->ranks == RUNNING, &model->has_parts);
    } else if (step == SAVE_IMAGE) {
        news.vote = work(model, model->has_parts && !model->has_images && model->ranks == PARKED, &model->has_images);
    } else if (step == SAVE_NOTE) {
        news.vote = work(model, model->has_images && model->ranks == PARKED, &model->is_noted);
    } else if (step == SAVE_SEAL) {
        news.vote = work(model, model->is_noted, &model->is_sealed);
    } else if (step == SAVE_COMMIT) {
        news.vote = work(model, model->is_sealed && !model->is_committed, &model->is_committed);
    } else if (step == SAVE_CLOSE) {
        assert_true(model->is_open);
        model->is_open = false;
    }
    return news;
}

/* Between an order and its answers. */
static void disturb(struct model *model, struct save_policy *policy, bool was_noted)
{
    if (chance(model, 40)) {
        save_policy_fail(policy, "cancelled");
        model->has_failed |= !model->is_committed;
    }
    if (chance(model, 40)) {
        save_policy_on_death(policy, "died");
        model->has_died = true;
        model->has_failed |= !was_noted;
        assert_true(model->ranks != DRAINING || policy->must_call_off);
    }
}

static void obey_call_off(struct model *model, struct save_policy *policy)
{
    if (policy->must_call_off && model->ranks == ASKED)
        model->ranks = RUNNING;
    model->is_called_off |= policy->must_call_off && model->ranks == DRAINING;
    policy->must_call_off = false;
}

static bool run(uint64_t seed)
{
    struct model model = {.seed = seed};
    struct save_policy policy = {.has_folder = !chance(&model, 3)};
    policy.stops = policy.has_folder && chance(&model, 2);
    for (int steps = 0; policy.step != SAVE_OVER; steps++) {
        assert_true(steps < STEPS_MAX);
        bool was_noted = model.is_noted;
        struct save_news news = take(&model, policy.step);
        disturb(&model, &policy, was_noted);
        obey_call_off(&model, &policy);
        save_policy_next(&policy, &news);
        obey_call_off(&model, &policy);
    }
    bool has_succeeded = !policy.failure;
    assert_int_equal(has_succeeded, !model.has_failed);
    assert_int_equal(model.is_committed, has_succeeded && policy.has_folder);
    assert_true(model.has_drained || !has_succeeded);
    assert_int_equal(model.ranks, model.is_committed && policy.stops ? PARKED : RUNNING);
    assert_false(model.is_open);
    assert_true(!model.are_areas_closed || model.has_died || model.put_off > 3);
    free(policy.failure);
    free(policy.obstacle);
    return has_succeeded;
}

static void the_job_goes_on_unless_a_stop_is_committed(void **state UNUSED)
{
    int successes = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        successes += run(mix64(seed));
    assert_in_range(successes, SEEDS / 10, SEEDS - SEEDS / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_job_goes_on_unless_a_stop_is_committed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
