#compdef whylock
# zsh completion for whylock. The options and their descriptions come from its --help.

local -a subcommands=(
    'record:save a capture for later'
    'report:render a capture or a report'
    'diff:compare two saved reports'
    'stacks:count what all threads are in'
    'top:watch the hottest locks live'
    'sched:switches and scheduling delay'
    'syscalls:time in each syscall'
    'cpu:hottest functions'
    'stalls:CPU pipeline stalls'
    'system:the machine, a line a second'
    'doctor:what works here, and what to fix'
)
local program=$words[1] subcommand line action description MATCH MBEGIN MEND
local -a specs match mbegin mend
integer dashes=$words[(i)--]

if (( dashes < CURRENT )); then
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    return
fi
if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
    _describe subcommand subcommands
    return
fi
if (( CURRENT > 2 && ${${(@)subcommands%%:*}[(Ie)$words[2]]} )); then
    subcommand=$words[2]
    shift words
    (( CURRENT-- ))
elif (( CURRENT == 2 )); then
    specs=('--version[Show the version]')
fi

for line in ${(f)"$(_call_program options $program $subcommand --help 2>/dev/null)"}; do
    [[ $line =~ '^  (-[[:alpha:]])?(, )?(--[a-z-]+)(=([^ ]+))? +(.*)$' ]] || continue
    case $subcommand:$match[3]:$match[5] in
    *:PID) action=_pids ;;
    *:FILE) action=_files ;;
    *:DIR) action='_files -/' ;;
    *:--user:*) action=_users ;;
    *:--tracer:*) action='(auto sched bpf perf stap proc)' ;;
    *:--watch:*) action='(gdb perf gdbserver none)' ;;
    *:--side:*) action='(waiters holders inside)' ;;
    stacks:--by:*) action='(entry thread stack)' ;;
    cpu:--by:*) action='(function thread)' ;;
    cpu:--sort:*) action='(self total)' ;;
    (|report):--format:*) action='(text json html pprof folded perfetto)' ;;
    (stacks|cpu):--format:*) action='(text json folded)' ;;
    *:--format:*) action='(text json)' ;;
    *) action=' ' ;;
    esac
    description="[${match[6]//[][]/}]${match[5]:+:$match[5]:$action}"
    specs+=("*$match[3]${match[5]:+=}$description")
    [[ -n $match[1] ]] && specs+=("*$match[1]$description")
done
[[ $subcommand == (report|diff|stacks) ]] && specs+=('*:file:_files')
_arguments $specs
