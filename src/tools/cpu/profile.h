/* Where a target's CPU time went over a window, and how its threads spent the rest: what
 * `whylock cpu` shows. */
#pragma once

#include "collect/usage_meter.h"
#include "tools/cpu/bins.h"
#include "tools/window.h"

typedef struct {
    ThreadUsage usage;
    gint64 locks_ns, asleep_ns; /* asleep for another reason, or for any if locks_ns is UNKNOWN */
    gint64 sample_count;
    const CpuSample *bins; /* its part of CpuProfile.bins */
    guint bin_count;
} CpuThread;

typedef struct {
    Sampling sampling; /* its event is NULL where sampling was not possible */
    GArray *bins;      /* CpuSample */
    gint64 sample_count, running_ns;
    GArray *threads; /* CpuThread, by running time */
    Quality quality;
} CpuProfile;

typedef struct {
    const SymbolsOptions *symbols;
    int rate_hz;          /* 0 for the default */
    gboolean stacks_only; /* fail without samples, and leave out the time on locks */
} CpuProfileOptions;

CpuProfile *cpuprofile_measure(Window *window, const CpuProfileOptions *options, GError **error);
void cpuprofile_free(CpuProfile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuProfile, cpuprofile_free)
