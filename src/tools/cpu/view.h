/* The text, JSON and folded stacks of `whylock cpu`. */
#pragma once

#include "tools/cpu/profile.h"

#include <jansson.h>

typedef struct {
    guint most_rows; /* of each table */
    gboolean by_thread, by_total;
} CpuView;

void cpuview_text(const Window *window, const CpuProfile *profile, const CpuView *view,
                  GString *out);
json_t *cpuview_json(const Window *window, const CpuProfile *profile);
void cpuview_folded(const CpuProfile *profile, const CpuView *view, GString *out);
