/* What the texts of a plan mean for one rank: the patterns of tags and file names, and lists of ranks. */
#include "launcher/plan/plan.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int compare_with_run(const void *key, const void *item)
{
    const struct plan_run *run = item;
    int offset = *(const int *)key - run->first_rank;
    return offset < 0 ? -1 : offset >= run->count;
}

int plan_own_host(const struct plan *plan)
{
    int host = plan->host_count - 1;
    while (host >= 0 && !plan->hosts[host].local)
        host--;
    return host;
}

char *plan_expand(const struct plan *plan, const char *pattern, int rank, int descriptor, int seconds)
{
    const struct plan_run *run = bsearch(&rank, plan->runs, (size_t)plan->run_count, sizeof *run, compare_with_run);
    char *expanded;
    size_t length;
    FILE *text = open_memstream(&expanded, &length);
    if (!text)
        die_of_memory("a tag or the name of an output file");
    for (; *pattern; pattern++) {
        int code = *pattern == '%' && pattern[1] ? *++pattern : 0;
        if (code == 'r' || code == 'g' || code == 'p')
            fprintf(text, "%d", code == 'r' ? rank : code == 'g' ? run->program : run->host);
        else if (code == 'R')
            fprintf(text, "%0*d", snprintf(NULL, 0, "%d", plan->size), rank);
        else if (code == 't')
            fprintf(text, "%d", seconds);
        else if (code == 'h')
            fputs(plan->hosts[run->host].name, text);
        else if (code == 's')
            fputs(descriptor == STDOUT_FILENO ? "stdout" : "stderr", text);
        else
            fprintf(text, "%s%c", code && code != '%' ? "%" : "", *pattern);
    }
    (void)fclose(text);
    return expanded;
}

/* Cuts a range off a list of ranks. False at the end, or where the list is wrong. */
static bool next_range(const char **list, int *first, int *last)
{
    if (!text_take_range(list, RANKS_MAX, first, last))
        return false;
    *list += **list == ',' && (*list)[1];
    return true;
}

bool rank_list_is_valid(const char *list)
{
    const char *rest = list;
    for (int first, last; next_range(&rest, &first, &last);)
        continue;
    return (rest > list && !*rest) || text_is_among(list, "all none");
}

bool rank_list_has(const char *list, int rank)
{
    bool is_all = text_is_among(list, "all");
    for (int first, last; next_range(&list, &first, &last);)
        if (first <= rank && rank <= last)
            return true;
    return is_all;
}
