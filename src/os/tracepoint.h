/* Looks a tracepoint up in tracefs, and leaves the host's mounts as they are. */
#pragma once

#include <glib.h>

typedef struct {
    guint64 id;
    guint offsets[2]; /* of the two fields that were asked for, in a raw sample */
} Tracepoint;

gboolean tracepoint_find(const char *system, const char *name, const char *const fields[2],
                         Tracepoint *tracepoint, GError **error);
