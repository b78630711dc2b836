#include "tools/sched/scheduling.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/intern.h"
#include "model/report.h"
#include "tools/sched/diagnosis.h"
#include "tools/sched/switches.h"

#include <sched.h>
#include <unistd.h>

#define MAX_CPUS 8192 /* the most that an x86-64 kernel can be built for */

typedef struct {
    cpu_set_t parts[MAX_CPUS / CPU_SETSIZE];
} CpuSet;

static void clear_thread(gpointer data)
{
    SchedThread *thread = data;
    g_clear_pointer(&thread->preemptors, g_array_unref);
}

void scheduling_free(Scheduling *scheduling)
{
    if (!scheduling)
        return;
    g_array_unref(scheduling->threads);
    g_clear_pointer(&scheduling->preemptors, g_array_unref);
    calls_table_free(scheduling->calls);
    g_free(scheduling);
}

double scheduling_rate(const Window *window, const SchedThread *thread, gint64 figure)
{
    /* Reading many threads takes time, so each one's readings may lie outside the window. */
    gint64 span_ns = MAX(thread->usage.alive_ns, window->duration_ns);
    return figure == UNKNOWN ? -1 : (double)figure * NS_PER_S / (double)span_ns;
}

static const char *list_cpus(const CpuSet *set)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int cpu = 0, left = CPU_COUNT_S(sizeof *set, set->parts); left > 0; cpu++) {
        int first = cpu;
        while (CPU_ISSET_S(cpu, sizeof *set, set->parts))
            cpu++;
        if (cpu > first)
            g_string_append_printf(text, "%s%d", text->len ? "," : "", first);
        if (cpu > first + 1)
            g_string_append_printf(text, "-%d", cpu - 1);
        left -= cpu - first;
    }
    return text->len ? intern_text(text->str) : NULL;
}

static void read_affinity(Scheduling *scheduling)
{
    CpuSet all = {0}, own;
    for (guint i = 0; i < scheduling->threads->len; i++) {
        SchedThread *thread = &g_array_index(scheduling->threads, SchedThread, i);
        if (thread->usage.exited ||
            sched_getaffinity(thread->usage.tid, sizeof own, own.parts) != 0)
            continue;
        thread->affinity = list_cpus(&own);
        CPU_OR_S(sizeof all, all.parts, all.parts, own.parts);
    }
    scheduling->affinity = list_cpus(&all);
    scheduling->allowed_cpus = scheduling->affinity ? CPU_COUNT_S(sizeof all, all.parts) : -1;
    scheduling->online_cpus = (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static SchedThread *add_thread(Scheduling *scheduling, const ThreadUsage *usage)
{
    SchedThread thread = {
        .usage = *usage, .delays = UNKNOWN, .delay_ns = UNKNOWN, .max_delay_ns = UNKNOWN};
    if (scheduling->preemptors) {
        thread.delays = thread.delay_ns = 0;
        thread.preemptors = g_array_new(FALSE, FALSE, sizeof(Preemptor));
    }
    g_array_append_val(scheduling->threads, thread);
    return &g_array_index(scheduling->threads, SchedThread, scheduling->threads->len - 1);
}

/* `rows` maps a tid to its index plus one. */
static SchedThread *find_thread(const Scheduling *scheduling, GHashTable *rows, int tid)
{
    guint row = GPOINTER_TO_UINT(g_hash_table_lookup(rows, GINT_TO_POINTER(tid)));
    return row ? &g_array_index(scheduling->threads, SchedThread, row - 1) : NULL;
}

/* /proc loses what a thread did after its last reading. Events saw it to the end. */
static void complete_usage(ThreadUsage *usage, const struct switches_thread *events)
{
    if (usage->total_voluntary != UNKNOWN)
        usage->total_voluntary += MAX((gint64)events->voluntary - MAX(usage->voluntary, 0), 0);
    usage->name = intern_text(events->name);
    usage->exited = events->exited != 0;
    usage->alive_ns = MAX(usage->alive_ns, (gint64)(events->since_ns - events->first_ns));
    usage->running_ns = MAX(usage->running_ns, (gint64)events->running_ns);
    usage->runnable_ns = MAX(usage->runnable_ns, (gint64)events->delay_ns);
    usage->voluntary = MAX(usage->voluntary, (gint64)events->voluntary);
    usage->involuntary = MAX(usage->involuntary, (gint64)events->involuntary);
    usage->migrations = MAX(usage->migrations, (gint64)events->migrations);
}

static void add_delays(Scheduling *scheduling, GHashTable *rows, const GArray *records)
{
    for (guint i = 0; i < records->len; i++) {
        const struct switches_thread *events = &g_array_index(records, struct switches_thread, i);
        SchedThread *thread = find_thread(scheduling, rows, events->tid);
        if (!thread) {
            ThreadUsage unread = {
                .pid = events->pid, .tid = events->tid, .exited = TRUE, .total_voluntary = UNKNOWN};
            thread = add_thread(scheduling, &unread);
            g_hash_table_insert(rows, GINT_TO_POINTER(events->tid),
                                GUINT_TO_POINTER(scheduling->threads->len));
        }
        if (thread->usage.exited)
            complete_usage(&thread->usage, events);
        thread->delays += events->delays;
        thread->delay_ns += events->delay_ns;
        if (events->delays)
            thread->max_delay_ns = MAX(thread->max_delay_ns, (gint64)events->max_delay_ns);
    }
}

static int by_task(gconstpointer left, gconstpointer right)
{
    const Preemptor *a = left, *b = right;
    return a->pid != b->pid ? a->pid - b->pid : g_strcmp0(a->name, b->name);
}

static int by_delay(gconstpointer left, gconstpointer right)
{
    const Preemptor *a = left, *b = right;
    return (a->delay_ns < b->delay_ns) - (a->delay_ns > b->delay_ns);
}

static void merge_preemptors(GArray *preemptors)
{
    g_array_sort(preemptors, by_task);
    Preemptor *all = (Preemptor *)preemptors->data;
    guint kept = 0;
    for (guint i = 0; i < preemptors->len; i++) {
        if (kept > 0 && by_task(&all[kept - 1], &all[i]) == 0) {
            all[kept - 1].count += all[i].count;
            all[kept - 1].delay_ns += all[i].delay_ns;
        } else {
            all[kept++] = all[i];
        }
    }
    g_array_set_size(preemptors, kept);
    g_array_sort(preemptors, by_delay);
}

static void add_events(Scheduling *scheduling, const Switches *switches)
{
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) own_pids = g_hash_table_new(NULL, NULL);
    GArray *threads = scheduling->threads;
    for (guint i = 0; i < threads->len; i++)
        g_hash_table_insert(rows, GINT_TO_POINTER(g_array_index(threads, SchedThread, i).usage.tid),
                            GUINT_TO_POINTER(i + 1));
    add_delays(scheduling, rows, switches_threads(switches));
    for (guint i = 0; i < threads->len; i++)
        g_hash_table_add(own_pids,
                         GINT_TO_POINTER(g_array_index(threads, SchedThread, i).usage.pid));

    const GArray *preemptions = switches_preemptions(switches);
    for (guint i = 0; i < preemptions->len; i++) {
        const Preemption *event = &g_array_index(preemptions, Preemption, i);
        int pid = event->who.pid;
        Preemptor by = {pid, pid == PREEMPTOR_IDLE ? NULL : intern_text(event->who.name),
                        g_hash_table_contains(own_pids, GINT_TO_POINTER(pid)),
                        (gint64)event->cost.count, (gint64)event->cost.delay_ns};
        SchedThread *victim = find_thread(scheduling, rows, event->who.victim_tid);
        if (victim)
            g_array_append_val(victim->preemptors, by);
        g_array_append_val(scheduling->preemptors, by);
    }
    for (guint i = 0; i < threads->len; i++)
        g_array_sort(g_array_index(threads, SchedThread, i).preemptors, by_delay);
    merge_preemptors(scheduling->preemptors);
}

static void add_known(gint64 *sum, gint64 figure)
{
    if (figure != UNKNOWN)
        *sum = MAX(*sum, 0) + figure;
}

static int by_business(gconstpointer left, gconstpointer right)
{
    const ThreadUsage *a = &((const SchedThread *)left)->usage;
    const ThreadUsage *b = &((const SchedThread *)right)->usage;
    gint64 a_ns = a->running_ns + a->runnable_ns, b_ns = b->running_ns + b->runnable_ns;
    return (a_ns < b_ns) - (a_ns > b_ns);
}

static void sum_threads(Scheduling *scheduling, Window *window)
{
    scheduling->runnable_ns = scheduling->migrations = UNKNOWN;
    scheduling->voluntary = scheduling->involuntary = UNKNOWN;
    for (guint i = 0; i < scheduling->threads->len; i++) {
        const ThreadUsage *usage = &g_array_index(scheduling->threads, SchedThread, i).usage;
        add_known(&scheduling->runnable_ns, usage->runnable_ns);
        add_known(&scheduling->voluntary, usage->voluntary);
        add_known(&scheduling->involuntary, usage->involuntary);
        add_known(&scheduling->migrations, usage->migrations);
        if (usage->exited && !scheduling->preemptors)
            report_say(window->notes, "Threads exited, and /proc forgot their last switches and "
                                      "waits: those sums are too low.");
    }
    g_array_sort(scheduling->threads, by_business);
}

static Switches *try_switches(Window *window)
{
    g_autoptr(GError) error = NULL;
    Switches *switches = switches_load(window->target, &error);
    if (g_error_matches(error, WHYLOCK_ERROR, ERROR_DENIED))
        report_say(window->notes, "Root would add scheduler events: each thread's delays from "
                                  "runnable to running, and the tasks that preempted it.");
    else if (error)
        report_say(window->notes, "No delays or preemptors: %s.", error->message);
    return switches;
}

static Calls *try_calls(Window *window)
{
    g_autoptr(GError) error = NULL;
    Calls *calls = calls_start(window, NULL, NULL, &error);
    if (error)
        report_say(window->notes, "No syscalls: %s.", error->message);
    return calls;
}

static void add_quality(Quality *sum, const CallTable *calls)
{
    sum->events += calls->quality.events;
    sum->lost_events += calls->quality.lost_events;
    sum->state_bugs += calls->quality.state_bugs;
}

Scheduling *scheduling_measure(Window *window, GError **error)
{
    g_autoptr(Scheduling) scheduling = g_new0(Scheduling, 1);
    scheduling->threads = g_array_new(FALSE, FALSE, sizeof(SchedThread));
    g_array_set_clear_func(scheduling->threads, clear_thread);

    /* First, or its wake-ups would count as preemptions of the target. */
    scheduling->jitter = jitter_measure();
    g_autoptr(Switches) switches = try_switches(window);
    g_autoptr(Calls) calls = try_calls(window);
    if (switches)
        switches_record(switches);
    g_autoptr(UsageMeter) meter = usage_meter_new(window->target, USAGE_ALL);
    g_autoptr(Cgroup) cgroup = cgroup_open("/proc", target_pid(window->target));
    if (!window_open(window, error))
        return NULL;
    while (window_wait(window, calls_poll_gap_ns(calls))) {
        if (calls)
            calls_poll(calls);
        if (usage_meter_poll(meter) && switches)
            switches_poll(switches);
    }
    window_close(window);
    scheduling->throttling = cgroup_throttling(cgroup);
    scheduling->pressure = cgroup_pressure(cgroup);
    usage_meter_update(meter);
    if (switches) {
        switches_stop(switches, &scheduling->quality);
        scheduling->preemptors = g_array_new(FALSE, FALSE, sizeof(Preemptor));
    }
    if (calls) {
        if (!(scheduling->calls = calls_stop(calls, error)))
            return NULL;
        add_quality(&scheduling->quality, scheduling->calls);
    }

    scheduling->process = usage_meter_processes(meter);
    g_autoptr(GArray) usages = usage_meter_threads(meter);
    for (guint i = 0; i < usages->len; i++)
        add_thread(scheduling, &g_array_index(usages, ThreadUsage, i));
    if (switches)
        add_events(scheduling, switches);
    read_affinity(scheduling);
    sum_threads(scheduling, window);
    diagnosis_conclude(scheduling, window->duration_ns);
    return g_steal_pointer(&scheduling);
}
