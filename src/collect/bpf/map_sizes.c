#include "collect/bpf/map_sizes.h"

#define MIN_THREADS 16384
#define MIN_TALLIES 32768
#define MAX_TALLIES 131072
#define TALLIES_PER_THREAD 64

MapSizes map_sizes_for(guint threads)
{
    return (MapSizes){MAX(2 * threads, MIN_THREADS),
                      CLAMP(threads * TALLIES_PER_THREAD, MIN_TALLIES, MAX_TALLIES)};
}
