/* Samples the stacks of a target's threads while they run, with perf events. */
#pragma once

#include "model/quality.h"
#include "symbols/symbols.h"

#define CPUSAMPLER_KERNEL "[kernel]" /* the module of a kernel frame */

/* The samples of one thread and stack. In the kernel, the innermost frame alone is added. */
typedef struct {
    ThreadId thread;
    const char *thread_name; /* interned, or NULL */
    Stack *stack;
    gboolean paused; /* at a PAUSE instruction, which only spin loops have */
    gint64 count;
} CpuSample;

typedef struct {
    const char *event; /* "cycles" or "cpu-clock" */
    int rate_hz;       /* for each running thread; rough with cycles */
    gboolean kernel;   /* time in the kernel is sampled too */
} Sampling;

typedef struct CpuSampler CpuSampler;

/* Borrows the target and symbols. A rate of 0 picks one for the number of CPUs. */
CpuSampler *cpusampler_open(Target *target, Symbols *symbols, int rate_hz, GError **error);
void cpusampler_free(CpuSampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CpuSampler, cpusampler_free)

Sampling cpusampler_start(CpuSampler *sampler);
void cpusampler_poll(CpuSampler *sampler);
void cpusampler_stop(CpuSampler *sampler, Quality *quality);

/* Names the stacks, which is slow, and adds them to an array from cpusampler_new_samples. */
void cpusampler_name(CpuSampler *sampler, GArray *samples);

/* An empty array of CpuSample that owns their stacks. */
GArray *cpusampler_new_samples(void);
