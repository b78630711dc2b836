/* The threads of one process, as the watchers need them. */
#pragma once

#include <glib.h>

/* `state` is a letter of /proc, such as 'T'. */
gboolean threads_any_in_state(int pid, char state);

/* One of the thread's sets, SigPnd, SigBlk, SigIgn or SigCgt, as THREADS_SIGNAL bits. */
guint64 threads_signals(int pid, int tid, const char *set);
#define THREADS_SIGNAL(number) (G_GUINT64_CONSTANT(1) << ((number)-1))

/* A watchpoint's hit is a SIGTRAP that the kernel forces on the thread. If the thread ignores or
 * blocks it, the kernel first restores the default action, for the whole process and for good. */
gboolean threads_would_lose_sigtrap_action(int pid);
