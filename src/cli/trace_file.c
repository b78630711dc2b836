#include "cli/trace_file.h"

#include "base/error.h"
#include "collect/import/saved_trace.h"
#include "os/task.h"

#define THREAD_NAME_CHARS 15 /* the kernel keeps no more */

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

gboolean trace_file_read(Pipeline *pipeline, const char *path, const TargetOptions *options,
                         gboolean to_watch, Target **target, GError **error)
{
    /* With nothing to watch, -p only picks among the file's processes. */
    int pid = 0;
    if (options->pid ? to_watch : options_name_target(options)) {
        if (!(*target = options_open_target(options, FALSE, error)))
            return FALSE;
        pid = target_pid(*target);
    } else if (!options_number("-p", options->pid, 1, G_MAXINT, &pid, error)) {
        return FALSE;
    }
    Capture *capture = pipeline->setup.capture;
    g_autoptr(Input) input = input_open(path, error);
    if (!input || !saved_trace_read(input, pid, pipeline->setup.symbols, capture, error))
        return FALSE;
    g_autoptr(GError) absent = NULL;
    if (!*target && to_watch && !(*target = open_recorded_target(capture, &absent)))
        capture_note(capture, "Nothing was attached to: %s. -p PID names the process to watch.",
                     absent->message);
    if (*target)
        pipeline_aim(pipeline, *target);
    pipeline_name(pipeline);
    return TRUE;
}
