#include "tools/syscalls/call_trace.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/intern.h"
#include "collect/bpf/skeleton.h"
#include "tools/syscalls/call_trace_abi.h"

#include <bpf/bpf.h>
#include <call_trace.skel.h>
#include <errno.h>

#define RING_BYTES (16 << 20)
#define RECORDS_PER_POLL                                                                           \
    20000 /* or a target that outruns us would keep the poll from returning                        \
           */

struct CallTrace {
    struct call_trace_bpf *skeleton;
    volatile struct call_control *control;
    gint64 start_ns;
    struct ring_buffer *ring;
    CallFunc each;
    gpointer data;
    gboolean unwanted; /* `each` has had enough */
    gint64 records_left;
};

static Call call_of(const CallTrace *trace, const struct call_record *record)
{
    return (Call){.number = record->number,
                  .tid = record->tid,
                  .thread = intern_text(record->thread),
                  .start_ns = MAX((gint64)record->start_ns - trace->start_ns, 0),
                  .duration_ns = record->duration_ns,
                  .result = record->result,
                  .began_earlier = record->began_earlier != 0};
}

static int take_record(void *context, void *record, size_t bytes G_GNUC_UNUSED)
{
    CallTrace *trace = context;
    Call call = call_of(trace, record);
    trace->unwanted = !trace->each(&call, trace->data);
    return trace->unwanted || --trace->records_left == 0 ? -EAGAIN : 0;
}

CallTrace *calltrace_start(const Window *window, CallFunc each, gpointer data, GError **error)
{
    g_autoptr(CallTrace) trace = g_new0(CallTrace, 1);
    trace->each = each;
    trace->data = data;
    if (!(trace->skeleton = SKELETON_OPEN(call_trace_bpf, error)))
        return NULL;
    struct bpf_map *records = trace->skeleton->maps.records;
    if (each)
        bpf_map__set_max_entries(records, RING_BYTES);
    if (!SKELETON_START(trace->skeleton, window->target, error))
        return NULL;
    trace->control = &trace->skeleton->bss->control;
    if (each && !(trace->ring = ring_buffer__new(bpf_map__fd(records), take_record, trace, NULL))) {
        error_set(error, ERROR_FAILED, "cannot map the buffer of calls: %s", g_strerror(errno));
        return NULL;
    }
    trace->control->awaits_exec = target_launched(window->target) && !window->start_ns;
    trace->control->lists_calls = each != NULL;
    trace->control->start_ns = trace->start_ns = clock_now_ns();
    return g_steal_pointer(&trace);
}

void calltrace_free(CallTrace *trace)
{
    if (!trace)
        return;
    ring_buffer__free(trace->ring);
    call_trace_bpf__destroy(trace->skeleton);
    g_free(trace);
}

static gboolean drain(CallTrace *trace, gint64 most_records)
{
    trace->records_left = most_records;
    if (trace->ring && !trace->unwanted)
        ring_buffer__consume(trace->ring);
    return !trace->unwanted;
}

gboolean calltrace_poll(CallTrace *trace)
{
    return drain(trace, RECORDS_PER_POLL);
}

static gboolean read_tallies(const CallTrace *trace, CallTable *table, GError **error)
{
    int fd = bpf_map__fd(trace->skeleton->maps.tallies);
    int cpus = libbpf_num_possible_cpus();
    g_autofree struct call_tally *tallies = g_new(struct call_tally, MAX(cpus, 1));
    for (__u32 slot = 0; slot < CALLTRACE_SLOTS; slot++) {
        if (cpus < 0 || bpf_map_lookup_elem(fd, &slot, tallies) != 0)
            return error_set(error, ERROR_FAILED, "cannot read the syscall counts: %s",
                             g_strerror(errno));
        CallRow row = {.number = slot == CALLTRACE_SLOTS - 1 ? CALL_INVALID : (int)slot};
        for (const struct call_tally *tally = tallies; tally < tallies + cpus; tally++) {
            row.calls += tally->calls;
            row.errors += tally->errors;
            row.total_ns += tally->total_ns;
            if (tally->calls && (gint64)tally->slowest.duration_ns >= row.slowest.duration_ns)
                row.slowest = call_of(trace, &tally->slowest);
        }
        table->quality.events += 2 * row.calls;
        if (row.calls)
            g_array_append_val(table->rows, row);
    }
    return TRUE;
}

static void add_open_call(GArray *open, int number, gint64 age_ns)
{
    for (guint i = 0; i < open->len; i++) {
        OpenCalls *calls = &g_array_index(open, OpenCalls, i);
        if (calls->number == number) {
            calls->threads++;
            calls->longest_ns = MAX(calls->longest_ns, age_ns);
            return;
        }
    }
    OpenCalls first = {number, 1, age_ns};
    g_array_append_val(open, first);
}

gboolean calltrace_stop(CallTrace *trace, CallTable *table, GError **error)
{
    trace->control->start_ns = 0;
    gint64 duration_ns = clock_now_ns() - trace->start_ns;
    g_autoptr(GBytes) open = skeleton_iterate(trace->skeleton->links.call_list_open, error);
    if (!open)
        return FALSE;
    gsize bytes;
    const struct call_record *records = g_bytes_get_data(open, &bytes);
    for (gsize i = 0; i < bytes / sizeof *records; i++)
        add_open_call(table->open, records[i].number,
                      MAX(duration_ns - call_of(trace, &records[i]).start_ns, 0));
    drain(trace, G_MAXINT64);
    table->unlisted = trace->control->lost_records;
    table->quality.state_bugs = trace->control->state_bugs;
    table->quality.lost_events = trace->control->lost_calls +
                                 skeleton_missed_runs(trace->skeleton->progs.call_enter) +
                                 skeleton_missed_runs(trace->skeleton->progs.call_exit);
    return read_tallies(trace, table, error);
}
