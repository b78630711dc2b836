/* Sums CPU samples by function. An inlined function counts as itself, and a module's code without
 * symbols counts as one function for each named function that it runs under. */
#pragma once

#include "tools/cpu/bins.h"

typedef struct {
    const char *function, *module; /* interned; either may be NULL */
    const char *under;             /* without a function: the nearest caller that has a name */
} Routine;

typedef struct {
    Routine routine;
    gint64 samples;
} Caller;

typedef struct {
    Routine routine;
    gint64 self, total; /* samples in it, and in it or what it called */
    GArray *callers;    /* Caller, by samples */
} Hotspot;

/* Hotspot, by self and then total. The caller frees the array. */
GPtrArray *hotspots_sum(const CpuSample *samples, guint count);

void hotspots_sort_by_total(GPtrArray *hotspots);

/* The samples that spun on a lock, by where the application did so. */
typedef struct {
    Routine routine; /* that spun */
    Routine caller;  /* the application's innermost named function outside the spin code */
    gint64 samples;
} Spin;

/* Spin, by samples. The caller frees the array. */
GArray *hotspots_spins(const CpuSample *samples, guint count);
