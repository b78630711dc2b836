/* Which threads get breakpoints: all of them, or in a process with too many, those most likely to
 * touch the locks. */
#pragma once

#include "collect/watch/job.h"

typedef struct ThreadChoice ThreadChoice;

ThreadChoice *thread_choice_new(const Job *job);

/* Notes in the capture which threads were left out, if any. */
void thread_choice_free(ThreadChoice *choice);

/* Looks again, and returns at most `limit` tids (int), borrowed until the next call. */
const GArray *thread_choice_update(ThreadChoice *choice, guint limit);

/* Whether threads have started since the first look. Others may then have come and gone unseen. */
gboolean thread_choice_saw_new(const ThreadChoice *choice);
