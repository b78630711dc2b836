/* The output of `stalls`, a row at a time. */
#pragma once

#include "tools/stalls/stalls.h"

#include <jansson.h>

/* The events in use, and how to read the rows. `scope` is "all CPUs" or the like. */
void stalls_view_preface(const StallEvents *events, const char *scope, gboolean user_only,
                         GString *out);
void stalls_view_header(GString *out);
void stalls_view_row(const StallRow *row, GString *out);

json_t *stalls_view_json_preface(const StallEvents *events, const char *scope, gboolean user_only);
json_t *stalls_view_json_row(const StallRow *row, gint64 duration_ns);
