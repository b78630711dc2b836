#include "cli/pipeline.h"

#include "analysis/analysis.h"
#include "analysis/hangs.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "cli/output.h"
#include "collect/blocked/blocked.h"
#include "collect/import/saved_trace.h"
#include "collect/naming.h"
#include "collect/tracer.h"
#include "os/task.h"

#include <errno.h>
#include <string.h>

#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)
#define THREAD_NAME_CHARS 15 /* the kernel keeps no more */

static gboolean is_deadlocked(const Report *ranking, const Lock *lock)
{
    for (guint i = 0; lock->address && i < ranking->hangs->len; i++) {
        const Hang *hang = ranking->hangs->pdata[i];
        for (guint j = 0; hang->kind != HANG_LONG_HOLD && j < hang->threads->len; j++)
            if (g_array_index(hang->threads, HangThread, j).waits_for == lock->address)
                return TRUE;
    }
    return FALSE;
}

static void choose_watches(const Plan *plan, Capture *capture)
{
    g_autoptr(Report) ranking = analysis_run(capture);
    for (guint i = 0; i < MIN(plan->locks, ranking->locks->len); i++) {
        const Lock *lock = ranking->locks->pdata[i];
        WatchedLock *watched = watch_new(lock->pid ? lock->pid : capture->pid, lock->word);
        watched->wants_name =
            (!lock->name || lock->name_guessed) && !capture_data(capture, watched->pid, lock->word);
        watched->spins =
            !lock->holders->len &&
            g_hash_table_contains(capture->tallies,
                                  &(Resource){RESOURCE_SPIN, watched->pid, lock->word});
        if (is_deadlocked(ranking, lock))
            watched->note = "not watched: nothing touches a lock that is in a deadlock";
        g_ptr_array_add(capture->watches, watched);
    }
}

static void watch(const Plan *plan, Target *target, Symbols *symbols, Capture *capture)
{
    interrupt_clear();
    if (!plan->watcher || target_exited(target))
        return;
    choose_watches(plan, capture);
    if (capture->watches->len == 0)
        return;
    if (interrupt_pending()) {
        capture_note(capture, "Nothing was watched: whylock was told to stop.");
        return;
    }
    WatchSetup setup = plan->watch;
    setup.target = target;
    setup.symbols = symbols;
    setup.symbols_options = &plan->target->symbols;
    setup.progress = output_progress();
    g_autoptr(GError) error = NULL;
    if (!watcher_run(plan->watcher, &setup, capture, &error))
        capture_note(capture, "The watch with %s failed: %s.", plan->watcher->name, error->message);
    naming_fill(capture, symbols);
}

/* A command ends with its trace. Without -d it may go on for as long as any of its threads can. */
static gboolean has_hung(const Plan *plan, const TraceSetup *setup, BlockedScene *scene)
{
    guint stuck = blocked_glance(scene) ? hangs_count_stuck(setup->capture) : 0;
    if (!stuck)
        return FALSE;
    g_autoptr(GArray) threads = target_threads(setup->target);
    if (plan->duration_ns == UNKNOWN && target_launched(setup->target) && stuck < threads->len)
        return FALSE;
    capture_note(setup->capture, "The trace was ended early: there is a deadlock, and the rest of "
                                 "the process does next to nothing.");
    return TRUE;
}

static gboolean record(const Plan *plan, const TraceSetup *setup, Tracer *tracer,
                       BlockedScene *scene, GError **error)
{
    const Capture *capture = setup->capture;
    gint64 end_ns =
        plan->duration_ns == UNKNOWN ? G_MAXINT64 : capture->start_ns + plan->duration_ns;
    /* A launched command shares the terminal, and a passing line would garble its output. */
    ProgressFunc progress = target_launched(setup->target) ? NULL : setup->progress;
    for (gint64 now_ns = clock_now_ns();
         now_ns < end_ns && !interrupt_pending() && !target_exited(setup->target) &&
         !has_hung(plan, setup, scene);
         now_ns = clock_now_ns()) {
        progress_say(progress, "tracing pid %d with %s: %.0f s left (Ctrl-C ends this step)",
                     capture->pid, capture->tracer, (double)(end_ns - now_ns) / NS_PER_S);
        target_children_hint(setup->target);
        if (!tracer_run(tracer, MIN(end_ns, now_ns + PROGRESS_PERIOD_NS), error))
            return FALSE;
    }
    progress_say(progress, "reading symbols");
    return tracer_sync(tracer, TRUE, error);
}

static Report *trace_and_analyse(const Plan *plan, Target *target, Symbols *symbols, GError **error)
{
    g_autoptr(Capture) capture = capture_new();
    TraceSetup setup = {.target = target,
                        .symbols = symbols,
                        .capture = capture,
                        .buffer_bytes = plan->buffer_bytes,
                        .progress = output_progress()};
    g_autoptr(Tracer) tracer = tracer_start(plan->tracer, &setup, error);
    if (!tracer)
        return NULL;
    capture->started_unix_ns = g_get_real_time() * NS_PER_US;
    g_autoptr(BlockedScene) scene = blocked_new(target, symbols, capture);
    if (!target_release(target, error) || !record(plan, &setup, tracer, scene, error))
        return NULL;
    capture->exited = target_exited(target);
    capture->with_children = target_follows_children(target);
    capture->children_left_out = target_children_hint(target) != NULL;
    g_autoptr(GArray) threads = target_threads(target);
    if (!capture->exited)
        capture->thread_count = threads->len;
    g_clear_pointer(&tracer, tracer_free);
    blocked_look(scene);
    naming_fill(capture, symbols);

    watch(plan, target, symbols, capture);
    return analysis_run(capture);
}

static Report *investigate_live(const Plan *plan, GError **error)
{
    g_autoptr(Target) target = options_open_target(plan->target, plan->report_to_stdout, error);
    if (!target)
        return NULL;
    target_follow_workers(target);
    g_autoptr(Symbols) symbols = symbols_new(target, &plan->target->symbols);
    Report *report = trace_and_analyse(plan, target, symbols, error);
    if (!report)
        return NULL;
    report->exit_status = target_finish(target);
    analysis_finish(report, plan->depth_frames);
    return report;
}

static gboolean has_recorded_name(Target *target, const Capture *capture)
{
    g_autoptr(GHashTable) recorded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GList) names = g_hash_table_get_values(capture->threads);
    for (const GList *name = names; name; name = name->next)
        if (name->data)
            g_hash_table_add(recorded, g_strndup(name->data, THREAD_NAME_CHARS));
    if (capture->command)
        g_hash_table_add(recorded, g_strndup(capture->command, THREAD_NAME_CHARS));
    g_autoptr(GArray) tids = task_list(target_pid(target));
    for (guint i = 0; i < tids->len; i++) {
        TaskStat stat;
        if (task_read_stat(target_pid(target), g_array_index(tids, int, i), &stat) &&
            g_hash_table_contains(recorded, stat.name))
            return TRUE;
    }
    return FALSE;
}

/* The file may be old or from another machine, and its pid somebody else's by now. */
static Target *open_recorded_target(const Capture *capture, GError **error)
{
    int id = capture->pid;
    gint64 pid = id > 0 ? task_read_status(id, id, "Tgid") : -1;
    if (pid <= 0) {
        if (id > 0)
            error_set(error, ERROR_GONE, "pid %d is gone", id);
        else
            error_set(error, ERROR_GONE, "the file names no process");
        return NULL;
    }
    g_autoptr(Target) target = target_open((int)pid, error);
    if (!target || has_recorded_name(target, capture))
        return g_steal_pointer(&target);
    if (capture->command)
        error_set(error, ERROR_GONE, "pid %d is now '%s', and has no thread called '%s'", id,
                  target_command(target), capture->command);
    else
        error_set(error, ERROR_GONE,
                  "the file has no name to confirm that pid %d is the same process", id);
    return NULL;
}

static Report *investigate_file(const Plan *plan, GError **error)
{
    /* With nothing to watch, -p only picks among the file's processes. */
    int pid = 0;
    g_autoptr(Target) target = NULL;
    if (plan->target->match || plan->target->container || (plan->target->pid && plan->watcher)) {
        if (!(target = options_open_target(plan->target, FALSE, error)))
            return NULL;
        pid = target_pid(target);
    } else if (!options_number("-p", plan->target->pid, 1, G_MAXINT, &pid, error)) {
        return NULL;
    }
    g_autoptr(Symbols) symbols = symbols_new(NULL, NULL);
    g_autoptr(Capture) capture = capture_new();
    g_autoptr(Input) input = input_open(plan->file, error);
    if (!input || !saved_trace_read(input, pid, symbols, capture, error))
        return NULL;
    g_autoptr(GError) absent = NULL;
    if (!target && plan->watcher && !(target = open_recorded_target(capture, &absent)))
        capture_note(capture, "Nothing was attached to: %s. -p PID names the process to watch.",
                     absent->message);
    if (target) {
        symbols_aim(symbols, target, &plan->target->symbols);
        capture_move_to(capture, target_pid(target));
    }
    naming_fill(capture, symbols);
    if (target)
        watch(plan, target, symbols, capture);
    Report *report = analysis_run(capture);
    analysis_finish(report, plan->depth_frames);
    return report;
}

Report *pipeline_run(const Plan *plan, GError **error)
{
    return plan->file ? investigate_file(plan, error) : investigate_live(plan, error);
}
