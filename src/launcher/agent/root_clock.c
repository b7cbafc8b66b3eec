/* The root reads its clock between a question and the answer, so each round trip bounds the offset from both sides.
 * The agent keeps the intersection of those bounds, and widens it as clocks may drift. */
#include "launcher/agent/root_clock.h"

#include "base/clock.h"
#include "job/link.h"
#include "launcher/wire/loop.h"

enum {
    FIRST_QUESTIONS = 16, /* in a row, since the first answers are slow while the job starts */
    PERIOD_MS = 250,
    DRIFT_DIVISOR = 10000 /* 100 parts in a million, which is a poor crystal */
};

static struct channel *root;
static struct event *timer;
static int host, answers;
static int64_t asked_at, bounded_at, least, most;

static void ask(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    asked_at = clock_nanoseconds();
    channel_send(root, (struct control_message){CONTROL_CLOCK_WANTED, .host = host});
}

void root_clock_open(struct channel *channel, const struct launch *launch)
{
    if (!(launch->is_traced || launch->has_page) || launch->hosts->login.local)
        return;
    root = channel;
    host = launch->first_host;
    timer = evtimer_new(loop, ask, NULL);
    ask(-1, 0, NULL);
}

void root_clock_on_answer(const struct control_message *message)
{
    struct clock_reading reading = {0};
    if (!root || !deserialize(pass_clock_reading, &reading, message->bytes, message->length))
        return;
    int64_t now = clock_nanoseconds(), drift = (now - bounded_at) / DRIFT_DIVISOR;
    int64_t lower = reading.monotonic - now, upper = reading.monotonic - asked_at;
    bool agrees = answers && lower <= most + drift && upper >= least - drift;
    least = agrees ? max64(lower, least - drift) : lower;
    most = agrees ? min64(upper, most + drift) : upper;
    bounded_at = now;
    answers += answers < FIRST_QUESTIONS;
    loop_set_timer(timer, answers < FIRST_QUESTIONS ? 0 : PERIOD_MS);
}

/* Clocks that count from different boots are never that close, so this is then the root's own clock. */
int64_t root_clock_offset(void)
{
    return least <= 0 && most >= 0 ? 0 : least + (most - least) / 2;
}
