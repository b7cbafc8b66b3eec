/* What mpiexec is asked for, as far as the plan: its command line, the settings, a spawn, or a restart. */
#include "launcher/plan/options.h"
#include "base/memory.h"
#include "base/settings.h"
#include "checkpoint/checkpoint.h"
#include "fuzz/tree.h"
#include "job/link.h"
#include "job/spawn_request.h"
#include "launcher/plan/planner.h"
#include "launcher/root/restart.h"
#include "launcher/root/saved_job.h"
#include "launcher/root/spawned.h"
#include "launcher/wire/launch.h"

#include <unistd.h>

/* Larger jobs only take longer. */
enum { RANKS_PLACED = 2000 };

MOCK(mapping_place);
char *__wrap_mapping_place(const struct mapping *mapping, const struct hosts *hosts, int ranks, int *host_of)
{
    if (ranks > RANKS_PLACED)
        end_input();
    return __real_mapping_place(mapping, hosts, ranks, host_of);
}

/* Every plan must make a launch that the next node accepts. */
static void check_plan(struct options *options)
{
    settings_load();
    const struct plan *plan = restart_make_plan(options);
    planner_print(plan);
    struct launch sent = launch_of_plan(plan), got;
    struct blob blob = launch_encode(&sent, 0, plan->host_count);
    REQUIRE(launch_decode(blob.bytes, blob.length, &got));
    free(plan_expand(plan, plan->output.tag, 0, STDOUT_FILENO, 0));
    say("%d ranks on %d hosts", plan->size, plan->host_count);
}

static char **split(char *text, const char *separators)
{
    struct words words = {.items = allocate_zeroed(1, sizeof(char *))};
    while (text)
        words_add(&words, strsep(&text, separators));
    return words.items;
}

/* The pieces are the command line, the files a and b, and the variables. */
static void feed_options(void)
{
    struct options options;
    char **arguments = split(next_text(), " ");
    next_piece(&mocks.files[1]);
    next_piece(&mocks.files[0]);
    environ = split(next_text(), "\n");
    options_parse(arguments, &options);
    if (options.program_count)
        check_plan(&options);
}

static void options_samples(void)
{
    put_text("-n 2 -H a,b -H c -x A=1 -genv B 2 -wdir / -l --stdin 1 --timeout 5 x y : -np=3 -envlist A,B -- z");
    sample("5 ranks on 3 hosts");
    put_text("-f a --map-by ppr:2:node:PE=2 --rank-by node --bind-to core:2 --cpu-set 0-1 --output-filename %%o x");
    cut(), put_text("a\nb slots=4"), sample("4 ranks on 2 hosts");
    put_text("--mca btl ^tcp --mca btl_tcp_port_min_v4 9 --set fan_out=2 -launcher fork -usize 9 --app a");
    cut(), put_text("-n 2 'x y' \"z\" # two\n-env A 1 -host +n0 -f b w"), cut(), put_text("h"), sample("3 ranks on 1");
    put_text("--rankfile a x"), cut(), put_text("rank 0=a slot=0\nrank 1=a"), sample("2 ranks on 1 hosts");
    put_text("-ppn 2 x"), cut(), cut(), cut(), put_text("SLURM_JOB_ID=1\nSLURM_JOB_NODELIST=n[1-3]\n");
    put_text("SLURM_TASKS_PER_NODE=2(x3)\nOMPI_MCA_btl_tcp_if_exclude=lo,x\nMPIEXEC_TIMEOUT=-1\nTUTTI_BIND=no");
    sample("6 ranks on 3 hosts");
    put_text("--tune a --am b --mca mca_base_env_list A=1;I_MPI_PERHOST=3 -H h,i -bootstrap-exec-args -x x"), cut();
    put_text("-x B=2 -mca plm_rsh_agent 'x : y' --mca plm_rsh_args \"-o 'a b'\""), cut();
    put_text("# note\nbtl = ^tcp # none\npml=ob1"), cut(), put_text("I_MPI_PIN=off\nHYDRA_LAUNCHER=rsh");
    sample("6 ranks on 2 hosts");
    put_text("--tune a x"), cut(), put_text("--mca btl"), sample("line 1: '--mca' starts neither");
    put_text(
        "--output tag,FILE=o:nocopy --display all,map-d:parseable --rtos timeout=1:0:0,rec=f,exec-agent=e -s 0,2-3 ");
    put_text("--forward-signals alrm,34 -hosts-group n[1-3] -x A* --append-env A[;] 1 -genvexcl B -umask 7 -n 3 x");
    cut(), cut(), cut(), put_text("A=1\nB=2"), sample("3 ranks on 3 hosts");
    put_text("-gtoolfile b --xterm -1! -configfile a"), cut(), put_text("-n 5 \\\n# c\n-soft 2:8:2 x\\\n:\n");
    cut(), put_text("t 'a b':0;u:all"), sample("4 ranks on 1 hosts");
    put_text("-file a x"), cut(), put_text("host = a,b\nn=2 # c\nmpi_initial_errhandler=abort"), sample("2 ranks on 2");
    put_text("-n 4194304 x : y"), sample("at most 4194304 ranks");
    put_text("--app a"), cut(), put_text("--app a"), sample("cannot be used within");
    put_text("--app a x"), cut();
    for (int i = 0; i < 2000; i++)
        put_text("-H %0100d\n", i);
    slow_sample("longer than the limit of 131072");
}

FUZZ_TARGET(options, feed_options, options_samples, .forks = true)

static void feed_settings(void)
{
    mocks.settings = next_text();
    settings_load();
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *text = setting_value_text(setting);
        REQUIRE(setting_change(setting, text) && strcmp(text, setting_value_text(setting)) == 0);
        if (setting_origin(setting) != FROM_DEFAULT)
            say("%s is %s", setting->name, text);
    }
}

static void settings_samples(void)
{
    put_text("\xef\xbb\xbf# site\nTUTTI_UNEXPECTED_LIMIT = 2048 KiB\r\n"), sample("unexpected_limit is 2M");
    put_text("transports=tcp, shm\nports=5:9\nbind=off\ncrowded=YES\nfan_out=3\nserver=x"), sample("ports is 5-9");
    put_text("unexpected_limit=9007199254740992G"), sample("cannot be");
    put_text("server=%0512d", 0), sample("up to 511 characters");
    put_text("#%2000s\rports=7:8\r", ""), sample("ports is 7-8");
    put_text("spin_tim=1"), sample("the nearest is");
}

FUZZ_TARGET(settings, feed_settings, settings_samples, .forks = true)

static void feed_spawn_request(void)
{
    struct options options;
    struct bytes request;
    next_piece(&request);
    next_piece(&mocks.files[1]);
    dup2(socket_with(request), STDIN_FILENO);
    spawned_read_options(&options);
    check_plan(&options);
}

static void put_request(int version, int universe_size, struct child_program *programs, int count)
{
    struct blob blob =
        serialize(pass_spawn_request, &(struct spawn_request){"port", universe_size, count, programs, "a:1"});
    put_control(CONTROL_SPAWNED, version, blob.bytes, blob.length);
    free(blob.bytes);
}

static void spawn_request_samples(void)
{
    char *command[] = {"x", "y", NULL};
    struct child_program programs[] = {
        {2, command, (char *[]){"A=1", NULL}, "/", "a,b", NULL, (char *[]){"add-host", "b:2", "map_by", "node", NULL}},
        {0, .command = command},
        {1, command, .host_file = "a"},
        {.ranks = 1},
        {-1, .command = command}};
    put_request(WIRE_VERSION, 9, programs, 3), cut(), put_text("c"), sample("3 ranks on 3 hosts");
    put_request(WIRE_VERSION, 0, programs + 1, 1), sample("has no ranks");
    put_text("%30s", "no request"), sample("has not arrived");
    put_request(WIRE_VERSION, 0, programs + 4, 1), sample("has not arrived");
    put_request(WIRE_VERSION, -1, programs, 1), sample("has not arrived");
    put_request(WIRE_VERSION, 0, programs + 2, 2), sample("has not arrived");
    put_request(1, 0, programs, 1), sample("(protocol 1) than this mpiexec's, " WIRE_VERSION_TEXT);
}

FUZZ_TARGET(spawn_request, feed_spawn_request, spawn_request_samples, .forks = true)

static bool is_restarting;

MOCK(checkpoint_open);
char *__wrap_checkpoint_open(struct checkpoint *self, const char *folder)
{
    if (!is_restarting)
        return __real_checkpoint_open(self, folder);
    *self = (struct checkpoint){.folder = "/saved", .generation = "/saved/1", .lock = -1};
    return NULL;
}

MOCK(checkpoint_get);
char *__wrap_checkpoint_get(const char *generation, const char *name, struct blob *bytes)
{
    struct bytes piece;
    if (!is_restarting)
        return __real_checkpoint_get(generation, name, bytes);
    next_piece(&piece);
    *bytes = (struct blob){duplicate(piece.start, piece.length, 1), piece.length};
    return NULL;
}

MOCK(checkpoint_name_changes);
char *__wrap_checkpoint_name_changes(const struct checkpoint *self)
{
    return is_restarting ? NULL : __real_checkpoint_name_changes(self);
}

MOCK(input_restore);
void __wrap_input_restore(const struct saved_input *saved UNUSED, int64_t start UNUSED)
{
}

/* The pieces are the options, the record of the job, and that of the ranks which share memory. */
static void feed_restart(void)
{
    struct options options;
    is_restarting = true;
    char *text = next_text();
    restart_read_options(split(format_text("mpiexec " RESTART_OPTION " saved --dry-run %s", text), " "), &options);
    check_plan(&options);
}

static void restart_sample(const char *options, struct launch launch, int32_t companion, const char *outcome)
{
    saved_job_open(&(struct plan){.output = {.tag = "", .files = {"", ""}}, .directory = "/"}, &launch);
    struct blob record = saved_job_encode("/");
    put_text("%s", options), cut(), put(record.bytes, record.length), cut();
    put((int32_t[]){0, sizeof companion, companion}, 3 * sizeof companion), sample(outcome);
    free(record.bytes);
}

static void restart_samples(void)
{
    struct launch launch = plain_launch();
    settings_load();
    restart_sample("-l", launch, 3, "6 ranks on 3 hosts");
    restart_sample("-host a:5,b:1", launch, 3, "6 ranks on 2 hosts");
    restart_sample("-host a,b,c,d,e,f -ppn 1", launch, 3, "ranks 0, 3 share the memory");
    restart_sample("-l", launch, 6, "is damaged");
    restart_sample("-x A", launch, 3, "cannot apply");
    launch.programs = &(struct plan_program){launch.programs->command, "", 5, .assignments = launch.environment};
    launch.program_count = 1, restart_sample("-l", launch, 3, "is damaged");
}

FUZZ_TARGET(restart, feed_restart, restart_samples, .forks = true)
