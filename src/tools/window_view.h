/* What the results of sched, syscalls and cpu begin and end with. */
#pragma once

#include "model/quality.h"
#include "tools/window.h"

#include <jansson.h>

/* "shop (pid 4121): 10.0 s", `how`, whether the target exited, and an empty line. */
void windowview_heading(const Window *window, const char *how, GString *out);

/* Prose, made safe and wrapped. */
void windowview_paragraph(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The notes, and what is wrong with the trace. */
void windowview_footing(const Window *window, const Quality *quality, GString *out);

/* A new document with format, target, duration_ns, notes and quality. */
json_t *windowview_json(const Window *window, const Quality *quality);
