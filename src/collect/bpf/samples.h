/* Joins the samples of a BPF tracer to the stacks that follow them, and adds them to the capture.
 */
#pragma once

#include "collect/bpf/tracer_abi.h"
#include "collect/tracer.h"

typedef struct Samples Samples;

/* Borrows the setup. */
Samples *samples_new(const TraceSetup *setup);
void samples_free(Samples *samples);

void samples_add(Samples *samples, const struct record_sample *sample);
void samples_add_stack(Samples *samples, const struct record_stack *stack);

/* Also notes the thread's name. Without a copy, it reads the live stack. */
StackId samples_unwind(Samples *samples, const struct record_thread *thread,
                       const struct record_stack *copy);
