/* What srun and the tasks of a Slurm step print. */
#include "launcher/tree/step.h"
#include "fuzz/tree.h"
#include "launcher/wire/loop.h"

static struct launch launch;
static struct bytes output;
static const char *errors; /* null in other targets */
static bool is_decided;

MOCK(subprocess_start);
pid_t __wrap_subprocess_start(struct subprocess *process, int seconds, void (*due)(void *argument), void *argument)
{
    if (!errors)
        return __real_subprocess_start(process, seconds, due, argument);
    process->input = socket_with(output);
    process->output = -1;
    (void)snprintf(process->stderr_tail, sizeof process->stderr_tail, "%s", errors);
    return 1;
}

MOCK(subprocess_end);
int __wrap_subprocess_end(struct subprocess *process, int64_t deadline)
{
    return errors ? 1 : __real_subprocess_end(process, deadline);
}

static void on_message(const struct control_message *message)
{
    if (message->kind == CONTROL_LOG)
        return;
    REQUIRE(!is_decided && message->host != 1 && !launch.hosts[message->host].task);
    is_decided = true;
    say("lost %s", launch_host_name(&launch, message->host));
}

static void on_ready(void)
{
    REQUIRE(!is_decided && launch.hosts[0].task && !launch.hosts[1].task && launch.hosts[2].task);
    is_decided = true;
    say("at %s and %s", launch.hosts[0].task, launch.hosts[2].task);
}

/* The pieces are the standard output and error, for the hosts a and c. */
static void feed_step(void)
{
    next_piece(&output);
    const char *text = next_text();
    errors = text ? text : "";
    launch = plain_launch();
    loop_open(EV_FEATURE_O1);
    step_start(&launch, 1, on_message, on_ready);
    while (!is_decided)
        event_base_loop(loop, EVLOOP_ONCE);
}

static void step_samples(void)
{
    put_text("Welcome\n1: tutti-task c ::2 9\r\ntutti-task a x 7\n"), sample("at x 7 and ::2 9");
    put_text("tutti-task a x 7\ntutti-task a y 8\ntutti-task b z 9\ntutti-task \n"), sample("lost c");
    cut(), put_text("srun: error: Task launch failed on node c: down\nsrun: error: a: task 0: Killed"),
        sample("lost c");
    cut(), put_text("srun: unrecognized option"), sample("lost a");
}

FUZZ_TARGET(slurm_step, feed_step, step_samples, .forks = true)
