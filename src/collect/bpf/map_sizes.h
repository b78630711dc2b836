/* How large a BPF tracer's maps are. They are made whole at the start, since a probe that runs
 * under the scheduler's locks must not allocate. */
#pragma once

#include <glib.h>

typedef struct {
    guint threads, tallies; /* entries, besides the quick slots */
    gsize bytes;            /* of the kernel's memory, but for the buffer and 4 MiB for children */
} MapSizes;

/* For a target that has so many threads now, on a host that can have so many CPUs. */
MapSizes map_sizes_for(guint threads, guint cpus);
