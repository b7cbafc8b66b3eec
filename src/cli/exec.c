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
    char **as_script = program_as_script(path, arguments);
    if (execv(path, arguments) != 0 && errno == ENOEXEC && as_script)
        execv(*as_script, as_script);
    report("cannot run '%s': %s%s", path, strerror(errno), program_advice(errno));
    free(as_script);
    free(path);
    return STATUS_NOT_EXECUTABLE;
}
