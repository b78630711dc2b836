/* A perf hardware breakpoint on one thread, on whatever CPU it runs. It takes one sample, and then
 * stays off until it is armed again: the kernel limits the rate, even if whylock is suspended.
 * Such an event cannot write to a CPU's ring, so each has a ring of its own. */
#pragma once

#include "model/snapshot.h"

typedef struct Breakpoint Breakpoint;

/* It starts disarmed. ERROR_GONE means that the thread has exited. */
Breakpoint *breakpoint_open(int tid, guint64 address, GError **error);
void breakpoint_close(Breakpoint *breakpoint);

/* Does nothing while the last sample has yet to be taken. */
void breakpoint_arm(Breakpoint *breakpoint);

/* Takes the sample, if there is one. Its stack lasts until the breakpoint is armed again. */
gboolean breakpoint_take(Breakpoint *breakpoint, Snapshot *snapshot);
