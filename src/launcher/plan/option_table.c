/* Every option of mpiexec: the standard's, and those of Open MPI 4 and 5, Hydra and Intel MPI. The help, the manual's
 * tables (`make manual`) and shell completion are made from these rows. */
#include "launcher/plan/option_table.h"

#include "base/text.h"

#include <stdio.h>

#define JOB(member) .field = offsetof(struct parser, options.member)
#define PROGRAM(member) .field = offsetof(struct parser, program.member)
#define THIS_PROGRAM .field = offsetof(struct parser, program)
#define HEADING(text) .names = "", .meaning = text

const struct option option_table[] = {
    {HEADING("For one program")},
    {"-n -np -c", "N", "the number of ranks; without it, one per slot or core, or 1 if there are several programs",
     apply_count, PROGRAM(ranks), .help = "start N ranks (default: one per slot or core)"},
    {"-soft", "COUNTS", "start the largest of these counts, such as `1,4:6,8:32:8`, that is at most *N*",
     apply_launch_key, THIS_PROGRAM, .key = "soft"},
    {"-hostfile", "FILE", "a [host file](#hosts); it also holds for later programs", apply_text, PROGRAM(host_file),
     .help = "lines of HOST[:N] or HOST slots=N"},
    {"-f -machinefile -machine", "FILE", "the same, with ranks placed in the order of its lines", apply_machine_file,
     .key = "by_line"},
    {"-host -H -hosts -hostlist -machines -machinelist", "HOST[:N],...",
     "hosts, as in `a:2,me@b`; without a host file, also for later programs", apply_longer_list, PROGRAM(host_list),
     .help = "run on these hosts"},
    {"-hosts-group", "RANGES", "the same, as in `node[01-05,07]`", apply_host_ranges, PROGRAM(host_list)},
    {"-arch", "NAME", "unless the program has hosts of its own, this must be what `uname -m` prints", apply_launch_key,
     THIS_PROGRAM, .key = "arch"},
    {"-wdir -wd", "DIR", "the working directory, from which the program is also looked for", apply_text,
     PROGRAM(directory), .help = "start the ranks in DIR"},
    {"-path", "DIR", "folders, with `:` between, that go before those in `PATH`", apply_text, PROGRAM(path)},
    {"-file", "FILE", "lines of *KEY*=*VALUE*, as for a spawn; a key is an option's name", apply_key_file, THIS_PROGRAM,
     .key = "file"},
    {"-env", "NAME VALUE", "a variable", apply_variable, THIS_PROGRAM},
    {"-envall -envuser", "", "inherit all variables, which is the default", apply_flag, PROGRAM(inherits_all)},
    {"-envnone", "", "inherit only the settings", apply_text, PROGRAM(inherited), .fixed = ""},
    {"-envlist", "NAME,...", "inherit only these variables and the settings", apply_longer_list, PROGRAM(inherited)},
    {"-envexcl", "NAME,...", "inherit all but these", apply_removal, THIS_PROGRAM},
    {"-umask", "MASK", "the mask for new files, in octal", apply_umask, THIS_PROGRAM},
    {"-initial-errhandler -mpi-initial-errhandler", "NAME", "the setting `initial_errhandler`", apply_errhandler,
     THIS_PROGRAM, .key = "mpi_initial_errhandler"},
    {"-thread-level -mpi-thread-level", "LEVEL",
     "the least that `MPI_Init` provides: `single`, `funneled`, `serialized` or `multiple`", apply_thread_level,
     THIS_PROGRAM, .key = "thread_level"},

    {HEADING("Programs and their variables")},
    {"-configfile --app", "FILE", "a [program with its options on each line](#files-of-options)",
     .apply = apply_config_file},
    {"-x --set-env", "NAME[=VALUE]",
     "a variable, or all that start so if the name ends in a star. Before the first program it holds for all, and "
     "later for one; so do the next four",
     apply_exported_variable, .help = "set a variable; also -genv NAME VALUE"},
    {"--unset-env", "NAME,...", "remove variables", .apply = apply_removal},
    {"--prepend-env", "NAME VALUE", "put the value before a variable's, with `:` between, or with `;` for `NAME[;]`",
     apply_extension, .key = "first"},
    {"--append-env", "NAME VALUE", "put it after", .apply = apply_extension},
    {"-memory-alloc-kinds -mpi-memory-alloc-kinds --memory-allocation-kinds", "KINDS",
     "request these [kinds of memory](gpus.md#how-programs-find-out)", apply_launch_key,
     .key = "mpi_memory_alloc_kinds"},
    {"-genv", "NAME VALUE", "a variable for every program", apply_variable, JOB(all)},
    {"-genvall -genvuser --fwd-environment --runtime-options=fwd-environment", "", "`-envall` for every program",
     apply_text, JOB(all.inherited)},
    {"-genvnone", "", "`-envnone` for every program", apply_text, JOB(all.inherited), .fixed = ""},
    {"-genvlist", "NAME,...", "`-envlist` for every program", apply_longer_list, JOB(all.inherited)},
    {"-genvexcl", "NAME,...", "`-envexcl` for every program", apply_removal, JOB(all)},
    {"-gwdir", "DIR", "`-wdir` for every program", apply_text, JOB(all.directory)},
    {"-gpath", "DIR", "`-path` for every program", apply_text, JOB(all.path)},
    {"-gumask", "MASK", "`-umask` for every program", apply_umask, JOB(all)},
    {"--exec-agent --runtime-options=exec-agent", "COMMAND", "start each rank through this command", apply_wrapper,
     JOB(all)},
    {"-gtool", "TOOLS",
     "start some ranks through a command, as in `'valgrind -q:0,2-3;strace:1'`. Modes such as `=attach` are refused",
     apply_tools, JOB(all)},
    {"-gtoolfile", "FILE", "the same, with a tool on each line", apply_tool_file, JOB(all)},
    {"-gpus-per-proc -g", "N",
     "set `CUDA_VISIBLE_DEVICES` to the next *N* of a host's GPUs for each rank, unless it is `auto`", apply_gpu_count,
     JOB(all)},
    {"--xterm", "RANKS", "run these ranks, or all for `-1`, each in an `xterm`; a final `!` keeps the windows",
     apply_xterm, JOB(all)},

    {HEADING("Settings and other hosts")},
    {"--set", "NAME=VALUE", "a [setting](settings.md)", apply_export,
     .help = "change a setting; `tutti info` lists them"},
    {"--mca --gmca --omca --gomca --prtemca --gprtemca --pmixmca --gpmixmca", "NAME VALUE",
     "[another MPI's parameter](#parameters-of-other-mpis)", .apply = apply_parameter},
    {"--tune --am --amca", "[FILE]",
     "files of such parameters; Intel MPI's binary, `.dat` and `.json` files have no effect", .apply = apply_tuning},
    {"--default-hostfile", "FILE", "the host file, if no other is given", apply_parameter,
     .key = "prte_default_hostfile"},
    {"--add-hostfile", "FILE", "hosts in addition to those of the host file", apply_text, JOB(added_file)},
    {"--add-host", "HOST[:N],...", "likewise", apply_longer_list, JOB(added_list)},
    {"--server --ompi-server -nameserver", "URI", "the setting `server`: see [`tutti server`](dynamic.md#tutti-server)",
     apply_setting, .key = "server"},
    {"-iface", "NAME", "the setting `interfaces`", apply_setting, .key = "interfaces"},
    {"-launcher -bootstrap -r --rsh", "KIND",
     "`ssh`, `rsh`, such a command's path, or `fork` for every rank on this host. `slurm`, `sge`, `pbs` and `lsf` are "
     "accepted: the "
     "[scheduler](clusters.md) is found without them",
     .apply = apply_launcher},
    {"-launcher-exec -bootstrap-exec", "COMMAND", "the setting `remote_command`", apply_setting,
     .key = "remote_command"},
    {"-launcher-exec-args -bootstrap-exec-args", "WORDS", "arguments for `ssh`", apply_remote_arguments, .fixed = ""},
    {"-user", "NAME", "the user on the other hosts", apply_remote_arguments, .fixed = "-l "},
    {"-branch-count -tree-width", "N", "the setting `fan_out`; 0 is no limit", apply_fan_out, .key = "fan_out"},
    {"--spawn-timeout --runtime-options=spawn-timeout", "SECONDS", "the setting `launch_timeout`", apply_time,
     .key = "launch_timeout"},
    {"--prefix", "DIR", "where Tutti is installed on the other hosts; ignored if this host has Open MPI there",
     apply_text, JOB(prefix)},
    {"--preload-binary", "", "accepted for a job on this host alone, since `mpiexec` copies no files", apply_flag,
     JOB(preloads)},
    {"--preload-files", "FILE", "likewise", apply_flag, JOB(preloads)},
    {"-usize", "N", "the universe's size; by default the hosts' slots, or the job's size if that is more",
     apply_universe, JOB(universe_size)},

    {HEADING("Placing and binding")},
    {"-ppn -N --npernode -perhost -grr", "N", "every host has *N* slots", apply_policy, .key = "per_host",
     .help = "put N ranks on each host"},
    {"--pernode", "", "every host has one slot", apply_policy, .fixed = "1", .key = "per_host"},
    {"--map-by --mapby", "WHAT", "how ranks are [placed](#placement) on hosts, and [within them](#binding)",
     apply_policy, .key = "map_by", .help = "slot, node, package, core, ppr:N:node, ..."},
    {"--rank-by --rankby", "WHAT", "how they are numbered", apply_policy, .key = "rank_by"},
    {"--bind-to --bindto", "WHAT", "what each is [bound](#binding) to", apply_policy, .key = "bind_to",
     .help = "none, package, numa, core, hwthread, ..."},
    {"-binding", "WHAT", "the same in the words of Intel MPI, or of an older Hydra", apply_policy, .key = "binding"},
    {"--gpu-bind", "WHAT",
     "`nearest` or `closest` shows each rank only [its nearest GPU](gpus.md#a-gpu-for-each-rank); `none` is the "
     "default",
     apply_gpu_binding, JOB(policy.binding.gives_gpus)},
    {"-membind", "WHAT", "where a rank's memory lies", apply_policy, .key = "membind"},
    {"--rankfile -rf", "FILE", "lines of `rank 0=HOST slot=CORES`", apply_policy, .key = "rank_file"},
    {"--npersocket", "N", "`--map-by ppr:N:package`", apply_policy, .key = "per_package"},
    {"--ppr", "N:PART", "`--map-by ppr:N:PART`", apply_policy, .key = "ppr"},
    {"--bynode -rr", "", "`--map-by node`", apply_policy, .fixed = "node", .key = "map_by"},
    {"--byslot", "", "`--map-by slot`", apply_policy, .fixed = "slot", .key = "map_by"},
    {"--bysocket", "", "`--map-by package`", apply_policy, .fixed = "package", .key = "map_by"},
    {"--bycore", "", "`--map-by core`", apply_policy, .fixed = "core", .key = "map_by"},
    {"--bind-to-socket", "", "`--bind-to package`", apply_policy, .fixed = "package", .key = "bind_to"},
    {"--bind-to-core", "", "`--bind-to core`", apply_policy, .fixed = "core", .key = "bind_to"},
    {"--bind-to-none", "", "`--bind-to none`", apply_policy, .fixed = "none", .key = "bind_to"},
    {"--nolocal -skip-launch-node", "", "put no rank on this host", apply_policy, .fixed = ":nolocal", .key = "map_by"},
    {"--nooversubscribe", "", "refuse more ranks than the given counts", apply_policy, .fixed = ":nooversubscribe",
     .key = "map_by"},
    {"--oversubscribe", "", "allow them, which is the default", apply_policy, .fixed = ":oversubscribe",
     .key = "map_by"},
    {"--use-hwthread-cpus", "", "hardware threads count as cores", apply_policy, .fixed = ":hwtcpus", .key = "map_by"},
    {"--cpus-per-proc --cpus-per-rank", "N", "*N* cores for each rank", apply_policy, .key = "width"},
    {"-cpu-bind", "N", "the same; in place of its `list:`, use `--rankfile`", apply_depth, .key = "width"},
    {"--cpu-set --cpu-list --slot-list", "CORES", "stay within these", apply_policy, .key = "cpu_set"},

    {HEADING("Input and output")},
    {"--stdin", "RANKS", "who [reads the input](#input): `all`, `none`, or ranks as in `0,2-4`", .apply = apply_input},
    {"-s", "[RANKS]", "the same; without ranks, `--preload-binary`", .apply = apply_input_or_preload},
    {"--output", "LIST", "the items of `--output` below, with `,` or `:` between", apply_list,
     .fixed = ",:", .key = "--output"},
    {"-l -prepend-rank", "", "start each line with `[3] `", apply_text, JOB(output.tag), .fixed = "[%r] ",
     .help = "start each line with its rank"},
    {"--tag-output --output=tag --output=tag-fullname", "", "with `[1,3]<stdout>:`", apply_text, JOB(output.tag),
     .fixed = "[1,%r]<%s>:"},
    {"--output=tag-detailed", "", "with `[1,3][HOST]<stdout>:`", apply_text, JOB(output.tag),
     .fixed = "[1,%r][%h]<%s>:"},
    {"--output=rank", "", "with `[3]<stdout>:`", apply_text, JOB(output.tag), .fixed = "[%r]<%s>:"},
    {"-prepend-pattern", "PATTERN",
     "with this: `%r` is the rank, `%h` the host, `%p` its number, `%g` the program's number, `%s` the stream, `%t` "
     "the job's age in seconds",
     apply_text, JOB(output.tag)},
    {"--timestamp-output -prepend-timestamp --output=timestamp", "",
     "and before that, the time at which `mpiexec` writes it", apply_flag, JOB(output.is_stamped)},
    {"--xml --output=xml", "", "write each line as `<stdout rank=\"3\">TEXT</stdout>`", apply_flag, JOB(output.is_xml)},
    {"--xml-file", "FILE", "the same, to a file", .apply = apply_xml_file},
    {"--merge-stderr-to-stdout --output=merge-stderr-to-stdout", "", "each rank's error goes where its output does",
     apply_flag, JOB(output.merges_errors)},
    {"-output-from", "RANKS", "show only these ranks' output and error", apply_ranks, JOB(output.shown_ranks)},
    {"-outfile-pattern -outfile", "PATTERN", "a file in place of the output. A named pipe needs a reader within 2 s",
     apply_text, JOB(output.files[0])},
    {"-errfile-pattern -errfile", "PATTERN", "a file in place of the error", apply_text, JOB(output.files[1])},
    {"--output-filename --output-directory --output=dir --output=directory", "DIR",
     "also write `DIR/1/rank.3/stdout` and `stderr`; from 10 ranks on it is `rank.03`, and so on. `DIR:nojobid` leaves "
     "out the `1`",
     apply_output_folder, .help = "also keep each rank's output under DIR"},
    {"--output=file --output=filename", "FILE", "also write both to `FILE.3`", .apply = apply_output_file},
    {"--output=nocopy", "", "write only those files; so does `DIR:nocopy`", apply_flag, JOB(output.skips_console)},
    {"--stream-buffering -stdoutbuf", "MODE",
     "C's `stdout` has no buffer (`0`), one for a line (`1`) or a full one (`2`); this uses `stdbuf`", apply_buffering,
     JOB(all)},

    {HEADING("The job's end")},
    {"--runtime-options --rtos", "LIST", "the items of `--runtime-options`, with `,` between; `=false` turns one off",
     apply_list, .fixed = ",", .key = "--runtime-options"},
    {"--timeout -maxtime --runtime-options=timeout", "SECONDS",
     "end the job after this time, which may be as in `1:30:00`, and say what each rank waits for", apply_time,
     .help = "end the job after this time"},
    {"--get-stack-traces --runtime-options=get-stack-traces", "",
     "at that time, end each rank with SIGABRT and print its backtrace", apply_flag, JOB(supervision.shows_stacks)},
    {"--with-ft", "KIND",
     "with `ulfm` or `mpi`, the job [outlives its ranks](fault-tolerance.md); with `no` it does not", apply_tolerance,
     .key = "fault_tolerance"},
    {"-disable-auto-cleanup -dac --enable-recovery --runtime-options=recoverable", "",
     "the same as `--with-ft ulfm`, but the code of any `MPI_Abort` sets the status", apply_recovery,
     .key = "fault_tolerance"},
    {"--runtime-options=error-nonzero-status --runtime-options=abort-nonzero-status", "[BOOL]",
     "if `false`, a rank's exit with a failure sets the status, and the others go on. A signal, or an exit that leaves "
     "MPI "
     "waiting, [still ends the job](#how-a-job-ends)",
     apply_strictness, .fixed = "true"},
    {"--report-child-jobs-separately --runtime-options=report-child-jobs-separately", "",
     "the status of a spawned job does not become this job's", apply_flag, JOB(supervision.ignores_spawned)},
    {"--forward-signals", "SIGNALS",
     "also [pass on](#signals) these, as in `ALRM,URG`; with `none`, drop SIGUSR1 and SIGUSR2", .apply = apply_signals},

    {HEADING("Saving and resuming")},
    {"--checkpoint", "DIR",
     "the folder for [automatic checkpoints](checkpoints.md#automatic-checkpoints); the job resumes from one that is "
     "there",
     apply_path, JOB(supervision.checkpoints), .help = "resume from DIR; also --checkpoint-interval TIME"},
    {"--checkpoint-interval", "TIME",
     "save the job so long after its start or its last checkpoint, in seconds or as in `1:30:00`; 0 is never",
     apply_interval, JOB(supervision.checkpoint_interval)},
    {"--checkpoint-signal", "SIG", "on this signal, such as `USR1` or `TERM`, save the job and end it with status 75",
     apply_signal, JOB(supervision.checkpoint_signal)},
    {"--restarts", "N", "after the loss of a rank or a host, restart from the last checkpoint, at most so often",
     apply_limit, JOB(supervision.restarts)},
    {"--accept-changed-files", "", "resume although [files](checkpoints.md#files) that the ranks had open have changed",
     apply_flag, JOB(supervision.accepts_changed_files)},

    {HEADING("Reports")},
    {"--check -check-mpi", "[=strict]",
     "[look for mistakes](checking.md) in the use of MPI; with `=strict`, they fail the job. The setting `check`",
     apply_library_check, .key = "check", .help = "look for mistakes in the use of MPI; strict: fail"},
    {"--report -aps -mps", "[=FILE]",
     "end with [a profile](profiling.md#a-profile) of the job, and write it to the file as [a web "
     "page](profiling.md#a-web-page); a name that ends in `.html` needs no `=`",
     apply_report, JOB(supervision.page_file), .key = "report",
     .help = "profile; FILE: as HTML. Timeline: --trace FILE"},
    {"--trace", "FILE", "write [a timeline](profiling.md#a-timeline) of all calls and messages, in JSON for Perfetto",
     apply_trace, JOB(supervision.trace_file)},
    {"--dry-run --do-not-launch --runtime-options=donotlaunch", "", "print the placement, and contact no host",
     apply_flag, JOB(dry_run), .help = "print the placement, and start nothing"},
    {"--display", "LIST", "the items of `--display` below, with `,` or `:` between", apply_list,
     .fixed = ",:", .key = "--display"},
    {"--display-map --display-devel-map --display-diffable-map -print-rank-map --display=map --display=map-devel", "",
     "print the placement, and run the job", apply_flag, JOB(shows_map)},
    {"--display-allocation --display-devel-allocation --display=allocation", "", "print the hosts and their slots",
     apply_flag, JOB(shows_hosts)},
    {"--report-bindings --display-topo -prot --display=bindings --display=topo --display=cpus", "",
     "print each rank's packages, cores and CPUs", apply_flag, JOB(policy.binding.report),
     .help = "print each rank's CPUs"},
    {"--report-pid", "FILE", "write the pid of `mpiexec`; `-` is the output, and `+` the error", apply_text,
     JOB(supervision.pid_file)},
    {"--output-proctable --runtime-options=output-proctable", "[=FILE]", "likewise each rank's host, pid and program",
     apply_text, JOB(supervision.process_file), .fixed = "-"},
    {"-print-all-exitcodes -exitinfo", "", "say how each rank has ended", apply_flag, JOB(supervision.shows_statuses)},
    {"-q --quiet", "", "do not warn of ignored parameters", apply_flag, JOB(is_quiet)},
    {"-v --verbose -debug --show-progress --runtime-options=show-progress", "", "show each step with its time",
     apply_count, JOB(verbosity), .fixed = "1", .help = "show each step with its time; -d shows more"},
    {"-d --debug-devel --debug-daemons --debug-daemons-file", "", "in more detail", apply_count, JOB(verbosity),
     .fixed = "2"},
    {"--version -V -info", "", "print the version", apply_flag, JOB(version), .help = "print the version"},
    {"--help -h", "", "print the common options", apply_flag, JOB(help), .help = "print this text"},
    {"--list-options", "", "print every option's spellings, value and help, for shell completion", apply_flag,
     JOB(list)},
    {"--list-options-in-markdown", "", "print these tables", apply_flag, JOB(manual)},

    {HEADING("Accepted, with no effect")},
    {"--allow-run-as-root --report-state-on-timeout -enable-auto-cleanup -cleanup --disable-recovery -ordered-output "
     "--novm "
     "--hetero-nodes -v6 -hybrid-hosts --leave-session-attached --output=raw --output=copy "
     "--runtime-options=report-state-on-timeout --runtime-options=aggregate-help-messages "
     "--runtime-options=default-exec-agent",
     "", "Tutti works this way already", .apply = apply_nothing},
    {"--tmpdir", "DIR", "Tutti keeps no files for a job", .apply = apply_nothing},
    {"-enable-x -disable-x", "", "`DISPLAY` is passed on like any variable", .apply = apply_nothing},
    {"-rdma -dapl -ib -tmi -mx -psm -psm2 -ofi", "", "the network is chosen by the setting `transports`",
     .apply = apply_nothing},
    {"--noprefix --parseable --parsable --no-app-prefix --enable-instant-on-support --fwd-mpirun-port --do-not-resolve "
     "--use-regexp "
     "--no-ready-msg --set-sid --no-aggregate-help "
     "--display-comm --display-comm-finalize -disable-hostname-propagation -enable-hostname-propagation -pmi-port "
     "-pmi-aggregate -pmi-noaggregate -profile -noconf -silent-abort --display=parseable --display=parsable "
     "--runtime-options=notifyerrors",
     "", "these concern the inner workings of another launcher", .apply = apply_nothing},
    {"--personality --pmix-prefix --app-pmix-prefix --gpu-support --cartofile -cf --debugger --max-restarts -rmk "
     "-topolib -demux -localhost -pmi-connect -hostos -use-app-topology -stderrbuf --runtime-options=max-restarts",
     "VALUE", "so do these", .apply = apply_nothing},

    {HEADING("Refused, since the job would differ")},
    {"-gdb -gdb-ia -gdba -gdb-args -idb -idba -tv -tva --stop-on-exec --stop-in-init --stop-in-app "
     "--runtime-options=stop-on-exec --runtime-options=stop-in-init --runtime-options=stop-in-app",
     "[VALUE]", "start `mpiexec` from a parallel debugger, or ranks under gdb, as in `-gtool 'xterm -e gdb --args:0'`",
     .apply = apply_refusal},
    {"-t -trace-imbalance -trace-pt2pt -trace-collectives", "[VALUE]",
     "get a timeline with `--trace FILE.json`, or load a tracing library with `-genv LD_PRELOAD FILE`",
     .apply = apply_refusal},
    {"-ilp64", "", "Fortran's integers have 4 bytes here; build the program without `-i8`", .apply = apply_refusal},
    {"--continuous -ckpoint -ckpointlib -ckpoint-prefix -ckpoint-interval -ckpoint-num -ckpoint-preserve "
     "-ckpoint-logfile -ckpoint-tmp-prefix -restart --runtime-options=continuous --runtime-options=autorestart",
     "[VALUE]", "use `--checkpoint DIR` with `--checkpoint-interval` and `--restarts`, or `tutti restart DIR`",
     .apply = apply_refusal},
    {"--dvm --hnp --terminate --system-server --singleton --keepalive --report-events --test-suicide", "[VALUE]",
     "no daemons outlive a job; leave it out, and give each job its hosts", .apply = apply_refusal},
    {"--report-uri", "[VALUE]",
     "jobs meet at a server; start `tutti server --report-uri FILE`, and give each job `--server file:FILE`",
     .apply = apply_refusal},
    {"--launch-agent", "COMMAND",
     "unless it is `orted` or `prted`, name Tutti's tree on the other hosts with `--prefix`, or a script that reaches "
     "them with `-launcher-exec`",
     apply_default_only, .fixed = "orted prted"},
    {"--max-vm-size -order-nodes -rankmap", "[VALUE]",
     "list the hosts in the wanted order with `-machinefile`, or each rank's with `--rankfile`",
     .apply = apply_refusal},
    {"-gpu-subdevs-per-proc", "N",
     "unless it is `auto`, start the program from a script that chooses its GPUs by `TUTTI_LOCAL_RANK`",
     apply_default_only, .fixed = "auto"},
    {"--set-cwd-to-session-dir", "", "a job has no folder of its own; name one with `-wdir`", .apply = apply_refusal},
    {"--index-argv-by-rank", "", "the program keeps its name; read the rank from `TUTTI_RANK`", .apply = apply_refusal},
    {"--pset", "[VALUE]", "split `MPI_COMM_WORLD` by the attribute `MPI_APPNUM` instead", .apply = apply_refusal},
    {0},
};
_Static_assert(COUNT_OF(option_table) <= OPTION_ROWS_MAX, "the parser has a mark for each row");

bool option_shapes_ranks(const struct option *option)
{
    char name[OPTION_NAME_BYTES];
    option_next_name(&(const char *){option->names}, name);
    int section = 0;
    for (const struct option *row = option_table; row < option; row++)
        section += !*row->names;
    return section <= 2 ? !text_is_among(name, "-n -hostfile -f -host -hosts-group -envall -genvall")
                        : text_is_among(
                              name, "--trace --gpu-bind -usize --stdin -s --merge-stderr-to-stdout --stream-buffering");
}

bool option_next_name(const char **names, char name[static OPTION_NAME_BYTES])
{
    size_t length = strcspn(*names, " ");
    *(char *)mempcpy(name, *names, (size_t)min64((int64_t)length, OPTION_NAME_BYTES - 1)) = '\0';
    *names += length + ((*names)[length] == ' ');
    return length > 0;
}

/* The items of lists, which come last in a row, are no options by themselves. */
void options_print_list(void)
{
    for (const struct option *option = option_table; option->meaning; option++) {
        const char *end = strchrnul(option->names, '=');
        if (*end)
            end = memrchr(option->names, ' ', (size_t)(end - option->names));
        if (end && end > option->names && option->apply != apply_refusal)
            printf("%.*s|%s|%s\n", (int)(end - option->names), option->names,
                   text_after(option->value, "[=") ? "" : option->value, option->help ? option->help : "");
    }
}

void options_print_manual(void)
{
    for (const struct option *option = option_table; option->meaning; option++) {
        if (!*option->names) {
            printf("%s### %s\n\n| Option | Meaning |\n|---|---|\n", option == option_table ? "" : "\n",
                   option->meaning);
            continue;
        }
        char name[OPTION_NAME_BYTES];
        const char *gap = "| ";
        for (const char *names = option->names; option_next_name(&names, name); gap = ", ") {
            char *equals = strchr(name, '=');
            if (equals)
                *equals = ' ';
            printf("%s`%s`", gap, name);
        }
        bool shows_value = *option->value && option->apply != apply_refusal;
        printf(shows_value ? " *%s* | %s |\n" : "%.0s | %s |\n", option->value, option->meaning);
    }
}

void options_print_help(void)
{
    puts("Usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n"
         "Runs an MPI job. Options take one dash or two.\n");
    for (const struct option *option = option_table; option->meaning; option++) {
        if (!option->help)
            continue;
        char first[OPTION_NAME_BYTES], second[OPTION_NAME_BYTES];
        const char *names = option->names;
        option_next_name(&names, first);
        option_next_name(&names, second);
        /* Only a short form is worth the room. */
        bool has_short =
            *second && (strlen(first) <= 3 || strlen(second) <= 3) && strlen(second) + strlen(option->value) < 19;
        int width = printf("  %s%s%s%s", first, has_short ? ", " : "", has_short ? second : "",
                           text_after(option->value, "[=") ? "" : " ");
        printf("%-*s %s\n", 26 - width, option->value, option->help);
    }
    puts("The options of other MPIs' launchers work too: see `man mpiexec`.");
}
