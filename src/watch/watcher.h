/* Hardware watchpoints on the top locks, with a backtrace at each hit. */
#pragma once

#include "base/progress.h"
#include "model/report.h"
#include "symbols/symbols.h"

typedef struct {
    Target *target;
    Symbols *symbols;
    const SymbolsOptions *symbols_options;
    guint locks;         /* how many, from the top of Report.locks */
    guint hits_per_lock; /* 0 for the watcher's default */
    gboolean reads_only; /* --rwatch */
    gboolean args;       /* --args */
    gint64 max_pause_ns; /* 0 for no limit */
    ProgressFunc progress;
} WatchSetup;

typedef struct {
    const char *name;
    /* Adds hits, watch notes and heap names to the locks, and sets Report.watcher and the longest
     * pause. It ends by itself, or at an interrupt. After a failure the report keeps what it got.
     */
    gboolean (*run)(const WatchSetup *setup, Report *report, GError **error);
} Watcher;

/* NULL for a name that is not "gdb" or "perf". */
const Watcher *watcher_named(const char *name);
