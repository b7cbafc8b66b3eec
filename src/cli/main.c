/* The tutti command: finds the subcommand and runs it. */
#include "base/diagnostic.h"
#include "base/help.h"
#include "cli/commands.h"
#include "cli/doctor/doctor.h"
#include "cli/ps/ps.h"

#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name, *help;
    int (*run)(char **arguments);
} commands[] = {
    {"checkpoint", "save a running job, so that it can be restarted", checkpoint_run},
    {"doctor", "check what a job depends on, here or on other hosts, and say how to mend it", doctor_run},
    {"exec", "run a program that was built for another MPI on Tutti, without mpiexec", exec_run},
    {"info", "print the version, the ABIs, the transports and every setting", info_run},
    {"ps", "list your jobs, or show what each rank of one is doing", ps_run},
    {"restart", "continue a job from its checkpoint, on the same hosts or on others", restart_run},
    {"server", "let groups and published names meet across hosts", server_run},
};

int main(int argc, char **argv)
{
    if (argc < 2 || asks_for_help(argv[1])) {
        puts("Usage: tutti COMMAND\n");
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            printf("  %-10s %s\n", commands[i].name, commands[i].help);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("Tutti " TUTTI_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argv + 2);
    die("there is no command '%s'; `tutti --help` lists them", argv[1]);
}
