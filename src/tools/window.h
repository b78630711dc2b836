/* The stretch of time over which a subcommand reads a target, and what every result says of it. */
#pragma once

#include "base/progress.h"
#include "model/histogram.h"
#include "target/target.h"

typedef struct {
    Target *target;  /* borrowed */
    gint64 limit_ns; /* UNKNOWN: until the target exits */
    ProgressFunc progress;
    gint64 start_ns; /* 0 until it first opens */
    gint64 next_progress_ns;

    /* Set by window_close. */
    int pid;
    const char *command;
    gint64 duration_ns;
    gboolean exited;

    gint64 exit_status; /* of a launched command that has been reaped; otherwise UNKNOWN */
    GPtrArray *notes;   /* interned sentences: what the result lacks, and why */
} Window;

Window *window_new(Target *target, gint64 limit_ns, ProgressFunc progress);
void window_free(Window *window);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Window, window_free)

/* Starts the clock, and lets a launched command go. A window that was closed can open again. */
gboolean window_open(Window *window, GError **error);

/* Sleeps for timeout_ns at most. FALSE once the time is up, the target has exited, or an interrupt
 * is pending. */
gboolean window_wait(Window *window, gint64 timeout_ns);

void window_close(Window *window);
