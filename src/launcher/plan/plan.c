/* Fills in the patterns of output tags and file names for a rank of a plan. */
#include "launcher/plan/plan.h"

#include "base/diagnostic.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int compare_with_run(const void *key, const void *item)
{
    const struct plan_run *run = item;
    int offset = *(const int *)key - run->first_rank;
    return offset < 0 ? -1 : offset >= run->count;
}

char *plan_expand(const struct plan *plan, const char *pattern, int rank, int descriptor)
{
    const struct plan_run *run = bsearch(&rank, plan->runs, (size_t)plan->run_count, sizeof *run, compare_with_run);
    char *expanded;
    size_t length;
    FILE *text = open_memstream(&expanded, &length);
    if (!text)
        die("out of memory for the pattern '%s'", pattern);
    for (; *pattern; pattern++) {
        int code = *pattern == '%' && pattern[1] ? *++pattern : 0;
        if (code == 'r' || code == 'g' || code == 'p')
            fprintf(text, "%d", code == 'r' ? rank : code == 'g' ? run->program : run->host);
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
