/* What the two watchers share: the locks of one process to watch, and the bounds of the watch. */
#pragma once

#include "base/clock.h"
#include "collect/watch/watcher.h"

#define JOB_LOCK_TIME_NS NS_PER_S /* how long one lock is watched at most */

typedef struct {
    const WatchSetup *setup;
    Capture *capture;
    int pid, pidfd;
    GPtrArray *locks; /* WatchedLock, each with a word, in the order of the ranking */
    gint64 hits_per_lock;
    guint done; /* how many of them have had their turn */
} Job;

/* Each watches the job's locks. ERROR_GONE stands for an early end that is no failure. */
gboolean job_watch_with_gdb(Job *job, GError **error);
gboolean job_watch_with_perf(Job *job, GError **error);

gboolean job_process_exited(const Job *job);

gint64 job_hits(const WatchedLock *lock);

/* Counts a hit, and makes sure that the capture knows the thread. */
void job_add_hit(Job *job, WatchedLock *lock, int tid, Stack *stack);

/* Ends a lock's turn, with a note if it had no hits. */
void job_finish_lock(Job *job, WatchedLock *lock);

void job_note_pause(Job *job, gint64 pause_ns);
