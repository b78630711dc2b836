#include "watch/job.h"

#include "base/intern.h"
#include "target/task.h"

#include <poll.h>

gboolean job_process_exited(const Job *job)
{
    return poll(&(struct pollfd){.fd = job->pidfd, .events = POLLIN}, 1, 0) > 0;
}

gint64 job_hits(const Lock *lock)
{
    gint64 hits = 0;
    for (guint i = 0; i < lock->watched->len; i++)
        hits += g_array_index(lock->watched, Watched, i).hits;
    return hits;
}

void job_add_hit(Job *job, Lock *lock, int tid, Stack *stack)
{
    lock_add_hits(lock, tid, stack, 1);
    TaskStat stat;
    if (!report_thread_name(job->report, tid) && task_read_stat(job->pid, tid, &stat))
        g_hash_table_insert(job->report->threads, GINT_TO_POINTER(tid),
                            (gpointer)intern_text(stat.name));
}

void job_finish_lock(Job *job, Lock *lock)
{
    if (lock->watched->len == 0)
        lock->watch_note = intern_printf(
            "no %s in %g s: the lock went quiet or stayed held, or watchpoints do not fire here "
            "('whylock doctor' tells)",
            job->setup->reads_only ? "read" : "hit", (double)JOB_LOCK_TIME_NS / NS_PER_S);
    progress_say(job->setup->progress, "watched %u of %u locks", ++job->done, job->locks->len);
}

void job_note_pause(Job *job, gint64 pause_ns)
{
    job->report->longest_pause_ns = MAX(job->report->longest_pause_ns, pause_ns);
}
