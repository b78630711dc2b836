#include "collect/bpf/samples.h"

#include "collect/bpf/hold_time.h"
#include "collect/bpf/tallies.h"

#include <string.h>

#define MAX_PENDING 1024 /* a few for each CPU, and those whose stack was lost */

struct Samples {
    const TraceSetup *setup;
    GArray *pending; /* struct record_sample */
};

Samples *samples_new(const TraceSetup *setup)
{
    Samples *samples = g_new(Samples, 1);
    *samples = (Samples){setup, g_array_new(FALSE, FALSE, sizeof(struct record_sample))};
    return samples;
}

void samples_free(Samples *samples)
{
    g_array_unref(samples->pending);
    g_free(samples);
}

StackId samples_unwind(Samples *samples, const struct record_thread *thread,
                       const struct record_stack *copy)
{
    char name[sizeof thread->comm + 1] = "";
    memcpy(name, thread->comm, sizeof thread->comm);
    capture_name_thread(samples->setup->capture, thread->tid, name);
    Snapshot snapshot = {.pid = thread->pid, .known = SNAPSHOT_ALL_KNOWN};
    memcpy(snapshot.registers, thread->registers, sizeof snapshot.registers);
    if (copy) {
        gsize below_bytes = snapshot.registers[SNAPSHOT_SP] % TRACER_PAGE_BYTES;
        snapshot.stack = (const guint8 *)(copy + 1) + below_bytes;
        snapshot.stack_bytes = copy->pages * TRACER_PAGE_BYTES - below_bytes;
    }
    return symbols_unwind(samples->setup->symbols, &snapshot);
}

void samples_add(Samples *samples, const struct record_sample *sample)
{
    /* An earlier one of that thread never got its stack. */
    for (guint i = samples->pending->len; i-- > 0;) {
        const struct record_sample *old = &g_array_index(samples->pending, struct record_sample, i);
        if ((old->tid == sample->tid && old->end_ns != sample->end_ns) ||
            (i == 0 && samples->pending->len >= MAX_PENDING))
            g_array_remove_index(samples->pending, i);
    }
    g_array_append_vals(samples->pending, sample, 1);
}

static void finish(Samples *samples, const struct record_sample *record, StackId stack)
{
    Sample sample = {(Side)record->kind,
                     {record->tid, stack, record->start_ns, record->end_ns},
                     record->weight_ns};
    Tally *tally = tracer_add_sample(samples->setup, bpftallies_key(record->name), &sample);
    if (sample.side == SIDE_HOLDERS)
        holdtime_explain(tally, &sample, record->stretches);
}

void samples_add_stack(Samples *samples, const struct record_stack *copy)
{
    StackId stack = samples_unwind(samples, &copy->thread, copy);
    for (guint i = samples->pending->len; i-- > 0;) {
        const struct record_sample *sample =
            &g_array_index(samples->pending, struct record_sample, i);
        if (sample->tid == copy->thread.tid) {
            finish(samples, sample, stack);
            g_array_remove_index(samples->pending, i);
        }
    }
}
