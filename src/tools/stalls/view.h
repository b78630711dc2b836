/* The output of `stalls`, a row at a time. */
#pragma once

#include "tools/stalls/stalls.h"

#include <jansson.h>

/* The events in use, and how to read the rows. `scope` is "all CPUs" or the like. */
void stallsview_preface(const StallEvents *events, const char *scope, gboolean user_only,
                        GString *out);
void stallsview_header(GString *out);
void stallsview_row(const StallRow *row, GString *out);

json_t *stallsview_json_preface(const StallEvents *events, const char *scope, gboolean user_only);
json_t *stallsview_json_row(const StallRow *row, gint64 duration_ns);
