/* mpiexec, also known as mpirun, mpiexec.hydra and orterun. */
#include "base/settings.h"
#include "job/launch_keys.h"
#include "job/spawn_request.h"
#include "launcher/plan/mca_compatibility.h"
#include "launcher/plan/options.h"
#include "launcher/plan/planner.h"
#include "launcher/root/restart.h"
#include "launcher/root/root.h"
#include "launcher/root/spawned.h"
#include "launcher/tree/relay.h"
#include "launcher/wire/loop.h"

#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    relay_run_if_asked(argv);
    launch_keys_clear();
    static struct options options;
    if (argc == 2 && strcmp(argv[1], SPAWN_OPTION) == 0)
        spawned_read_options(&options);
    else
        restart_read_options(argv, &options);
    if (options.help)
        options_print_help();
    else if (options.list)
        options_print_list();
    else if (options.manual)
        options_print_manual();
    else if (options.version) /* Horovod looks for "Open MPI" to choose its options */
        puts("mpiexec (Tutti) " TUTTI_VERSION "\nIt takes the command lines of Open MPI, MPICH and Intel MPI.");
    if (options.help || options.list || options.manual || options.version)
        return 0;

    loop_fill_standard_streams();
    settings_load();
    if (settings.fault_tolerance) /* for spawned jobs, which may start where the files differ */
        settings_export("fault_tolerance=true");
    if (!options.parent_port) {
        settings_report_unknown();
        if (!options.is_quiet)
            mca_report_ignored();
    }
    const struct plan *plan = restart_make_plan(&options);
    if (plan->host_count > 1)
        mca_restore_network();
    if (options.shows_hosts)
        planner_print_hosts();
    if (options.shows_map || options.dry_run)
        planner_print(plan);
    (void)fflush(stdout);
    return options.dry_run ? 0 : root_run(plan);
}
