/* The launcher is known by its name: a mere common ancestor might be a user's whole session, or the init of an orphan.
 * The search passes only through the rank's wrappers, so it never reaches a launch around this one. */
#include "bootstrap/pmi/launcher_process.h"

#include "base/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whether an entry of /proc/PID/FILE starts with one of the words, which end with a null. */
static bool has_entry(pid_t pid, const char *file, const char *const *words)
{
    char path[32], *entry = NULL;
    size_t room = 0;
    bool found = false;
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    FILE *entries = fopen(path, "re");
    while (entries && !found && getdelim(&entry, &room, '\0', entries) > 0)
        for (const char *const *word = words; *word; word++)
            found |= strncmp(entry, *word, strlen(*word)) == 0;
    free(entry);
    if (entries)
        (void)fclose(entries);
    return found;
}

pid_t launcher_process(const struct pmi_client *pmi)
{
    static const char *const names[] = {"slurmstepd", "hydra_pmi_proxy", "mpirun", "mpiexec", "orte", "prte", NULL};
    for (pid_t ancestor = getppid(); ancestor > 0; ancestor = process_status(ancestor, "PPid:")) {
        if (has_entry(ancestor, "comm", names))
            return ancestor;
        if (!has_entry(ancestor, "environ", (const char *[]){pmi->variables[0], NULL}))
            break;
    }
    return 0;
}
