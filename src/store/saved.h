/* Opens a file that whylock saved: a JSON report or a capture, whatever it is called. */
#pragma once

#include "model/report.h"

#define SAVED_MAX_MIB 256

/* One of the two is set. */
typedef struct {
    Report *report;
    Capture *capture;
} Saved;

void saved_clear(Saved *saved);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Saved, saved_clear)

/* An error names the file and the cause. The path "-" is stdin. */
gboolean saved_load(const char *path, Saved *saved, GError **error);
gboolean saved_parse(const char *name, const char *text, gsize bytes, Saved *saved, GError **error);
