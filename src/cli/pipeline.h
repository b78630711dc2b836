/* The main job: trace or read a ranking, analyse, watch. */
#pragma once

#include "cli/options.h"
#include "collect/watch/watcher.h"

typedef struct {
    const TargetOptions *target;
    gboolean report_to_stdout;
    const char *file; /* -f, or NULL to trace */
    const char *tracer;
    gint64 duration_ns; /* UNKNOWN: until the launched command exits */
    gsize buffer_bytes;
    const Watcher *watcher; /* or NULL */
    guint locks;            /* how many to watch */
    WatchSetup watch;       /* but for its target, symbols and progress */
    guint depth_frames;
} Plan;

Report *pipeline_run(const Plan *plan, GError **error);
