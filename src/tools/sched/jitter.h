/* How late this machine wakes a sleeper, measured on whylock's own thread. A target's delays mean
 * little unless they are longer than that. */
#pragma once

#include <glib.h>

typedef struct {
    gint64 sleeps, late_ns, max_late_ns;
} Jitter;

/* Takes about a tenth of a second. */
Jitter jitter_measure(void);
