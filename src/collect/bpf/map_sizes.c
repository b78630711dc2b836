#include "collect/bpf/map_sizes.h"

#include "collect/bpf/tracer_abi.h"

#define MIN_THREADS 16384
#define MIN_TALLIES 32768
#define TALLIES_PER_THREAD 64
#define USUAL_BYTES (112u << 20) /* only threads may take it past this */
#define SMALL_MAPS_BYTES (4u << 20)
#define ENTRY_BYTES 96 /* the kernel's header, the key and a share of the buckets */

MapSizes map_sizes_for(guint threads, guint cpus)
{
    const gsize thread_bytes = sizeof(struct thread_state) + ENTRY_BYTES;
    const gsize tally_bytes = sizeof(struct lock_tally) + ENTRY_BYTES;
    MapSizes sizes = {.threads = MAX(2 * threads, MIN_THREADS)};
    /* The kernel keeps a spare entry of each hash map for each CPU. */
    sizes.bytes = SMALL_MAPS_BYTES + sizes.threads * thread_bytes +
                  cpus * sizeof(struct tracer_cpu) +
                  (TRACER_QUICK_SLOTS + cpus) * (thread_bytes + tally_bytes);
    gsize room = (USUAL_BYTES - MIN(sizes.bytes, USUAL_BYTES)) / tally_bytes;
    sizes.tallies = MAX(MIN((gsize)threads * TALLIES_PER_THREAD, room), MIN_TALLIES);
    sizes.bytes += sizes.tallies * tally_bytes;
    return sizes;
}
