/* Which hardware event stands behind each column of `stalls` on this CPU. Events go by name,
 * through libpfm4: a raw code that is wrong for the chip gives a number, not an error. */
#pragma once

#include <glib.h>

typedef enum {
    STALL_ALL,
    STALL_LOAD,
    STALL_PIPE,
    STALL_STORE,
    STALL_ROB,
    STALL_FLOAT,
    STALL_MXCSR,
    STALL_OTHER,
    STALL_COLUMNS,
} StallColumn;

/* "ALL", "LOAD" and so on, then NULL. */
extern const char *const stall_events_columns[STALL_COLUMNS + 1];

typedef struct {
    const char *name; /* interned; NULL where the CPU has no event for the column */
    guint32 type;     /* with the configs, as perf_event_attr takes them */
    guint64 config, config1, config2;
    guint per_cycle; /* what the event counts in a cycle that is wholly stalled */
} StallEvent;

typedef struct {
    const char *cpu; /* libpfm4's name for the model; NULL if it knows none */
    StallEvent events[STALL_COLUMNS];
} StallEvents;

/* `choices` are the user's COLUMN=EVENT, which replace the model's; it may be NULL. */
gboolean stall_events_choose(char **choices, StallEvents *chosen, GError **error);
