/* Whether every host can connect to every other, and how fast neighbours are. A connection serves both ways, but a
 * job cannot choose which end dials. So one job tries the pairs in the order of the hosts, and another in reverse. */

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "cli/doctor/doctor.h"
#include "cli/doctor/doctor_trial.h"

#include <string.h>

enum reach { UNTRIED, REACHED, REFUSED };

static const struct plan *plan;
static int *hosts, count;
static char *reaches; /* for each two hosts of the plan */
static char **causes; /* for each host, why the first that failed to reach it did */

static char *reach(int from, int to)
{
    return &reaches[(size_t)from * (size_t)plan->host_count + (size_t)to];
}

static const char *name_of(int host)
{
    return plan->hosts[host].name;
}

static void take_answer(const struct probe_answer *answer)
{
    char *rest;
    long from = strtol(answer->topic, &rest, 10), to = strtol(rest, NULL, 10);
    if (from < 0 || to <= from || to >= count)
        return;
    *reach(hosts[from], hosts[to]) = answer->grade == GRADE_OK ? REACHED : REFUSED;
    const char *cause = strstr(answer->text, "cannot be reached"); /* the probe's ranks mean nothing to the user */
    if (answer->grade != GRADE_OK && !causes[hosts[to]])
        causes[hosts[to]] = duplicate_text(cause ? cause : answer->text);
}

/* The place in `hosts` of the one that the launcher's message blames, or -1. */
static int culprit_of(const char *message)
{
    for (const char *on = message; (on = strstr(on, "on ")); on++)
        for (int i = 0; i < count; i++) {
            const char *rest = text_after(on + strlen("on "), name_of(hosts[i]));
            if (rest && strchr(" :", *rest))
                return i;
        }
    return -1;
}

/* A host that ends the job is left out, and the rest try again. */
static void try_in_order(void)
{
    for (int culprit = 0; culprit >= 0 && count > 1;) {
        struct trial trial = {hosts, count, 1, .awaited = (int)((int64_t)count * (count - 1) / 2)};
        words_add(&trial.arguments, "reach");
        trials_run(plan, &trial, 1);
        for (int i = 0; i < trial.answer_count; i++)
            take_answer(&trial.answers[i]);
        culprit = trial.failure ? culprit_of(trial.failure) : -1;
        if (trial.failure)
            finding(GRADE_BROKEN, "start", duplicate_text(trial.failure));
        if (culprit >= 0)
            memmove(hosts + culprit, hosts + culprit + 1, (size_t)(--count - culprit) * sizeof *hosts);
        trial_free(&trial);
    }
}

static void reverse(void)
{
    for (int i = 0, j = count - 1; i < j; i++, j--) {
        int first = hosts[i];
        hosts[i] = hosts[j];
        hosts[j] = first;
    }
}

/* The hosts that have this result toward `to`, or NULL. The caller frees the list. */
static char *list_toward(int to, enum reach result)
{
    char *list = NULL;
    for (int i = 0; i < count; i++)
        if (hosts[i] != to && *reach(hosts[i], to) == (char)result)
            append_text(&list, "%s%s", list ? ", " : "", name_of(hosts[i]));
    return list;
}

static bool connect_both_ways(int a, int b)
{
    return *reach(a, b) == REACHED && *reach(b, a) == REACHED;
}

static void report_reach(void)
{
    long healthy = 0;
    for (int i = 0; i < count; i++) {
        int to = hosts[i];
        char *refused = list_toward(to, REFUSED), *untried = list_toward(to, UNTRIED);
        if (refused)
            finding(GRADE_BROKEN, "connections",
                    format_text("from %s to %s\n%s %s", refused, name_of(to), name_of(to), causes[to]));
        if (untried)
            finding(GRADE_WARNING, "connections",
                    format_text("no result from %s to %s; check these hosts by themselves", untried, name_of(to)));
        free(untried);
        free(refused);
        for (int j = 0; j < i; j++)
            healthy += connect_both_ways(to, hosts[j]);
    }
    if (healthy)
        finding(GRADE_OK, "connections",
                format_text("%ld of %ld pairs connect both ways", healthy, (long)count * (count - 1) / 2));
}

/* Measures each host only against the next that it reaches, since all pairs would take too long. */
static void report_speeds(void)
{
    struct trial *trials = allocate_zeroed((size_t)count, sizeof *trials), *end = trials;
    int(*pairs)[2] = allocate((size_t)count, sizeof *pairs);
    for (int i = 0; i < count; i++) {
        int next = i + 1;
        while (next < count && !connect_both_ways(hosts[i], hosts[next]))
            next++;
        if (next == count)
            continue;
        pairs[i][0] = hosts[i];
        pairs[i][1] = hosts[next];
        *end = (struct trial){pairs[i], 2, 1, .is_bound = true};
        words_add(&end++->arguments, "between");
    }
    trials_run(plan, trials, (int)(end - trials));
    for (struct trial *trial = trials; trial < end; trial++) {
        const char *from = name_of(trial->hosts[0]), *to = name_of(trial->hosts[1]);
        if (trial->failure)
            finding(GRADE_BROKEN, "speed",
                    format_text("%s to %s: %s\nThey do connect; if only long messages are lost, compare their MTUs",
                                from, to, trial->failure));
        else
            finding(GRADE_OK, "speed", format_text("%s to %s: %s", from, to, trial->answers->text));
        trial_free(trial);
    }
    free(pairs);
    free(trials);
}

/* Checks that the port range is wide enough, which trials with one rank on each host would not show. */
static void report_ports(void)
{
    int ports = settings.ports.last - settings.ports.first + 1;
    for (int i = 0; settings.ports.first && i < count; i++)
        if (plan->hosts[hosts[i]].rank_count > ports)
            finding(GRADE_BROKEN, "ports",
                    format_text("the %d ranks on %s need a port each, but the setting ports has %d; widen its range",
                                plan->hosts[hosts[i]].rank_count, name_of(hosts[i]), ports));
}

void doctor_pairs(const struct plan *users_plan, int *healthy_hosts, int healthy_count)
{
    plan = users_plan;
    hosts = healthy_hosts;
    count = healthy_count;
    reaches = allocate_zeroed((size_t)plan->host_count, (size_t)plan->host_count);
    causes = allocate_zeroed((size_t)plan->host_count, sizeof *causes);
    report_ports();
    for (int direction = 0; direction < 2; direction++) {
        try_in_order();
        reverse();
    }
    report_reach();
    report_speeds();
    for (int i = 0; i < plan->host_count; i++)
        free(causes[i]);
    free(causes);
    free(reaches);
}
