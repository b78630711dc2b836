#include "tools/sched/diagnosis.h"

#include "arch/syscall_name.h"
#include "base/clock.h"
#include "base/intern.h"

/* Shares of a thread's time. */
#define STARVED_SHARE 0.2
#define RUNNING_SHARE 0.6
#define AWAKE_SHARE 0.01

#define PREEMPTED_SHARE                                                                            \
    0.25 /* of the waiting for a CPU: less, and preemptors are not the story                       \
          */
#define BLOCKS_PER_S 5
#define THROTTLED_SHARE 0.1 /* of the periods */
#define TRIVIAL_THREADS 0.1 /* on average, waiting for a CPU */

static Manner manner_of(const ThreadUsage *usage)
{
    if (usage->alive_ns <= 0 || usage->running_ns == UNKNOWN || usage->voluntary == UNKNOWN)
        return MANNER_UNKNOWN;
    double alive_ns = (double)usage->alive_ns;
    if (usage->runnable_ns >= STARVED_SHARE * alive_ns)
        return usage->involuntary > usage->voluntary ? MANNER_PREEMPTED : MANNER_QUEUED;
    if (usage->running_ns >= RUNNING_SHARE * alive_ns)
        return MANNER_RUNS;
    if (usage->running_ns >= AWAKE_SHARE * alive_ns ||
        usage->voluntary >= BLOCKS_PER_S * alive_ns / NS_PER_S)
        return MANNER_BLOCKS;
    return MANNER_ASLEEP;
}

const char *diagnosis_manner_name(Manner manner)
{
    static const char *const names[MANNER_COUNT] = {
        [MANNER_ASLEEP] = "asleep",       [MANNER_BLOCKS] = "blocks", [MANNER_RUNS] = "runs",
        [MANNER_PREEMPTED] = "preempted", [MANNER_QUEUED] = "queued",
    };
    return names[manner];
}

static void conclude(Scheduling *scheduling, const char *cause, const char *sentence)
{
    scheduling->cause = cause;
    scheduling->conclusion = sentence;
}

static const char *blame_preemptor(const Scheduling *scheduling)
{
    gint64 own_ns = 0, others_ns = 0;
    const Preemptor *worst = NULL;
    for (guint i = 0; scheduling->preemptors && i < scheduling->preemptors->len; i++) {
        const Preemptor *by = &g_array_index(scheduling->preemptors, Preemptor, i);
        if (by->own) {
            own_ns += by->delay_ns;
        } else if (by->pid != PREEMPTOR_IDLE) {
            others_ns += by->delay_ns;
            worst = worst ? worst : by;
        }
    }
    if (own_ns + others_ns <= PREEMPTED_SHARE * (double)scheduling->runnable_ns)
        return " Use fewer threads or more CPUs, or move other work away.";
    if (!worst || own_ns > others_ns)
        return " They mostly preempt each other: use fewer threads or more CPUs.";
    return intern_printf(" Of other processes, %s%s preempted them most.", worst->name,
                         worst->pid ? intern_printf(" (pid %d)", worst->pid) : "");
}

static void conclude_blocking(Scheduling *scheduling, double seconds, double running, double queued)
{
    const CallTable *calls = scheduling->calls;
    const char *call = calls && calls->rows->len > 0
                           ? syscall_name_of(g_array_index(calls->rows, CallRow, 0).number)
                           : NULL;
    gboolean on_futex = call && g_str_has_prefix(call, "futex");
    gboolean also_queued = queued >= TRIVIAL_THREADS && queued >= running / 2;
    conclude(scheduling, "blocking",
             intern_printf("Blocking in the code: the threads give up the CPU themselves, %.0f "
                           "times a second%s%s. Run '%s' to see %s.%s",
                           (double)scheduling->voluntary / seconds,
                           call ? ", and sleep longest in " : "", call ? call : "",
                           on_futex ? "whylock" : "whylock stacks",
                           on_futex ? "whether that is a lock" : "where",
                           also_queued ? " They also wait for a CPU after waking." : ""));
}

void diagnosis_conclude(Scheduling *scheduling, gint64 duration_ns)
{
    /* A thread's say is the CPU time that it wanted, so that an idle pool outvotes nobody. */
    gint64 wanted_ns[MANNER_COUNT] = {0};
    gboolean known = FALSE;
    for (guint i = 0; i < scheduling->threads->len; i++) {
        SchedThread *thread = &g_array_index(scheduling->threads, SchedThread, i);
        thread->manner = manner_of(&thread->usage);
        known |= thread->manner != MANNER_UNKNOWN;
        wanted_ns[thread->manner] +=
            MAX(thread->usage.running_ns, 0) + MAX(thread->usage.runnable_ns, 0);
    }
    if (!known)
        return;
    gint64 starved_ns = wanted_ns[MANNER_PREEMPTED] + wanted_ns[MANNER_QUEUED];
    double running = (double)MAX(scheduling->process.running_ns, 0) / (double)duration_ns;
    double queued = (double)MAX(scheduling->runnable_ns, 0) / (double)duration_ns;
    const Throttling *limit = &scheduling->throttling;

    if (limit->throttled_periods > 0 &&
        limit->throttled_periods >= THROTTLED_SHARE * (double)limit->periods &&
        (queued >= TRIVIAL_THREADS || running >= limit->limit_cpus / 2))
        conclude(scheduling, "throttled",
                 intern_printf("Throttled: cgroup %s reached its limit of %.3g CPUs in %.0f%% of "
                               "its periods. Raise the limit, or use less CPU.",
                               limit->path, limit->limit_cpus,
                               100.0 * (double)limit->throttled_periods /
                                   (double)MAX(limit->periods, limit->throttled_periods)));
    else if (starved_ns > MAX(wanted_ns[MANNER_RUNS], wanted_ns[MANNER_BLOCKS]) &&
             queued >= TRIVIAL_THREADS)
        conclude(scheduling, "competition",
                 intern_printf("Competition for cores: on average %.1f threads waited for a CPU "
                               "while %.1f ran.%s",
                               queued, running, blame_preemptor(scheduling)));
    else if (wanted_ns[MANNER_RUNS] > wanted_ns[MANNER_BLOCKS])
        conclude(scheduling, "running",
                 "Neither blocking nor competition for cores: the busy threads get the CPU that "
                 "they want. Run 'whylock cpu' to see what they do with it.");
    else if (wanted_ns[MANNER_BLOCKS] + starved_ns > 0)
        conclude_blocking(scheduling, (double)duration_ns / NS_PER_S, running, queued);
    else
        conclude(scheduling, "asleep",
                 "The threads hardly ran: they are idle, or stuck. Run 'whylock stacks' to see "
                 "where they sleep.");
}
