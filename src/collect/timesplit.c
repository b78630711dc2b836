#include "collect/timesplit.h"

#include "base/clock.h"
#include "collect/usage_meter.h"

/* A thread that exits takes its waiting and sleeping times with it. They are still given while such
 * threads are less than this part of the threads, and of the CPU time. */
#define MAX_MISSING_SHARE 0.1
#define CLOCK_SLACK_NS (20 * NS_PER_MS) /* CPU times lag by a scheduler tick */

#define NOTABLE_THREADS 0.1 /* less than this many threads in a state, on average, is little */
#define NOTABLE_LOCK_SHARE 0.2
#define NOTABLE_QUEUE_SHARE (1 / 3.0)

struct TimeSplit {
    Target *target;
    UsageMeter *meter;
    gint64 running_ns, runnable_ns, asleep_ns;
    int live_pid; /* 0 if the process won't be there for a next command */
};

TimeSplit *timesplit_begin(Target *target)
{
    TimeSplit *split = g_new(TimeSplit, 1);
    *split =
        (TimeSplit){target, usage_meter_new(target, USAGE_TIMES), UNKNOWN, UNKNOWN, UNKNOWN, 0};
    return split;
}

void timesplit_free(TimeSplit *split)
{
    if (!split)
        return;
    usage_meter_free(split->meter);
    g_free(split);
}

void timesplit_end(TimeSplit *split)
{
    usage_meter_update(split->meter);
    if (!target_launched(split->target) && !target_exited(split->target))
        split->live_pid = target_pid(split->target);
    split->running_ns = usage_meter_processes(split->meter).running_ns;

    g_autoptr(GArray) threads = usage_meter_threads(split->meter);
    gint64 running_ns = 0, runnable_ns = 0, asleep_ns = 0;
    guint missing = 0;
    for (guint i = 0; i < threads->len; i++) {
        const ThreadUsage *thread = &g_array_index(threads, ThreadUsage, i);
        if (thread->runnable_ns == UNKNOWN) {
            missing++;
            continue;
        }
        running_ns += thread->running_ns;
        runnable_ns += thread->runnable_ns;
        asleep_ns += usage_meter_asleep_ns(thread);
    }
    if (split->running_ns != UNKNOWN && missing < threads->len * MAX_MISSING_SHARE &&
        split->running_ns - running_ns < split->running_ns * MAX_MISSING_SHARE + CLOCK_SLACK_NS) {
        split->runnable_ns = runnable_ns;
        split->asleep_ns = asleep_ns;
    }
}

void timesplit_explain(const TimeSplit *split, Report *report)
{
    report->time.running_ns = split->running_ns;
    report->time.runnable_ns = split->runnable_ns;
    report->time.asleep_ns = split->asleep_ns;
    timesplit_hint(report, split->live_pid);
}

void timesplit_hint(Report *report, int pid)
{
    if (report->time.running_ns == UNKNOWN || report->duration_ns <= 0 || report->hangs->len > 0)
        return;
    /* Each is the average number of threads in that state. */
    double locked = (double)report_wait_ns(report) / (double)report->duration_ns;
    double running = (double)report->time.running_ns / (double)report->duration_ns;
    double queued = (double)MAX(report->time.runnable_ns, 0) / (double)report->duration_ns;
    double awake = running + queued;
    if (locked >= NOTABLE_LOCK_SHARE * (locked + awake) && locked >= NOTABLE_THREADS)
        return;

    g_autofree char *which = pid ? g_strdup_printf(" -p %d", pid) : g_strdup("");
    if (queued >= NOTABLE_THREADS && queued >= NOTABLE_QUEUE_SHARE * awake)
        report_say(report->hints,
                   "Locks explain little: on average %.1f threads waited for a CPU while %.1f ran. "
                   "Run 'whylock sched%s' to see what they compete with.",
                   queued, running, which);
    else if (running >= NOTABLE_THREADS)
        report_say(report->hints,
                   "Locks explain little: the time went to running, on %.1f CPUs. "
                   "Run 'whylock cpu%s' to see in which functions, spinning included.",
                   running, which);
    else
        report_say(report->hints,
                   "Locks explain little: the threads mostly slept, and used %.0f%% of one CPU. "
                   "Run 'whylock syscalls%s' to see in which calls.",
                   running * 100, which);
}
