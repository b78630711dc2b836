/* The threads of one process, as the watchers need them. */
#pragma once

#include <glib.h>

/* The state letter of /proc, or 'X' for a thread that is gone. */
char threads_state(int pid, int tid);

gboolean threads_any_in_state(int pid, char state);

/* Whether a SIGSTOP that was sent to this very thread has yet to reach it. */
gboolean threads_sigstop_pending(int pid, int tid);
