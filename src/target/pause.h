/* Stops one thread with ptrace for as long as it takes to copy what is needed. No signal is sent,
 * lost or added, and a process that was stopped stays so. If whylock dies meanwhile, the kernel
 * lets the thread go. */
#pragma once

#include <glib.h>

/* Runs while the thread stands still, on a thread of its own: it should only read memory. */
typedef void (*PauseFunc)(const guint64 *registers, gpointer data);

/* A stop makes epoll_wait and a few other calls fail with EINTR. They are started again if they
 * have no timeout that this would stretch, or if the thread `was_running` and so has only just
 * entered the call, where the processor allows. Returns 0 or an errno: EPERM, ESRCH, or ETIMEDOUT
 * if it did not stop. */
int pause_thread(int tid, gboolean was_running, PauseFunc func, gpointer data, gint64 *pause_ns);

/* Whether a thread that sleeps in this syscall cannot tell that it was stopped. */
gboolean pause_goes_unnoticed(long syscall_number);
