# shellcheck shell=bash
# bash completion for whylock. The options come from its --help.

# Usage: _whylock_choices SUBCOMMAND OPTION
_whylock_choices() {
    case $1:$2 in
    *:--tracer) echo auto sched bpf perf stap proc ;;
    *:--watch) echo gdb perf gdbserver none ;;
    *:--side) echo waiters holders inside ;;
    stacks:--by) echo entry thread stack ;;
    cpu:--by) echo function thread ;;
    cpu:--sort) echo self total ;;
    :--format | report:--format) echo text json html pprof folded perfetto ;;
    stacks:--format | cpu:--format) echo text json folded ;;
    *:--format) echo text json ;;
    esac
}

# shellcheck disable=SC2207 # compgen's words hold no blanks
_whylock() {
    # shellcheck disable=SC2034 # bash-completion's functions read them
    local cur prev words cword split
    _init_completion -s || return
    local subcommands='record report diff stacks top sched syscalls cpu stalls system doctor' subcommand='' i
    [[ $cword -gt 1 && " $subcommands " == *" ${words[1]} "* ]] && subcommand=${words[1]}
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        fi
    done

    local line options=() option='' argument=''
    local pattern='^  (-[[:alpha:]])?(, )?(--[a-z-]+)(=([^ ]+))? '
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        options+=("${BASH_REMATCH[3]}")
        if [[ $prev && ($prev == "${BASH_REMATCH[1]}" || $prev == "${BASH_REMATCH[3]}") ]]; then
            option=${BASH_REMATCH[3]} argument=${BASH_REMATCH[5]}
        fi
    done < <("${1/#\~\//$HOME/}" ${subcommand:+"$subcommand"} --help 2>/dev/null)

    case $argument in
    PID) _pids ;;
    FILE) _filedir ;;
    DIR) _filedir -d ;;
    ?*)
        if [[ $option == --user ]]; then
            COMPREPLY=($(compgen -u -- "$cur"))
        else
            COMPREPLY=($(compgen -W "$(_whylock_choices "$subcommand" "$option")" -- "$cur"))
        fi
        ;;
    *)
        if [[ $cur == -* ]]; then
            ((cword > 1)) || options+=(--version)
            COMPREPLY=($(compgen -W "${options[*]}" -- "$cur"))
        elif ((cword == 1)); then
            COMPREPLY=($(compgen -W "$subcommands" -- "$cur"))
        elif [[ $subcommand =~ ^(report|diff|stacks)$ ]]; then
            _filedir
        fi
        ;;
    esac
}

complete -F _whylock whylock
