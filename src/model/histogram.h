/* How long a lock's waits were. */
#pragma once

#include "model/histogram_abi.h"

#include <glib.h>

/* A figure that the source could not give. It is null in JSON and never shown as zero. */
#define UNKNOWN G_GINT64_CONSTANT(-1)

typedef struct {
    guint32 counts[HISTOGRAM_BUCKETS];
} Histogram;

void histogram_add(Histogram *histogram, gint64 wait_ns);
void histogram_merge(Histogram *into, const Histogram *from);

/* Where a bucket begins. HISTOGRAM_BUCKETS gives the end of the last. */
gint64 histogram_floor_ns(guint bucket);

/* Interpolated within its bucket, and at most max_ns. UNKNOWN for an empty histogram. */
gint64 histogram_quantile_ns(const Histogram *histogram, double quantile, gint64 max_ns);
