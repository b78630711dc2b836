/* Reaches a process's debug registers without gdbserver, before it attaches or after it has died.
 * It uses PTRACE_SEIZE, which sends no signal, so its caller can be killed at any point. The caller
 * must have no children, and must exit after a failure: that lets go of threads not yet visited. */
#pragma once

#include <glib.h>

/* Reserves up to `*count` registers in every thread, disarmed, and lowers `*count` to what all of
 * them had. gdbserver needs this: it accepts a watchpoint that does not fit, and then quits with
 * threads stopped. */
gboolean debugregs_reserve(int pid, int *count, gint64 *pause_ns, GError **error);

/* Disarms every thread, and drops the signals that a dead gdbserver left on their way. */
gboolean debugregs_rescue(int pid, int gdbserver_pid, GError **error);
