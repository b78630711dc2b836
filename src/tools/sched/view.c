#include "tools/sched/view.h"

#include "base/clock.h"
#include "base/intern.h"
#include "render/table.h"
#include "render/units.h"
#include "store/json_value.h"
#include "tools/sched/diagnosis.h"
#include "tools/syscalls/view.h"
#include "tools/window_view.h"

#include <math.h>

#define PREEMPTORS_SHOWN 5
#define SYSCALLS_SHOWN 5

static gint64 mean(gint64 sum, gint64 count)
{
    return count > 0 ? sum / count : UNKNOWN;
}

static Figure rate_figure(double rate)
{
    if (rate <= 0 || rate >= 10)
        return units_count(llround(rate));
    Figure figure;
    g_snprintf(figure.text, sizeof figure.text, "%.1f", rate);
    return figure;
}

static const char *preemptor_label(const Preemptor *by)
{
    if (by->pid == PREEMPTOR_IDLE)
        return "(nobody: throttled or moved)";
    if (by->own || by->pid == 0)
        return intern_printf("%s (%s)", by->name, by->own ? "own" : "another namespace");
    return intern_printf("%s (pid %d)", by->name, by->pid);
}

static void add_thread_row(Table *table, const Window *window, const SchedThread *thread)
{
    const ThreadUsage *usage = &thread->usage;
    const char *manner = diagnosis_manner_name(thread->manner);
    table_cell(table, "%d %s", usage->tid, usage->name ? usage->name : "");
    table_cell(table, "%s", rate_figure(scheduling_rate(window, thread, usage->voluntary)).text);
    table_cell(table, "%s", rate_figure(scheduling_rate(window, thread, usage->involuntary)).text);
    table_cell(table, "%s", units_count(usage->total_voluntary).text);
    table_cell(table, "%s",
               units_share(scheduling_rate(window, thread, usage->running_ns), NS_PER_S).text);
    table_cell(table, "%s", units_time(usage->runnable_ns).text);
    table_cell(table, "%s", units_time(mean(thread->delay_ns, thread->delays)).text);
    table_cell(table, "%s", units_time(thread->max_delay_ns).text);

    const Preemptor *by =
        thread->manner == MANNER_PREEMPTED && thread->preemptors && thread->preemptors->len > 0
            ? &g_array_index(thread->preemptors, Preemptor, 0)
            : NULL;
    const char *by_name = by ? by->name : NULL;
    table_cell(table, "%s%s%s%s", manner ? manner : "-", by_name ? " by " : "",
               by_name ? by_name : "", usage->exited ? ", exited" : "");
}

static void show_threads(const Window *window, const Scheduling *scheduling, guint most_threads,
                         GString *out)
{
    g_autoptr(Table) table = table_new("THREAD", ">VOL/S", ">INVOL/S", ">TOTAL VOL", ">CPU",
                                       ">CPU WAIT", ">AVG DELAY", ">MAX DELAY", "MOSTLY", NULL);
    const GArray *threads = scheduling->threads;
    for (guint i = 0; i < MIN(threads->len, most_threads); i++)
        add_thread_row(table, window, &g_array_index(threads, SchedThread, i));
    table_render(table, out);
    if (threads->len > most_threads)
        g_string_append_printf(out, "and %u quieter threads (-n shows more)\n",
                               threads->len - most_threads);
    g_string_append(out, "A voluntary switch (VOL) is the thread blocking; an involuntary one is "
                         "its CPU being taken away.\n\n");
}

static const char *describe_affinity(const Scheduling *scheduling)
{
    guint narrower = 0;
    for (guint i = 0; i < scheduling->threads->len; i++) {
        const char *affinity = g_array_index(scheduling->threads, SchedThread, i).affinity;
        narrower += affinity && affinity != scheduling->affinity;
    }
    if (!scheduling->affinity)
        return "-";
    return intern_printf("CPUs %s (%d of %d)%s", scheduling->affinity, scheduling->allowed_cpus,
                         scheduling->online_cpus,
                         narrower ? intern_printf("; threads pinned to fewer: %u", narrower) : "");
}

static void show_throttling(const Throttling *limit, GString *out)
{
    g_string_append(out, "Cgroup      ");
    if (!limit->version) {
        g_string_append(out, "- (not mounted here)\n");
        return;
    }
    units_append_safe(out, limit->path);
    g_string_append_printf(out, " (v%d): ", limit->version);
    if (limit->limit_cpus > 0)
        g_string_append_printf(out, "limit %.3g CPUs, throttled in %s of %s periods, for %s\n",
                               limit->limit_cpus, units_count(limit->throttled_periods).text,
                               units_count(limit->periods).text,
                               units_time(limit->throttled_ns).text);
    else
        g_string_append(out, "no CPU limit\n");
}

static void show_pressure(const Window *window, Pressure pressure, GString *out)
{
    double whole_ns = (double)window->duration_ns;
    if (pressure.system_ns == UNKNOWN) {
        g_string_append(out, "Pressure    - (this kernel has PSI off)\n");
        return;
    }
    g_string_append_printf(out, "Pressure    some task waited for a CPU %s of the time",
                           units_share(MIN((double)pressure.system_ns, whole_ns), whole_ns).text);
    if (pressure.cgroup_ns != UNKNOWN)
        g_string_append_printf(
            out, "; in this cgroup, %s",
            units_share(MIN((double)pressure.cgroup_ns, whole_ns), whole_ns).text);
    g_string_append_c(out, '\n');
}

static gint64 max_lateness_ns(const Jitter *jitter)
{
    return jitter->sleeps ? jitter->max_late_ns : UNKNOWN;
}

static void show_process(const Window *window, const Scheduling *scheduling, GString *out)
{
    g_string_append_printf(out, "Switches    %s voluntary, %s involuntary, %s migrations\n",
                           units_count(scheduling->voluntary).text,
                           units_count(scheduling->involuntary).text,
                           units_count(scheduling->migrations).text);
    g_string_append_printf(out, "Faults      %s minor, %s major\n",
                           units_count(scheduling->process.minor_faults).text,
                           units_count(scheduling->process.major_faults).text);
    g_string_append_printf(out, "Affinity    %s\n", describe_affinity(scheduling));
    show_throttling(&scheduling->throttling, out);
    show_pressure(window, scheduling->pressure, out);
    const Jitter *jitter = &scheduling->jitter;
    g_string_append_printf(out, "Jitter      this machine wakes a sleeper %s late, %s at worst\n",
                           units_time(mean(jitter->late_ns, jitter->sleeps)).text,
                           units_time(max_lateness_ns(jitter)).text);
}

static void show_preemptors(const GArray *preemptors, GString *out)
{
    g_autoptr(Table) table = table_new("PREEMPTED BY", ">TIMES", ">KEPT THE CPU", NULL);
    for (guint i = 0; i < MIN(preemptors->len, PREEMPTORS_SHOWN); i++) {
        const Preemptor *by = &g_array_index(preemptors, Preemptor, i);
        table_cell(table, "%s", preemptor_label(by));
        table_cell(table, "%s", units_count(by->count).text);
        table_cell(table, "%s", units_time(by->delay_ns).text);
    }
    g_string_append_c(out, '\n');
    table_render(table, out);
}

void sched_view_text(const Window *window, const Scheduling *scheduling, guint most_threads,
                     GString *out)
{
    windowview_heading(
        window, scheduling->preemptors ? "read from /proc and scheduler events" : "read from /proc",
        out);
    if (scheduling->conclusion) {
        windowview_paragraph(out, "%s", scheduling->conclusion);
        g_string_append_c(out, '\n');
    }
    show_threads(window, scheduling, most_threads, out);
    show_process(window, scheduling, out);
    if (scheduling->preemptors && scheduling->preemptors->len > 0)
        show_preemptors(scheduling->preemptors, out);
    if (scheduling->calls) {
        g_string_append_c(out, '\n');
        calls_view_rows(scheduling->calls, SYSCALLS_SHOWN, out);
    }
    windowview_footing(window, &scheduling->quality, out);
}

static json_t *real_json(double value)
{
    return value < 0 ? json_null() : json_real(value);
}

static json_t *preemptors_json(const GArray *preemptors)
{
    if (!preemptors)
        return json_null();
    json_t *list = json_array();
    for (guint i = 0; i < preemptors->len; i++) {
        const Preemptor *by = &g_array_index(preemptors, Preemptor, i);
        json_array_append_new(list, json_pack("{so so sb sI sI}", "pid",
                                              jsonvalue_figure(by->pid ? by->pid : UNKNOWN), "name",
                                              jsonvalue_text(by->name), "own", by->own, "count",
                                              (json_int_t)by->count, "delay_ns",
                                              (json_int_t)by->delay_ns));
    }
    return list;
}

static void set_figure(json_t *object, const char *key, gint64 figure)
{
    json_object_set_new(object, key, jsonvalue_figure(figure));
}

static json_t *thread_json(const Window *window, const SchedThread *thread)
{
    const ThreadUsage *usage = &thread->usage;
    json_t *object = json_pack("{si si so sb}", "tid", usage->tid, "pid", usage->pid, "name",
                               jsonvalue_text(usage->name), "exited", usage->exited);
    json_object_set_new(object, "voluntary_per_s",
                        real_json(scheduling_rate(window, thread, usage->voluntary)));
    json_object_set_new(object, "involuntary_per_s",
                        real_json(scheduling_rate(window, thread, usage->involuntary)));
    json_object_set_new(object, "cpu_share",
                        real_json(scheduling_rate(window, thread, usage->running_ns) / NS_PER_S));
    set_figure(object, "voluntary", usage->voluntary);
    set_figure(object, "involuntary", usage->involuntary);
    set_figure(object, "total_voluntary", usage->total_voluntary);
    set_figure(object, "migrations", usage->migrations);
    set_figure(object, "running_ns", usage->running_ns);
    set_figure(object, "runnable_ns", usage->runnable_ns);
    set_figure(object, "mean_delay_ns", mean(thread->delay_ns, thread->delays));
    set_figure(object, "max_delay_ns", thread->max_delay_ns);
    json_object_set_new(object, "affinity", jsonvalue_text(thread->affinity));
    json_object_set_new(object, "mostly", jsonvalue_text(diagnosis_manner_name(thread->manner)));
    json_object_set_new(object, "preemptors", preemptors_json(thread->preemptors));
    return object;
}

static json_t *process_json(const Scheduling *scheduling)
{
    json_t *object = json_object();
    set_figure(object, "voluntary", scheduling->voluntary);
    set_figure(object, "involuntary", scheduling->involuntary);
    set_figure(object, "migrations", scheduling->migrations);
    set_figure(object, "minor_faults", scheduling->process.minor_faults);
    set_figure(object, "major_faults", scheduling->process.major_faults);
    set_figure(object, "running_ns", scheduling->process.running_ns);
    set_figure(object, "runnable_ns", scheduling->runnable_ns);
    json_object_set_new(object, "affinity", jsonvalue_text(scheduling->affinity));
    set_figure(object, "allowed_cpus", scheduling->allowed_cpus);
    return object;
}

static json_t *machine_json(const Scheduling *scheduling)
{
    json_t *object = json_object();
    set_figure(object, "online_cpus", scheduling->online_cpus);
    set_figure(object, "pressure_ns", scheduling->pressure.system_ns);
    set_figure(object, "mean_jitter_ns",
               mean(scheduling->jitter.late_ns, scheduling->jitter.sleeps));
    set_figure(object, "max_jitter_ns", max_lateness_ns(&scheduling->jitter));
    return object;
}

static json_t *cgroup_json(const Scheduling *scheduling)
{
    const Throttling *limit = &scheduling->throttling;
    if (!limit->version)
        return json_null();
    json_t *object =
        json_pack("{si so so}", "version", limit->version, "path", jsonvalue_text(limit->path),
                  "limit_cpus", real_json(limit->limit_cpus > 0 ? limit->limit_cpus : -1));
    set_figure(object, "periods", limit->periods);
    set_figure(object, "throttled_periods", limit->throttled_periods);
    set_figure(object, "throttled_ns", limit->throttled_ns);
    set_figure(object, "pressure_ns", scheduling->pressure.cgroup_ns);
    return object;
}

json_t *sched_view_json(const Window *window, const Scheduling *scheduling)
{
    json_t *document = windowview_json(window, &scheduling->quality), *threads = json_array();
    for (guint i = 0; i < scheduling->threads->len; i++)
        json_array_append_new(
            threads, thread_json(window, &g_array_index(scheduling->threads, SchedThread, i)));
    json_object_set_new(document, "cause", jsonvalue_text(scheduling->cause));
    json_object_set_new(document, "conclusion", jsonvalue_text(scheduling->conclusion));
    json_object_set_new(document, "threads", threads);
    json_object_set_new(document, "process", process_json(scheduling));
    json_object_set_new(document, "preemptors", preemptors_json(scheduling->preemptors));
    json_object_set_new(document, "cgroup", cgroup_json(scheduling));
    json_object_set_new(document, "machine", machine_json(scheduling));
    json_object_set_new(document, "syscalls",
                        scheduling->calls ? calls_view_rows_json(scheduling->calls) : json_null());
    return document;
}
