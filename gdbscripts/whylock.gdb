# How whylock sets gdb up, and a command that watches one lock by hand:
#
#   gdb -nx -x whylock.gdb -p PID
#   (gdb) whylock-watch &cache.mu 20
#
# By hand there is no guard: the process is stopped whenever gdb has a prompt, and it dies if gdb
# is killed while the watchpoint is set.

set confirm off
set pagination off
set width 0
set print thread-events off
set print frame-arguments scalars
set print entry-values if-needed
set print elements 60

# Nothing that comes with the target is run, and nothing is run in it.
set auto-load gdb-scripts off
set auto-load libthread-db off
set auto-load local-gdbinit off
set may-call-functions off

# "all" leaves out SIGINT and SIGTRAP, which gdb uses itself.
handle all nostop noprint pass

define whylock-watch
  if $argc == 0
    help whylock-watch
  else
    set $whylock_left = 10
    if $argc > 1
      set $whylock_left = $arg1
    end
    # Unlike watch, awatch never falls back on single-stepping.
    awatch -location *(int *) ($arg0)
    set $whylock_watchpoint = $bpnum
    while $whylock_left-- > 0
      continue
      backtrace 20
    end
    delete $whylock_watchpoint
  end
end

document whylock-watch
Print a backtrace at each access to a lock.
Usage: whylock-watch ADDRESS [HITS]
ADDRESS is that of the futex word, which a pthread mutex begins with. HITS is 10 by default.
end

# Last, since a gdb without Python stops reading here.
set auto-load python-scripts off
