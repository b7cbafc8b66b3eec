#!/bin/bash
# The options of the standard and of other launchers do what they say.
# shellcheck disable=SC2016 source=tests/launcher/lib.bash
source "$(dirname "$0")/lib.bash"
informer=$PROGRAMS/informer
both=(sh -c 'echo o$TUTTI_RANK; echo e$TUTTI_RANK >&2')

# The standard's keys
exits 0 mpiexec -n 5 -soft 1,2:8:2 -initial-errhandler MPI_ERRORS_RETURN "$informer" maxprocs soft mpi_initial_errhandler \
    : -arch "$(uname -m)" -thread-level multiple "$informer" maxprocs soft arch thread_level
prints {0..3}' less returns 5 1,2:8:2 mpi_errors_return' "4 multiple ends 1 - $(uname -m) MPI_THREAD_MULTIPLE"
mkdir tools && ln -s "$informer" tools/greet
printf '\xef\xbb\xbf# keys\r\npath = "%s"\r\n\r\nsoft=1 # one\r\n' "$PWD/tools" >keys
exits 0 mpiexec -n 2 -file keys -memory-alloc-kinds system,mpi greet file mpi_memory_alloc_kinds
prints '0 less ends keys system,mpi'
exits 0 mpiexec -n 1 -soft 1 mpiexec -n 1 "$informer" soft
prints '0 less ends -'
places '0-3 a true' -host a:5 -soft 2:9:2 true
refuses 1 'allows no count' mpiexec -n 2 -soft 3:4 true
refuses 1 'must be a list' mpiexec -n 2 -soft many true
refuses 1 "-arch is 'vax'" mpiexec -arch vax true
echo 'file=keys' >keys
refuses 1 'keys, line 1: file cannot be used' mpiexec -file keys true

# Files of options
printf '%s\n' '# two programs' "-genv A 'a b'" "-n 1 \\" "  # -n 2 \\" "  -env B c\\" "  sh -c 'echo \$A-\$B' : # not \\" '' \
    ": -n 1 echo \"x # y\" \\ " "z \\" >plain
sed '1s/^/\xef\xbb\xbf/; s/$/\r/' plain >saved
for file in plain saved; do
    exits 0 mpiexec -configfile $file
    prints 'a b-c' 'x # y z'
done

# Variables
show=(sh -c 'echo "${A1-}-${A2-}-${B-}"')
export A1=1 A2=2 B=b
exits 0 mpiexec -genvexcl A1 -envexcl B,C "${show[@]}" : --unset-env 'A*' --append-env 'B[;]' z "${show[@]}" : \
    -envnone -x 'A*' --set-env B=c --prepend-env B a "${show[@]}"
prints -2- '--b;z' 1-2-a:c
exits 0 mpiexec -x Z=1 -n 1 --unset-env Z sh -c 'echo "${Z-none}"'
prints none
echo '-x B=tuned' >text && chmod +x text && printf '\1\0\2' >binary
exits 0 mpiexec -n 1 -tune binary --tune text -tune /bin/sh -c 'echo $B'
prints tuned

# Other hosts
printf '%s\n' a:1 b:1 >two && echo c:2 >added
places '0 a true, 1 b true, 2-3 c true, 4 d true' --add-hostfile added --add-host d:1 -hostfile two true
places '0-1 c true' --add-hostfile added -host c true
mkdir -p ompi/bin && ln -s /bin/true ompi/bin/ompi_info
printf '#!/bin/sh\necho "$*" >>"%s"; exit 1\n' "$PWD/asked" >tools/login && chmod +x tools/login
for prefix in ompi elsewhere; do
    exits 1 mpiexec -r "$PWD/tools/login" --launch-agent /opt/bin/orted --prefix "$PWD/$prefix" -host a true
done
[[ $(<asked) == *"$tree/bin/mpiexec"*"$PWD/elsewhere/bin/mpiexec"* ]] || fail "the other host was asked for: $(<asked)"
refuses 1 '--launch-agent is not supported' mpiexec --launch-agent 'apptainer exec image /bin/orted' true

# Commands around ranks
exits 0 mpiexec -l -n 2 -gpus-per-proc 2 printenv CUDA_VISIBLE_DEVICES
prints '[0] 0,1' '[1] 2,3'
exits 0 mpiexec -n 2 -gpus-per-proc 0 printenv CUDA_VISIBLE_DEVICES
prints -1 -1
exits 0 mpiexec -l -n 3 --gpu-bind nearest --report-bindings -x CUDA_VISIBLE_DEVICES=MIG-a,MIG-b printenv CUDA_VISIBLE_DEVICES
prints '[0] MIG-a' '[1] MIG-b' '[2] MIG-a'
err_matches -E 'rank 1 on .*; GPU MIG-b$'
refuses 1 "no GPU in CUDA_VISIBLE_DEVICES='-1'" mpiexec --gpu-bind closest -x CUDA_VISIBLE_DEVICES=-1 true
refuses 1 "takes nearest or none, not 'far'" mpiexec --gpu-bind far true
exits 0 mpiexec -n 4 -gtool "env 'B=x y':0,2-3; env A1=t:3" --runtime-options 'exec-agent=env A2=all' "${show[@]}"
prints '1-all-x y' 1-all-b '1-all-x y' 't-all-x y'
printf '%s\r\n' '# tools' '' 'env B=f:1' >listed
exits 0 mpiexec -n 2 -gtoolfile listed "${show[@]}"
prints 1-2-b 1-2-f
exits 0 mpiexec -gumask 027 sh -c umask : -umask 077 sh -c umask
prints 0027 0077
printf '#!/bin/sh\necho "$1 $2"\n' >tools/xterm && chmod +x tools/xterm
PATH=$PWD/tools:$PATH exits 0 mpiexec -n 2 --xterm '1!' echo plain
prints plain '-hold -e'
exits 0 mpiexec -n 1 --stream-buffering 0 printenv _STDBUF_O
prints 0
refuses 1 "cannot find 'no-tool'" mpiexec -n 1 -gtool no-tool:0 true
refuses 1 "leave out 'attach'" mpiexec -gtool gdb:0=attach true

# Input. Rank 1 never reads, and holds nobody up.
head -c 3000000 /dev/urandom >data
sum=$(cksum <data)
exits 0 mpiexec -n 3 --stdin all sh -c 'if [ $TUTTI_RANK = 1 ]; then until [ -e 0 -a -e 2 ]; do sleep 0.02; done
    else cksum; touch $TUTTI_RANK; fi' <data
prints "$sum" "$sum"
exits 0 mpiexec -l -n 4 -s 0,2-3 cat <<<in
prints '[0] in' '[2] in' '[3] in'
exits 0 mpiexec -n 2 -s all head -n 1 < <(yes)
exits 0 mpiexec -n 1 -s echo preloaded
refuses 1 'copies no files' mpiexec --dry-run -host a --preload-files data true
refuses 1 "not '3-1'" mpiexec --stdin 3-1 true

# Output
exits 0 mpiexec -n 1 --output TAG,merge:raw "${both[@]}"
[[ $(paste -s out) == $'[1,0]<stdout>:o0\t[1,0]<stdout>:e0' && ! -s err ]] || fail "the streams are not merged in order"
before=$EPOCHSECONDS
exits 0 mpiexec -n 1 --timestamp-output -l echo now
[[ $(<out) =~ ^\[(.*)\]\[0\]\ now$ ]] || fail "there is no timestamp"
stamp=$(date +%s -d "${BASH_REMATCH[1]}")
((before - 1 <= stamp && stamp <= EPOCHSECONDS)) || fail "the time is wrong"
exits 0 mpiexec -n 1 --xml printf '<a&\nb'
prints '<stdout rank="0">&#060;a&#038;&#010;</stdout>' '<stdout rank="0">b</stdout>'
exits 0 mpiexec -n 1 --xml-file xml sh -c 'echo e >&2'
[[ $(cat xml err) == '<stderr rank="0">e&#010;</stderr>' ]] || fail "the XML file is wrong"
exits 0 mpiexec -n 2 --output file=log%r:nocopy "${both[@]}"
[[ $(sort log%r.1 | paste -s) == $'e1\to1' && ! -s out ]] || fail "the rank's file is wrong"
exits 0 mpiexec -n 2 --output dir=logs -output-from 1 "${both[@]}"
prints o1
exits 0 mpiexec -n 1 --output-filename logs:nojobid,nocopy "${both[@]}"
[[ $(cat logs/1/rank.1/stdout logs/rank.0/stderr out | paste -s) == $'o1\te0' ]] || fail "the folders are wrong"
exits 0 mpiexec -n 10 --output-filename ten true
[[ $(cd ten/1 && echo *) == "$(echo rank.0{0..9})" ]] || fail "the ranks' numbers are not padded"
before=$EPOCHSECONDS
exits 0 mpiexec -n 1 -prepend-pattern %t sh -c 'sleep 1.1; echo'
(($(<out) >= 1 && $(<out) <= EPOCHSECONDS - before)) || fail "the job's age is wrong"
refuses 1 "takes no 'ta', but a list of: tag " mpiexec --output ta true

# Reports
exits 0 mpiexec -host localhost:3 -n 2 --display all,map echo ran
prints 'host localhost: slots=3' 'ranks 0-1 on localhost: echo ran' ran ran
echo b:2 >default
places '0-1 b true' --default-hostfile default true
places '0 n08 true, 1 n09 true, 2 x true' -hosts-group 'n[08-09],x' -n 3 true
exits 0 mpiexec -n 1 --runtime-options donotlaunch,show-progress=false touch launched
[[ ! -e launched ]] || fail "the job was launched"
start mpiexec -n 1 --report-pid pid --output-proctable sh -c 'echo $$ >pids'
finishes 0
[[ $(<pid) == "$job" ]] || fail "the pid is wrong"
grep -q "^rank 0 on .* is process $(<pids): /" out || fail "the table of processes is wrong"
refuses 1 "cannot write the file 'no/pid'" mpiexec -n 1 --report-pid no/pid true
exits 0 mpiexec -q -n 1 --mca no_such_parameter 1 true
[[ ! -s err ]] || fail "it is not quiet"

# The job's end. Rank 1 goes on until rank 0's end has been reported.
for option in -disable-auto-cleanup --runtime-options=error-nonzero-status=false; do
    exits 3 mpiexec -n 2 $option -print-all-exitcodes --timeout 0:30 sh -c '[ $TUTTI_RANK = 0 ] && exit 3
        until grep -q "rank 0 has ended" err; do sleep 0.02; done'
    err_matches -E 'rank 0 has ended with status 3' 'rank 1 has ended with status 0' 'exited with status 3$'
done
start mpiexec -n 1 --forward-signals sigalrm,23 sh -c 'trap "echo urgent" URG; trap "exit 0" ALRM; echo $$ >pids
    while :; do sleep 0.02; done 2>/dev/null'
eventually has_lines 1 pids
kill -URG "$job"
eventually grep -q urgent out
kill -ALRM "$job"
finishes 0
start mpiexec -n 1 --forward-signals none sh -c 'echo $$ >pids; exec sleep 60'
eventually has_lines 1 pids
kill -USR1 "$job"
kill -TERM "$job"
finishes 143
refuses 0 'in a spawned job: .* status 3' mpiexec -n 1 --report-child-jobs-separately \
    "$PROGRAMS/spawner" 1 - "$PROGRAMS/spawner" leave 'exit 3'
refuses 1 "not 'KILL'" mpiexec --forward-signals KILL true

# Ranks 0 and 1 are the same program, and rank 2 runs it under a script.
exits 110 mpiexec --timeout 3 --get-stack-traces -n 2 "$PROGRAMS/stuck" polls never : \
    sh -c '"$0" polls never; :' "$PROGRAMS/stuck"
[[ $(sed -nE 's/^tutti: ranks? ([0-9,]+) on .* at the timeout:$/\1/p' err | paste -sd,) == 0,1,2 ]] || fail "a rank is missing"
err_matches -E '#[0-9]+ main ' 'ended by its timeout'

# Names, refusals and suggestions
exits 0 mpiexec.hydra -NP 1 -tune cluster.dat -check_mpi libVTmc.so -rmk user -gpus-per-proc auto printenv TUTTI_CHECK
prints true
refuses 1 '-ilp64 is not supported: .*build the program' mpiexec -ilp64 true
refuses 1 '-cpu-bind .*--rankfile' mpiexec -cpu-bind list:0:1 true
refuses 1 'nearest is -hostfile' mpiexec --hostfiel a true
refuses 1 "unknown option '-z'; .mpiexec --help" mpiexec -z true
refuses 1 "unknown option '--colourful'; .mpiexec --help" mpiexec --colourful true
refuses 1 "no setting 'colour'; .tutti info" mpiexec --set colour=1 true
