/* mpiexec, also known as mpirun. */
#include "base/settings.h"
#include "job/spawn_request.h"
#include "launcher/plan/mca_compatibility.h"
#include "launcher/plan/options.h"
#include "launcher/plan/planner.h"
#include "launcher/root/root.h"
#include "launcher/root/spawned.h"
#include "launcher/tree/relay.h"
#include "launcher/wire/loop.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    relay_run_if_asked(argv);
    static struct options options;
    if (argc == 2 && strcmp(argv[1], SPAWN_OPTION) == 0)
        spawned_read_options(&options);
    else
        options_parse(argv + (argc > 0), &options);
    if (options.help)
        options_print_help();
    else if (options.list)
        options_print_list();
    else if (options.version) /* Horovod looks for "Open MPI" to choose its options */
        puts("mpiexec (Tutti) " TUTTI_VERSION "\nIt takes the command lines of Open MPI, MPICH and Intel MPI.");
    if (options.help || options.list || options.version)
        return 0;

    loop_fill_standard_streams();
    settings_load();
    if (!options.parent_port) {
        settings_report_unknown();
        mca_report_ignored();
    }
    const struct plan *plan = planner_make(&options);
    if (plan->host_count > 1)
        mca_restore_network();
    if (!options.dry_run)
        return root_run(plan);
    planner_print(plan);
    return 0;
}
