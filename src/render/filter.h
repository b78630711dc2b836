/* Narrows a report to some locks or threads. The locks that go are added to `other`, so shares are
 * still of the whole, and a hint says what was left out. Deadlocks always stay. */
#pragma once

#include "model/report.h"

/* Keeps the locks that have `text` as their address, or in their name or a waiter's or holder's
 * call site. Fails if there is none. */
gboolean filter_locks(Report *report, const char *text, GError **error);

/* Keeps the stacks of the threads that have `text` as their id or in their name, and the locks that
 * have such a stack. Fails if there is none. */
gboolean filter_threads(Report *report, const char *text, GError **error);
