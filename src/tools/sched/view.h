/* The text and JSON of `whylock sched`. */
#pragma once

#include "tools/sched/scheduling.h"

#include <jansson.h>

void sched_view_text(const Window *window, const Scheduling *scheduling, guint most_threads,
                     GString *out);
json_t *sched_view_json(const Window *window, const Scheduling *scheduling);
