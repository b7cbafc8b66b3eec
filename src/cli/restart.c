/* tutti restart: becomes the mpiexec that continues a saved job. */
#include "cli/commands.h"

#include "base/diagnostic.h"
#include "base/help.h"
#include "base/reason.h"
#include "base/tree.h"
#include "launcher/root/restart.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

int restart_run(char **arguments)
{
    if (asks_for_help(*arguments) || (*arguments && asks_for_help(arguments[1]))) {
        puts("Usage: tutti restart DIR [OPTION...]\n\n"
             "Continues the job that is saved in DIR, and then acts as its mpiexec. Without hosts it runs in the\n"
             "scheduler's allocation, or else where it ran; a job that ran beside its mpiexec alone runs here.\n\n"
             "  -host HOST[:N],...      run on these hosts\n"
             "  -hostfile FILE          lines of HOST[:N] or HOST slots=N\n"
             "  --accept-changed-files  go on although files that the ranks had open have changed\n"
             "  --dry-run               print the placement, and start nothing\n\n"
             "mpiexec's options for placing, binding, output and checkpoints replace those that the job had.");
        return 0;
    }
    if (!*arguments || **arguments == '-')
        die("`tutti restart DIR [OPTION...]` needs the checkpoint's folder first");
    struct words command = words_copy((char *[]){tree_path("bin/mpiexec"), RESTART_OPTION, NULL});
    for (; *arguments; arguments++)
        words_add(&command, *arguments);
    execv(command.items[0], command.items);
    die("cannot run %s: %s", command.items[0], reason_of(errno));
}
