# What the tests of output and of leftover processes on one host and on several share. It follows lib.bash and
# stuck.bash. Each function takes the options that place two ranks.
# shellcheck disable=SC2016,SC2034,SC2154
printer=$PROGRAMS/printer
first_lines=(before before $'rank 0\r' $'rank 1\r' plain plain)
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # these programs end in the middle of their work
unset PYTHONUNBUFFERED GFORTRAN_UNBUFFERED_PRECONNECTED

# keeps_lines ENDING STATUS OPTION...
keeps_lines() {
    start mpiexec "${@:3}" "$printer" "$1"
    eventually has_lines 6 out
    touch go
    finishes "$2"
    prints "${first_lines[@]}" last
}

keeps_lines_when_interrupted() {
    start mpiexec "$@" "$printer" never
    eventually has_lines 6 out
    kill -TERM "$job"
    finishes 143
    prints "${first_lines[@]}"
}

# These filters write nothing before their input ends.
keeps_lines_in_filters() {
    touch go
    exits 3 mpiexec "$@" sh -c '"$0" abort | sort' "$printer"
    prints "${first_lines[@]}" last
}

shows_python_lines() {
    start mpiexec "$@" sh -c 'python3 -c "import time; print(1, 2); time.sleep(100)"; :'
    eventually has_lines 2 out
    kill -TERM "$job"
    finishes 143
    prints '1 2' '1 2'
}

# One rank never falls silent, and the other's line must still stand by itself.
# shows_progress PIECE OPTION...
shows_progress() {
    start mpiexec "${@:2}" sh -c 'if [ $TUTTI_RANK = 0 ]; then
        until [ -e stop ]; do printf "$0"; sleep 0.02; done; echo
    else
        until [ -e speak ]; do sleep 0.02; done; echo line
    fi' "$1"
    eventually grep -qE '(#.*){12}' out
    touch speak
    eventually grep -qxE '(\[1\] )?line' out
    touch stop
    finishes 0
}

# The sizes are such that in some job the rank ends while all pipes are full, for longer than an idle process may stay.
waits_for_reader() {
    local bytes=$1
    mpiexec "${@:2}" bash -c "exec > >(tee log.\$TUTTI_RANK); yes | head -c $bytes" 2>err | { sleep 4 && wc -c; } >out
    ((PIPESTATUS[0] == 0)) || fail "the job has failed"
    prints $((2 * bytes))
    [[ $(cat log.* | wc -c) == $((2 * bytes)) && ! -s err ]] || fail "the logs are short, or there was a message"
}

waits_for_slow_filters() {
    exits 0 mpiexec "$@" bash -c 'if ((TUTTI_RANK)); then exec > >(sleep 4; cat)
        else exec > >({ sleep 4; gzip; } &>log.gz) 2>&1; fi; echo result'
    prints result
    [[ $(zcat log.gz) == result && ! -s err ]] || fail "the log is short, or there was a message"
}

waits_for_working_child() {
    exits 0 mpiexec "$@" bash -c '((TUTTI_RANK)) || { while ((SECONDS < 5)); do :; done; echo finished; } &'
    prints finished
}

# A daemon that keeps a filter's input open is not detached.
kills_idle_children() {
    refuses 0 'killed process [0-9]+ \(sleep\) on .* idle in the background' mpiexec "$@" bash -c '
        sleep 100 & sleep 100 &>/dev/null & exec > >(sort) 2>&1; setsid sleep 100 & echo sorted'
    prints sorted sorted
}

helpers='for way in setsid nohup; do
    $way sh -c "touch started.\$\$; until [ -e go ]; do sleep 0.05; done; touch copied.\$\$" >/dev/null 2>&1 &
done'
count_is() { [[ $(find . -name "$2.*" | wc -l) == "$1" ]]; }

spares_helpers() {
    exits 0 mpiexec "$@" sh -c "$helpers"
    has_lines 0 err || fail "there was a message"
    sleep 0.3
    touch go
    eventually count_is 4 copied
}

spares_helpers_with_output() {
    exec 4>gate
    flock 4
    refuses 0 'no longer waits for process [0-9]+ .* SIGPIPE' mpiexec "$@" sh -c '
        for way in setsid nohup; do $way flock gate touch copied.$way.$TUTTI_RANK >/dev/null & done' 4>&-
    flock -u 4
    eventually count_is 4 copied
}

# The first rank's host has long finished by then.
kills_helpers_of_failed_job() {
    start mpiexec "$@" sh -c "$helpers"'; [ $TUTTI_RANK = 0 ] || { until [ -e fail ]; do sleep 0.05; done; exit 4; }'
    eventually count_is 4 started
    touch fail
    finishes 4
    touch go
    sleep 0.5
    count_is 0 copied || fail "a helper has outlived a failed job"
}

loses_no_lines() {
    aside keeps_lines crash 137 "$@"
    aside keeps_lines abort 3 "$@"
    aside keeps_lines deadlock 35 "$@"
    aside keeps_lines_when_interrupted "$@"
    aside shows_python_lines "$@"
    aside shows_progress '\r#' "$@"
    aside shows_progress '#' "$@"
    aside shows_progress '#' -l "$@"
    all_held
    asides=()
    keeps_lines_in_filters "$@"
    rm -r go aside*
}

judges_leftovers() {
    local bytes
    for bytes in 220000 240000 260000; do aside waits_for_reader $bytes "$@"; done
    aside waits_for_slow_filters "$@"
    aside waits_for_working_child "$@"
    aside kills_idle_children "$@"
    aside spares_helpers "$@"
    aside spares_helpers_with_output "$@"
    aside kills_helpers_of_failed_job "$@"
}
