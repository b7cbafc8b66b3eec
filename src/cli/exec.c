/* tutti exec: becomes the program, with the redirection that mpiexec gives a rank. */
#include "cli/commands.h"

#include "base/diagnostic.h"
#include "base/help.h"
#include "base/settings.h"
#include "launcher/program/program.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int exec_run(char **arguments)
{
    if (asks_for_help(*arguments)) {
        puts("Usage: tutti exec PROGRAM [ARGUMENT...]\n\nRuns a program that was built for another MPI on Tutti.");
        return 0;
    }
    if (*arguments && strcmp(*arguments, "--") == 0)
        arguments++;
    if (!*arguments || **arguments == '-')
        die("`tutti exec PROGRAM [ARGUMENT...]` needs a program, and takes no option");
    settings_load();
    char *path = program_find(*arguments);
    if (!path) {
        report("cannot find the program '%s'", *arguments);
        return STATUS_NOT_FOUND;
    }
    program_redirect(path, arguments);
    execvp(path, arguments);
    report("cannot run '%s': %s", path, strerror(errno));
    free(path);
    return STATUS_NOT_EXECUTABLE;
}
