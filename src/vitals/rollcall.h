/* Takes the stack of every thread of a live target, one thread at a time, once or in rounds. */
#pragma once

#include "base/progress.h"
#include "symbols/symbols.h"
#include "vitals/crowd.h"

typedef struct {
    gint64 duration_ns; /* 0 for one round; UNKNOWN to go on until the target exits */
    gint64 gap_ns;      /* between rounds, on average; longer if they cost too much */
    gboolean never_stop;
    ProgressFunc progress;
} RollcallOptions;

/* Releases a launched target, and fills the crowd. An interrupt ends it early. */
gboolean rollcall_take(Target *target, Symbols *symbols, const RollcallOptions *options,
                       Crowd *crowd, GError **error);
