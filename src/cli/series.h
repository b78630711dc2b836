/* Prints a row each interval as it passes, for `stalls` and `system`. As JSON the rows are the
 * "intervals" of one document, which is written as it grows and closed however the series ends. */
#pragma once

#include "target/target.h"

#include <jansson.h>

typedef struct {
    gint64 interval_ns;
    gint64 duration_ns; /* 0 to go on until an interrupt */
    Target *target;     /* whose exit ends the series; may be NULL */
    gpointer data;

    const char *preface;
    void (*header)(gpointer data, GString *out);
    /* Takes the reading for the time since the last. Appends it as text, and returns it as JSON. */
    json_t *(*row)(gpointer data, gint64 duration_ns, GString *out);

    /* Chooses JSON, and holds the other members. The series drops the reference. */
    json_t *document;
} Series;

/* Sets `json` from --format's argument, which may be NULL. */
gboolean series_choose_format(const char *format, gboolean *json, GError **error);

gboolean series_run(const Series *series, GError **error);
