/* How late this machine wakes a sleeper, measured on whylock's own thread. A target's delays mean
 * little unless they are longer than that. */
#pragma once

#include <glib.h>

/* Start from {0}. */
typedef struct {
    gint64 sleeps, late_ns, max_late_ns;
} Jitter;

/* Sleeps for a millisecond. FALSE, at once, when there have been enough sleeps. */
gboolean jitter_measure(Jitter *jitter);
