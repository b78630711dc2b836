/* What a tracer needs to count a PostgreSQL backend's sleeps by their wait events. Such a tally is
 * a RESOURCE_OBJECT whose id is the event. */
#pragma once

#include "model/capture.h"
#include "model/wait_event_abi.h"

typedef struct WaitEvents {
    guint64 pointer_at; /* in every backend, the address of a pointer to its present event */
    GHashTable *names;  /* event -> interned name */
} WaitEvents;

/* Sets the tally's name, kind and runtime. */
void postgresql_describe(GHashTable *names, Tally *tally);
