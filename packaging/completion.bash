# Completion of mpiexec and tutti, for bash-completion. Options and settings come from the commands themselves.
# shellcheck disable=SC2034 # _init_completion sets cur, prev, words and cword

# _tutti_ask COMMAND ARGUMENT...: runs that command of the tree whose command is being completed.
_tutti_ask() {
    local typed
    typed=$(type -P -- "${words[0]/#\~/$HOME}") && "$(dirname "$(readlink -f "$typed")")/$1" "${@:2}" 2>&1
}

# _tutti_offer COMPGEN_OPTION...: completes the last item of a list. The shell has broken the word at = and : already.
_tutti_offer() {
    local word=${cur##*[=:]} item=${cur##*[=:,]}
    mapfile -t COMPREPLY < <(compgen -P "${word%"$item"}" "$@" -- "$item")
}

_tutti_offer_program() {
    [[ $cur && $cur != */* ]] && _tutti_offer -c
    _filedir
}

# _tutti_offer_choices TEXT: offers the plain words of a list such as "auto, yes or no".
_tutti_offer_choices() {
    local list=${1#a list of }
    list=${list/ or /, }
    [[ $list =~ ^([^\ ]+,\ )+[^\ ]+$ ]] && _tutti_offer -W "$(grep -xE '[a-z0-9_]+' <<<"${list//, /$'\n'}")"
}

_tutti_offer_setting() {
    local table
    # shellcheck disable=SC2016
    table=$(_tutti_ask tutti info --markdown | sed -nE 's/^\| `(\w+)` \|[^|]*\| ([^|]*) \|.*/\1=\2/p')
    if [[ $cur == *=* ]]; then
        _tutti_offer_choices "$(awk -F= -v name="${cur%%=*}" '$1 == name { print $2 }' <<<"$table")"
    else
        _tutti_offer -S = -W "$(cut -d= -f1 <<<"$table")"
        compopt -o nospace 2>/dev/null
    fi
}

# _tutti_offer_value FORM HELP
_tutti_offer_value() {
    case $1 in
    FILE | '[FILE]' | PATTERN) _filedir ;;
    DIR) _filedir -d ;;
    HOST*) _tutti_offer -A hostname ;;
    COMMAND) _tutti_offer_program ;;
    NAME=VALUE) _tutti_offer_setting ;;
    'NAME[=VALUE]' | NAME,...) _tutti_offer -e ;;
    WHAT) _tutti_offer_choices "$2" ;;
    esac
}

# _tutti_offer_for_job FIRST: the words from this one on are those of mpiexec.
_tutti_offer_for_job() {
    local -A forms helps
    local -a spellings names values
    local row name form help index is_program=
    while IFS='|' read -r row form help; do
        read -ra names <<<"$row"
        spellings+=("${names[@]}")
        for name in "${names[@]/#--/-}"; do forms[$name]=$form helps[$name]=$help; done
    done < <(_tutti_ask mpiexec --list-options)

    for ((index = $1; index < cword; index++)); do
        name=${words[index]/#--/-}
        if [[ $name == : ]]; then
            is_program=
        elif [[ $is_program || $name != -* ]]; then
            is_program=1
        else
            read -ra values <<<"${forms[$name]-}"
            ((index += ${#values[@]}, index >= cword)) && _tutti_offer_value "${forms[$name]}" "${helps[$name]}"
        fi
    done
    if ((index > cword)); then
        return
    elif [[ $is_program ]]; then
        _filedir
    elif [[ $cur == -* ]]; then
        _tutti_offer -W "${spellings[*]}"
    else
        _tutti_offer_program
    fi
}

_tutti_complete_mpiexec() {
    local cur prev words cword
    _init_completion -n =: && _tutti_offer_for_job 1
}

_tutti_offer_jobs() { _tutti_offer -W "$(_tutti_ask tutti ps | awk '$1 ~ /^[0-9]+$/ { print $1 }')"; }

# The job comes first, and then the folder.
_tutti_offer_for_checkpoint() {
    local i
    for ((i = 2; i < cword; i++)); do
        if [[ ${words[i]} == --wait ]]; then
            ((++i < cword)) || return
        elif [[ ${words[i]} != -* ]]; then
            _filedir -d
            return
        fi
    done
    _tutti_offer_jobs
}

_tutti_complete_tutti() {
    local cur prev words cword
    _init_completion -n =: || return
    case $cword,${words[1]},$cur in
    1,*) _tutti_offer -W "$(_tutti_ask tutti --help | awk '/^  / { print $1 }')" ;;
    *,doctor,*) _tutti_offer_for_job 2 ;;
    2,restart,*) _filedir -d ;;
    *,restart,*) _tutti_offer_for_job 3 ;;
    2,exec,*) _tutti_offer_program ;;
    *,exec,*) _filedir ;;
    *,-*) _tutti_offer -W "$(_tutti_ask tutti "${words[1]}" --help | grep -oE -e '--[a-z][a-z-]*')" ;;
    *,ps,*) _tutti_offer_jobs ;;
    *,checkpoint,*) _tutti_offer_for_checkpoint ;;
    *) _filedir ;;
    esac
}

# This file has each command's name, so that it leaves those of another MPI alone.
case ${BASH_SOURCE[0]##*/} in
tutti) complete -F _tutti_complete_tutti tutti ;;
*) complete -F _tutti_complete_mpiexec "${BASH_SOURCE[0]##*/}" ;;
esac
