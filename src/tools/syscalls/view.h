/* The text and JSON of `whylock syscalls`. */
#pragma once

#include "tools/syscalls/calls.h"

#include <jansson.h>

void calls_view_text(const Window *window, const CallTable *table, GString *out);
json_t *calls_view_json(const Window *window, const CallTable *table);

/* The first rows of the summary, and all of them, for `whylock sched` too. */
void calls_view_rows(const CallTable *table, guint most_rows, GString *out);
json_t *calls_view_rows_json(const CallTable *table);

/* For --trace. Its lines are written as they come, so the columns are fixed. */
void calls_view_line_heading(GString *out);
void calls_view_line(const Call *call, GString *out);
json_t *calls_view_call_json(const Call *call);
