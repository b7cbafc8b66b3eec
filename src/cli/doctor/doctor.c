/* tutti doctor: takes mpiexec's command line, and checks what that job would depend on. Each host is tried in jobs of
 * its own, so that one's fault hides nothing about another. */
#include "cli/doctor/doctor.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "cli/doctor/doctor_trial.h"
#include "launcher/plan/allocation.h"
#include "launcher/plan/planner.h"
#include "launcher/program/abi_detection.h"
#include "launcher/program/program.h"
#include "launcher/wire/loop.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] = "Usage: tutti doctor [OPTION...] [PROGRAM]\n"
                            "Checks what a job depends on, here or on the hosts given, and says how to mend it.\n\n"
                            "  -host HOST[:N],...   check these hosts, for N ranks on each\n"
                            "  -hostfile FILE       check the hosts of this file\n"
                            "  --prefix DIR         where Tutti is installed on the other hosts\n"
                            "  --set NAME=VALUE     change a setting\n"
                            "  --timeout SECONDS    give up on each check after this time\n\n"
                            "mpiexec's other options are taken too. PROGRAM is examined, and not run.";

static char no_program[] = "";
static struct options options;
static const struct plan *plan;

/* mpiexec demands a program, so two empty words follow the user's. If only one is left, an option has taken the other.
 */
static void parse(char **arguments)
{
    static struct words words;
    words = words_copy(arguments);
    const char *last = words.count ? words.items[words.count - 1] : "";
    words_add(&words, no_program);
    words_add(&words, no_program);
    options_parse(words.items, &options);
    char **command = options.program_count ? options.programs[options.program_count - 1].command : NULL;
    if (!command || (command[0] == no_program && !command[1]))
        die("%s needs a value", last);
}

/* The program's working directory as an absolute path, which the caller frees. */
static char *directory_of(const struct plan_program *program)
{
    if (*program->directory == '/')
        return duplicate_text(program->directory);
    char *here = get_current_dir_name();
    char *directory = format_text("%s%s%s", here ? here : ".", *program->directory ? "/" : "", program->directory);
    free(here);
    return directory;
}

static void check_abi(const char *path)
{
    struct detected_abi abi = abi_detect(path);
    char *mix = abi_find_mix(path);
    if (mix || abi.refusal)
        finding(GRADE_BROKEN, "program", format_text("Tutti cannot run it: %s", mix ? mix : abi.refusal));
    else if (abi.is_static)
        finding(GRADE_WARNING, "program",
                duplicate_text("it is linked statically to another MPI, and will run on that; for Tutti's library, "
                               "rebuild it with Tutti's mpicc or mpifort"));
    else if (!abi.family)
        finding(GRADE_WARNING, "program",
                duplicate_text("it links no MPI itself; if it is a script or loads MPI later, name the program or "
                               "the library that does"));
    else if (settings.redirect == REDIRECT_NEVER && !abi_is_standard(path))
        finding(GRADE_BROKEN, "program",
                format_text("built for %s, which it would load in place of Tutti; remove the setting redirect=never",
                            abi.family));
    else
        finding(GRADE_OK, "program", format_text("built for %s; Tutti can run it", abi.family));
    free(mix);
    free(abi.refusal);
}

/* Checks the program's file here. The probe's survey checks that it exists on each host. */
static void report_program(const struct plan_program *program)
{
    const char *name = program->command[0];
    bool is_relative = strchr(name, '/') && *name != '/' && *program->directory;
    char *wanted = is_relative ? format_text("%s/%s", program->directory, name) : duplicate_text(name);
    char *path = program_find(wanted);
    struct stat file;
    puts(name);
    if (!path || access(path, R_OK) != 0)
        finding(GRADE_WARNING, "program",
                duplicate_text("it cannot be read here; to learn its MPI, check it where it is"));
    else if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        finding(GRADE_BROKEN, "program", duplicate_text("it is not a file; name the executable"));
    else
        check_abi(path);
    free(path);
    free(wanted);
}

static const char *kept(char *text)
{
    words_add(&options.owned, text);
    return text;
}

static struct trial survey_of(const int *host)
{
    struct trial trial = {host, 1, 1, .is_bound = false};
    int ranks = plan->hosts[*host].rank_count;
    words_add(&trial.arguments, "survey");
    words_add(&trial.arguments, TUTTI_VERSION);
    words_add(&trial.arguments, kept(format_text("%d", ranks)));
    words_add(&trial.arguments, kept(format_text("%d", plan->size - ranks)));
    int last = -1;
    for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++) {
        if (run->host != *host || run->program == last)
            continue;
        const struct plan_program *program = &plan->programs[run->program];
        if (last < 0)
            words_add(&trial.arguments, kept(directory_of(program)));
        if (program->command[0] != no_program)
            words_add(&trial.arguments, program->command[0]);
        last = run->program;
    }
    return trial;
}

static void report_trial(const struct trial *trial, const char *topic_of_failure)
{
    for (const struct probe_answer *answer = trial->answers; answer < trial->answers + trial->answer_count; answer++)
        finding(answer->grade, answer->topic, duplicate_text(answer->text));
    if (trial->failure)
        finding(GRADE_BROKEN, topic_of_failure, duplicate_text(trial->failure));
}

/* Lists in `healthy` the hosts that can run a job, and returns how many there are. */
static int report_hosts(int *healthy)
{
    size_t count = (size_t)plan->host_count;
    int *numbers = allocate(count, sizeof *numbers), healthy_count = 0;
    struct trial *surveys = allocate(count, sizeof *surveys), *jobs = allocate(count, sizeof *jobs), *job = jobs;
    for (int i = 0; i < plan->host_count; i++) {
        numbers[i] = i;
        surveys[i] = survey_of(&numbers[i]);
    }
    trials_run(plan, surveys, plan->host_count);
    for (int i = 0; i < plan->host_count; i++)
        if (!surveys[i].failure) {
            *job = (struct trial){&numbers[i], 1, (int)max64(plan->hosts[i].rank_count, 2), .is_bound = true};
            words_add(&job++->arguments, "within");
        }
    trials_run(plan, jobs, (int)(job - jobs));

    job = jobs;
    for (int i = 0; i < plan->host_count; i++) {
        const struct plan_host *host = &plan->hosts[i];
        printf("%s, for %d rank%s\n", host->name, host->rank_count, host->rank_count == 1 ? "" : "s");
        if (!host->local && !surveys[i].failure)
            finding(GRADE_OK, "login", format_text("%s works without a question", allocation_remote_command()));
        report_trial(&surveys[i], "start");
        if (!surveys[i].failure) {
            report_trial(job, "job");
            if (!job->failure)
                healthy[healthy_count++] = i;
            trial_free(job++);
        }
        trial_free(&surveys[i]);
    }
    free(jobs);
    free(surveys);
    free(numbers);
    return healthy_count;
}

int doctor_run(char **arguments)
{
    parse(arguments);
    if (options.help || options.list || options.version) {
        puts(options.version ? "Tutti " TUTTI_VERSION : usage);
        return 0;
    }
    loop_fill_standard_streams();
    (void)signal(SIGCHLD, SIG_DFL); /* if it came ignored, the trials would have no status */
    /* Both are meant for the user's program. The probe leaves messages unreceived, and measures speed. */
    settings_export("check=false");
    settings_export("report=false");
    settings_load();
    settings_report_unknown();
    plan = planner_make(&options);
    for (int i = 0; i < plan->program_count; i++)
        if (plan->programs[i].command[0] != no_program)
            report_program(&plan->programs[i]);

    int *healthy = allocate((size_t)plan->host_count, sizeof *healthy), count = report_hosts(healthy);
    if (plan->host_count > 1)
        puts("Between hosts");
    if (plan->host_count > 1 && count < plan->host_count)
        finding(GRADE_WARNING, "connections",
                format_text("not tried for the %d of %d hosts that cannot run a job; mend those, and check again",
                            plan->host_count - count, plan->host_count));
    if (count > 1)
        doctor_pairs(plan, healthy, count);
    free(healthy);
    return findings_conclude();
}
