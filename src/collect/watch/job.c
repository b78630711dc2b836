#include "collect/watch/job.h"

#include "base/intern.h"
#include "os/task.h"

#include <poll.h>

gboolean job_process_exited(const Job *job)
{
    return poll(&(struct pollfd){.fd = job->pidfd, .events = POLLIN}, 1, 0) > 0;
}

gint64 job_hits(const WatchedLock *lock)
{
    gint64 hits = 0;
    for (guint i = 0; i < lock->hits->len; i++)
        hits += g_array_index(lock->hits, Watched, i).hits;
    return hits;
}

void job_add_hit(Job *job, WatchedLock *lock, int tid, Stack *stack)
{
    watch_add_hits(lock->hits, tid, stack, 1);
    TaskStat stat;
    if (!g_hash_table_contains(job->capture->threads, GINT_TO_POINTER(tid)) &&
        task_read_stat(job->pid, tid, &stat))
        capture_name_thread(job->capture, tid, stat.name);
}

void job_finish_lock(Job *job, WatchedLock *lock)
{
    if (lock->hits->len == 0)
        lock->note = intern_printf(
            "no %s in %g s: the lock went quiet or stayed held, or watchpoints do not fire here "
            "('whylock doctor' tells)",
            job->setup->reads_only ? "read" : "hit", (double)JOB_LOCK_TIME_NS / NS_PER_S);
    progress_say(job->setup->progress, "watched %u of %u locks", ++job->done, job->locks->len);
}

void job_note_pause(Job *job, gint64 pause_ns)
{
    job->capture->longest_pause_ns = MAX(job->capture->longest_pause_ns, pause_ns);
}
