#include "collect/cpu/sampler.h"

#include "base/clock.h"
#include "collect/perf/event_set.h"

#include <unistd.h>

#define TOTAL_RATE_HZ 4000 /* over all CPUs: what one thread can unwind with room to spare */
#define MIN_RATE_HZ 19
#define MIN_RING_BYTES (512 << 10)
#define MAX_RING_BYTES (16 << 20)
#define TYPICAL_CYCLES_PER_S G_GINT64_CONSTANT(3000000000)

/* On a hybrid CPU the generic cycles event counts on one kind of core only. */
#define HYBRID_PMU "/sys/bus/event_source/devices/cpu_atom"

typedef struct {
    int max_rate_hz;
    guint32 stack_bytes;
    gsize all_rings_bytes;
} Effort;

static const Effort full_effort = {499, 16 << 10, 128 << 20},
                    light_effort = {97, 8 << 10, 32 << 20};

struct CpuSampler {
    EventSet *events;
    Sampling sampling;
};

static gboolean open_event(CpuSampler *sampler, Target *target, const Effort *effort,
                           gboolean cycles, gboolean kernel, GError **error)
{
    int rate_hz = sampler->sampling.rate_hz;
    PerfEvent event = {.attr = cycles
                                   ? perf_ring_attr(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES)
                                   : perf_ring_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK)};
    /* A fixed period, so that all samples weigh the same. */
    event.attr.sample_period = (cycles ? TYPICAL_CYCLES_PER_S : NS_PER_S) / rate_hz;
    event.attr.sample_type |= PERF_SAMPLE_IP;
    event.attr.exclude_kernel = !kernel;
    event.attr.disabled = event.attr.comm = event.attr.exclude_idle = 1;
    /* A thread's own timer would be stopped and started at each of its context switches. */
    event.prefers_whole_cpus = effort == &light_effort;
    perf_ring_want_stack(&event.attr, effort->stack_bytes);
    gsize second_bytes = (gsize)rate_hz * effort->stack_bytes;
    gsize ring_bytes = perf_ring_share(effort->all_rings_bytes,
                                       CLAMP(second_bytes, MIN_RING_BYTES, MAX_RING_BYTES));
    sampler->events = event_set_open(target, &event, 1, ring_bytes, "a CPU sampler", error);
    sampler->sampling = (Sampling){cycles ? "cycles" : "cpu-clock", rate_hz, kernel};
    return sampler->events != NULL;
}

CpuSampler *cpu_sampler_open(Target *target, int rate_hz, gboolean light, GError **error)
{
    g_autoptr(CpuSampler) sampler = g_new0(CpuSampler, 1);
    const Effort *effort = light ? &light_effort : &full_effort;
    /* Odd, so that it does not keep step with a target's round periods. */
    int shared_hz = (TOTAL_RATE_HZ / (int)sysconf(_SC_NPROCESSORS_ONLN)) | 1;
    sampler->sampling.rate_hz =
        rate_hz ? rate_hz : CLAMP(shared_hz, MIN_RATE_HZ, effort->max_rate_hz);

    gboolean cycles = !light && !g_file_test(HYBRID_PMU, G_FILE_TEST_EXISTS);
    gboolean opened = (cycles && open_event(sampler, target, effort, TRUE, TRUE, NULL)) ||
                      open_event(sampler, target, effort, FALSE, TRUE, NULL) ||
                      (cycles && open_event(sampler, target, effort, TRUE, FALSE, NULL)) ||
                      open_event(sampler, target, effort, FALSE, FALSE, error);
    return opened ? g_steal_pointer(&sampler) : NULL;
}

void cpu_sampler_free(CpuSampler *sampler)
{
    if (!sampler)
        return;
    event_set_free(sampler->events);
    g_free(sampler);
}

Sampling cpu_sampler_enable(CpuSampler *sampler, gboolean enabled)
{
    event_set_enable(sampler->events, enabled);
    return sampler->sampling;
}

void cpu_sampler_drain(CpuSampler *sampler, const PerfHandlers *handlers, gpointer data)
{
    event_set_drain(sampler->events, handlers, data);
}

gint64 cpu_sampler_lost(const CpuSampler *sampler)
{
    return event_set_lost(sampler->events);
}
