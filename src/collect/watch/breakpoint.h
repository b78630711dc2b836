/* A perf hardware breakpoint on one thread, on whatever CPU it runs. It takes one sample, and then
 * the kernel turns it off, so it costs little even if whylock is suspended. Some kernels cannot
 * turn such an event on again, and none lets it write to a CPU's ring. */
#pragma once

#include "model/snapshot.h"

typedef struct Breakpoint Breakpoint;

/* ERROR_GONE means that the thread has exited. */
Breakpoint *breakpoint_open(int tid, guint64 address, GError **error);
void breakpoint_close(Breakpoint *breakpoint);

/* FALSE until there is a sample. Its stack lasts as long as the breakpoint. */
gboolean breakpoint_sample(const Breakpoint *breakpoint, Snapshot *snapshot);
