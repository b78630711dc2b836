/* The perf tracer: each futex call and return comes up through perf's rings, is put in time order,
 * and goes to the counter. It uses the raw syscall tracepoints with a filter, which cover every
 * futex syscall with three descriptors for each thread and CPU. */
#include "base/clock.h"
#include "collect/event_counter.h"
#include "collect/perf/event_set.h"
#include "collect/perf/stacks.h"
#include "collect/sleepers.h"
#include "os/task.h"
#include "os/tracepoint.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#define MIB ((gsize)1 << 20)
#define ALL_CALL_RINGS_BYTES (64 * MIB)
#define ALL_STACK_RINGS_BYTES (64 * MIB)

/* A record is stamped before it is written, so an older one may yet come from another CPU. */
#define STRAGGLER_NS (30 * NS_PER_MS)
#define FLUSH_EVERY_NS (30 * NS_PER_MS)

/* Returns are switched on first, so that no call is seen without its return. */
enum {
    EVENT_RETURN,
    EVENT_CALL,
};

typedef struct {
    FutexEvent event;
    Snapshot *stub;
    gboolean stack_only; /* the whole stack of a call, which comes through another ring */
} Entry;

typedef struct {
    TraceSetup setup;
    Tracepoint call_point, return_point;
    EventSet *calls, *wholes;
    PerfStacks *stacks;
    EventCounter *counter;
    GArray *queue; /* Entry, not yet in order */
    gint64 flushed_ns;
    gboolean has_gaps;
} PerfTracer;

static void enqueue(PerfTracer *tracer, Entry entry)
{
    g_array_append_val(tracer->queue, entry);
}

/* futex_waitv goes by its first word. The list is read a moment after the call, so it is checked.
 */
static void describe_list(PerfTracer *tracer, const PerfSample *sample, long number,
                          const guint64 args[6], FutexEvent *event)
{
    struct futex_entry first;
    const guint32 size_u32 = 2, size_mask = 3;
    const Snapshot *top = &sample->snapshot;
    guint64 offset = args[0] - top->registers[SNAPSHOT_SP];
    gboolean copied = offset < top->stack_bytes && offset + sizeof first <= top->stack_bytes;
    if (copied)
        memcpy(&first, top->stack + offset, sizeof first);
    if ((copied || target_read(tracer->setup.target, sample->pid, args[0], &first, sizeof first)) &&
        (first.flags & size_mask) == size_u32 && first.flags < 256 && first.reserved == 0) {
        event_of_syscall(event, number, args, &first);
    } else {
        capture_note(tracer->setup.capture,
                     "Some futex_waitv calls are left out: their list had changed before it could "
                     "be read. --tracer bpf counts them.");
    }
}

static void read_raw(const PerfSample *sample, guint offset, void *into, gsize bytes)
{
    if (offset + bytes <= sample->raw_bytes)
        memcpy(into, sample->raw + offset, bytes);
}

static void take_call(const PerfSample *sample, gpointer data)
{
    PerfTracer *tracer = data;
    Entry entry = {
        .event = {.type = FUTEX_EVENT_RETURN, .tid = sample->tid, .time_ns = sample->time_ns}};
    FutexEvent *event = &entry.event;
    if (sample->event == EVENT_RETURN) {
        gint64 result = 0;
        read_raw(sample, tracer->return_point.offsets[1], &result, sizeof result);
        event->error = result < 0 ? -result : 0;
        enqueue(tracer, entry);
        return;
    }
    gint64 number = -1;
    guint64 args[6] = {0};
    read_raw(sample, tracer->call_point.offsets[0], &number, sizeof number);
    read_raw(sample, tracer->call_point.offsets[1], args, sizeof args);
    event_of_syscall(event, number, args, NULL);
    if (number == FUTEX_NR_WAITV || number == FUTEX_NR_REQUEUE)
        describe_list(tracer, sample, number, args, event);
    if (event->type == FUTEX_EVENT_WAIT || event->type == FUTEX_EVENT_WAKE) {
        event->key.pid = sample->pid;
        if (event->call.shared)
            event->key = target_futex_key(tracer->setup.target, sample->pid, event->key.id);
        if (sample->has_snapshot)
            entry.stub = perfstacks_copy_stub(&sample->snapshot);
    }
    enqueue(tracer, entry);

    Capture *capture = tracer->setup.capture;
    TaskStat stat;
    if (!g_hash_table_contains(capture->threads, GINT_TO_POINTER(sample->tid)) &&
        task_read_stat(sample->pid, sample->tid, &stat))
        capture_name_thread(capture, sample->tid, stat.name);
}

static void take_task(const PerfTask *task, gpointer data)
{
    PerfTracer *tracer = data;
    if (task->change == PERF_TASK_NAMED)
        capture_name_thread(tracer->setup.capture, task->tid, task->name);
    else if (task->change == PERF_TASK_EXITED)
        enqueue(tracer,
                (Entry){.event = {
                            .type = FUTEX_EVENT_EXIT, .tid = task->tid, .time_ns = task->time_ns}});
}

static void take_gap(gint64 from_ns, gint64 to_ns, gpointer data)
{
    PerfTracer *tracer = data;
    tracer->has_gaps = TRUE;
    enqueue(tracer, (Entry){.event = {.type = FUTEX_EVENT_LOSS,
                                      .time_ns = from_ns,
                                      .duration_ns = to_ns - from_ns}});
}

static void take_whole_stack(const PerfSample *sample, gpointer data)
{
    PerfTracer *tracer = data;
    if (!sample->has_snapshot) {
        tracer->setup.capture->quality.lost_stacks++;
        return;
    }
    StackId stack = perfstacks_unwind_whole(tracer->stacks, &sample->snapshot);
    if (stack != STACK_NONE && sample->time_ns > tracer->flushed_ns)
        enqueue(tracer,
                (Entry){.event = {.tid = sample->tid, .time_ns = sample->time_ns, .stack = stack},
                        .stack_only = TRUE});
}

/* Once the budget is spent, the rings of whole stacks are left full, so the kernel copies none. */
static void drain(PerfTracer *tracer)
{
    if (perfstacks_affordable(tracer->stacks))
        event_set_drain(tracer->wholes, &(PerfHandlers){.sample = take_whole_stack}, tracer);
    event_set_drain(tracer->calls, &(PerfHandlers){take_call, take_task, take_gap}, tracer);
}

static int compare_by_time(gconstpointer left, gconstpointer right)
{
    const Entry *a = left, *b = right;
    return (a->event.time_ns > b->event.time_ns) - (a->event.time_ns < b->event.time_ns);
}

/* A call and its whole stack come in either order, with no other event of that thread between. */
static void pair_stacks(GArray *queue)
{
    g_autoptr(GHashTable) previous = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < queue->len; i++) {
        Entry *entry = &g_array_index(queue, Entry, i);
        if (entry->event.type == FUTEX_EVENT_LOSS)
            g_hash_table_remove_all(previous);
        Entry *before = g_hash_table_lookup(previous, GINT_TO_POINTER(entry->event.tid));
        if (before && before->stack_only && entry->stub)
            entry->event.stack = before->event.stack;
        else if (before && before->stub && entry->stack_only)
            before->event.stack = entry->event.stack;
        g_hash_table_insert(previous, GINT_TO_POINTER(entry->event.tid), entry);
    }
}

static void flush(PerfTracer *tracer, gint64 until_ns)
{
    g_array_sort(tracer->queue, compare_by_time); /* stable, so a gap follows its last record */
    pair_stacks(tracer->queue);
    guint done = 0;
    for (; done < tracer->queue->len; done++) {
        Entry *entry = &g_array_index(tracer->queue, Entry, done);
        if (entry->event.time_ns > until_ns)
            break;
        if (entry->stack_only)
            continue;
        if (entry->stub || entry->event.type == FUTEX_EVENT_EXIT)
            perfstacks_set_stub(tracer->stacks, entry->event.tid, g_steal_pointer(&entry->stub));
        event_counter_add(tracer->counter, &entry->event);
    }
    g_array_remove_range(tracer->queue, 0, done);
    tracer->flushed_ns = until_ns;
}

static void clear_entry(gpointer entry)
{
    g_free(((Entry *)entry)->stub);
}

static void perf_free(gpointer state)
{
    PerfTracer *tracer = state;
    event_set_free(tracer->calls);
    event_set_free(tracer->wholes);
    event_counter_free(tracer->counter);
    perfstacks_free(tracer->stacks);
    g_array_unref(tracer->queue);
    g_free(tracer);
}

static PerfEvent event_at(const Tracepoint *point, const char *filter)
{
    PerfEvent event = {.attr = perf_ring_attr(PERF_TYPE_TRACEPOINT, point->id), .filter = filter};
    event.attr.exclude_kernel = 0; /* where the tracepoint fires */
    event.attr.disabled = 1;
    return event;
}

static gboolean open_events(PerfTracer *tracer, GError **error)
{
    if (!tracepoint_find("raw_syscalls", "sys_enter", (const char *[]){"id", "args"},
                         &tracer->call_point, error) ||
        !tracepoint_find("raw_syscalls", "sys_exit", (const char *[]){"id", "ret"},
                         &tracer->return_point, error))
        return FALSE;
    g_autofree char *futexes =
        g_strdup_printf("id == %d || id == %d || (id >= %d && id <= %d)", SYS_futex, FUTEX_NR_WAITV,
                        FUTEX_NR_WAKE, FUTEX_NR_REQUEUE);
    g_autofree char *with_restarts =
        g_strdup_printf("%s || id == %d", futexes, SYS_restart_syscall);

    PerfEvent calls[] = {[EVENT_RETURN] = event_at(&tracer->return_point, with_restarts),
                         [EVENT_CALL] = event_at(&tracer->call_point, with_restarts)};
    for (guint i = 0; i < G_N_ELEMENTS(calls); i++) {
        calls[i].attr.sample_type |= PERF_SAMPLE_RAW;
        perf_ring_want_stack(&calls[i].attr, i == EVENT_CALL ? PERFSTACKS_STUB_BYTES : 0);
    }
    calls[EVENT_CALL].attr.task = calls[EVENT_CALL].attr.comm = 1;
    PerfEvent whole = event_at(&tracer->call_point, futexes);
    perf_ring_want_stack(&whole.attr, PERFSTACKS_WHOLE_BYTES);

    gsize ring_bytes = tracer->setup.buffer_bytes;
    if (ring_bytes == 0)
        ring_bytes = perf_ring_share(ALL_CALL_RINGS_BYTES, 32 * MIB);
    const char *what = "the syscall tracepoints";
    Target *target = tracer->setup.target;
    tracer->calls = event_set_open(target, calls, G_N_ELEMENTS(calls), ring_bytes, what, error);
    if (tracer->calls)
        tracer->wholes = event_set_open(target, &whole, 1,
                                        perf_ring_share(ALL_STACK_RINGS_BYTES, MIB), what, error);
    return tracer->wholes != NULL;
}

/* The counter hears of the sleepers first, then of what has happened since the events came on, so
 * it knows each thread's state at the start. Their stacks are read earlier, as that takes long. */
static void begin(PerfTracer *tracer)
{
    const TraceSetup *setup = &tracer->setup;
    g_autoptr(GArray) early = sleepers_read(setup->target, setup->symbols);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < early->len; i++) {
        OpenWait *wait = &g_array_index(early, OpenWait, i);
        g_hash_table_insert(by_tid, GINT_TO_POINTER(wait->tid), wait);
    }
    event_set_enable(tracer->wholes, TRUE);
    event_set_enable(tracer->calls, TRUE);
    g_autoptr(GArray) sleepers = sleepers_read(setup->target, NULL);
    setup->capture->start_ns = clock_now_ns();
    for (guint i = 0; i < sleepers->len; i++) {
        const OpenWait *wait = &g_array_index(sleepers, OpenWait, i);
        const OpenWait *before = g_hash_table_lookup(by_tid, GINT_TO_POINTER(wait->tid));
        gboolean same = before && resource_equal(&before->key, &wait->key);
        event_counter_add(tracer->counter,
                          &(FutexEvent){.type = FUTEX_EVENT_WAIT,
                                        .tid = wait->tid,
                                        .key = wait->key,
                                        .call = wait->call,
                                        .stack = same ? before->stack : STACK_NONE});
    }
}

static gpointer perf_start(const TraceSetup *setup, GError **error)
{
    PerfTracer *tracer = g_new0(PerfTracer, 1);
    tracer->setup = *setup;
    tracer->queue = g_array_new(FALSE, FALSE, sizeof(Entry));
    g_array_set_clear_func(tracer->queue, clear_entry);
    if (!open_events(tracer, error)) {
        perf_free(tracer);
        return NULL;
    }
    if (event_set_on_whole_cpus(tracer->calls) || event_set_on_whole_cpus(tracer->wholes))
        capture_note(setup->capture,
                     "There were too many threads to trace one by one, so whole CPUs were traced: "
                     "other processes' futex calls were slowed too.");
    tracer->stacks = perfstacks_new(setup);
    tracer->counter =
        event_counter_new(setup->capture, TRUE, perfstacks_add_sample, tracer->stacks);
    begin(tracer);
    return tracer;
}

static gboolean perf_poll(gpointer state, int timeout_ms, G_GNUC_UNUSED GError **error)
{
    PerfTracer *tracer = state;
    event_set_wait(tracer->calls, timeout_ms);
    gint64 until_ns = clock_now_ns() - STRAGGLER_NS;
    drain(tracer);
    if (until_ns - tracer->flushed_ns >= FLUSH_EVERY_NS)
        flush(tracer, until_ns);
    return TRUE;
}

static gboolean perf_sync(gpointer state, gboolean last, G_GNUC_UNUSED GError **error)
{
    PerfTracer *tracer = state;
    const TraceSetup *setup = &tracer->setup;
    Capture *capture = setup->capture;
    g_autoptr(GArray) sleepers =
        last && tracer->has_gaps ? sleepers_read(setup->target, setup->symbols) : NULL;
    gint64 now_ns = clock_now_ns(), end_ns = last ? now_ns : now_ns - STRAGGLER_NS;
    drain(tracer);
    if (last) {
        event_set_enable(tracer->calls, FALSE);
        event_set_enable(tracer->wholes, FALSE);
    }
    flush(tracer, MAX(end_ns, capture->start_ns));
    event_counter_sync(tracer->counter, tracer->flushed_ns, sleepers);
    for (guint i = 0; i < capture->open_waits->len; i++) {
        OpenWait *wait = &g_array_index(capture->open_waits, OpenWait, i);
        if (wait->stack == STACK_NONE)
            wait->stack = perfstacks_unwind_stub(tracer->stacks, wait->tid);
    }
    capture->quality.lost_events = event_set_lost(tracer->calls);
    return TRUE;
}

const TracerBackend tracer_perf = {
    .name = "perf",
    .automatic = TRUE,
    .start = perf_start,
    .poll = perf_poll,
    .sync = perf_sync,
    .free = perf_free,
};
