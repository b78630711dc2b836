/* Chooses and unwinds the perf tracer's stacks.
 *
 * perf must copy a stack as a call begins, before anyone knows how much the call will weigh. So
 * whole stacks are taken as they come, up to a budget, and every call carries a stub: the top of
 * its stack, which reaches the call site. Calls without a whole stack are then sampled by weight. A
 * stub stands for a whole stack that began with the same frames, or else is shown as cut. */
#pragma once

#include "collect/tracer.h"

#define PERFSTACKS_WHOLE_BYTES 16384
#define PERFSTACKS_STUB_BYTES 384

typedef struct PerfStacks PerfStacks;

PerfStacks *perfstacks_new(const TraceSetup *setup);
void perfstacks_free(PerfStacks *stacks);

/* Whether the budget has room for whole stacks now. */
gboolean perfstacks_affordable(PerfStacks *stacks);

/* STACK_NONE beyond the budget. */
StackId perfstacks_unwind_whole(PerfStacks *stacks, const Snapshot *snapshot);

/* A copy that holds its own stack. Free it with g_free. */
Snapshot *perfstacks_copy_stub(const Snapshot *snapshot);

/* Takes the stub of a thread's current call. NULL forgets the thread. */
void perfstacks_set_stub(PerfStacks *stacks, int tid, Snapshot *stub);

/* The stack of that call, as far as its stub tells. */
StackId perfstacks_unwind_stub(PerfStacks *stacks, int tid);

/* A EventSampleFunc, whose data is the PerfStacks. */
void perfstacks_add_sample(Resource key, const Sample *sample, gpointer data);
