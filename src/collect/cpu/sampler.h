/* Samples the stacks of a target's threads while they run, with perf events. */
#pragma once

#include "os/perf_ring.h"
#include "target/target.h"

typedef struct {
    const char *event; /* "cycles" or "cpu-clock" */
    int rate_hz;       /* for each running thread; rough with cycles */
    gboolean kernel;   /* time in the kernel is sampled too */
} Sampling;

typedef struct CpuSampler CpuSampler;

/* Borrows the target. A rate of 0 picks one for the number of CPUs. A `light` one, to run beside a
 * tracer, goes by the clock at a lower rate and copies less of each stack. */
CpuSampler *cpu_sampler_open(Target *target, int rate_hz, gboolean light, GError **error);
void cpu_sampler_free(CpuSampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuSampler, cpu_sampler_free)

Sampling cpu_sampler_enable(CpuSampler *sampler, gboolean enabled);
void cpu_sampler_drain(CpuSampler *sampler, const PerfHandlers *handlers, gpointer data);
gint64 cpu_sampler_lost(const CpuSampler *sampler);

static inline gboolean cpu_sampler_in_kernel(const PerfSample *sample)
{
    return (gint64)sample->ip < 0;
}
