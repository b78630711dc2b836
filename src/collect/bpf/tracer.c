/* The default tracer's half in whylock: unwinds the sampled stacks, steers the sampling budgets,
 * and reads the tallies that futex.bpf.c keeps. */
#include "collect/tracer.h"
#include "base/clock.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/intern.h"
#include "collect/bpf/annotations.h"
#include "collect/bpf/hold_time.h"
#include "collect/bpf/tallies.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <string.h>

#define BUDGET_PERIOD_NS (100 * NS_PER_MS)
#define MIN_THRESHOLD_NS 1024
#define SWEEP_FROM_TALLIES (FUTEX_MAX_TALLIES / 8 * 7)

EMBEDDED(futex_bpf_o);

/* Stacks per period. */
static const guint32 quotas[FUTEX_BUDGETS] = {
    [FUTEX_BUDGET_LOCK_WAITS] = 30,  [FUTEX_BUDGET_LOCK_HOLDS] = 40,
    [FUTEX_BUDGET_OTHER_WAITS] = 20, [FUTEX_BUDGET_OTHER_HOLDS] = 15,
    [FUTEX_BUDGET_FIRSTS] = 40,
};

typedef struct {
    TraceSetup setup;
    BpfObject *object;
    Annotations *annotations;
    struct ring_buffer *ring;
    struct futex_globals *globals;
    gint64 next_period_ns;
    gint64 swept_events;
    struct futex_mishaps reported; /* the part that the capture already has */
} BpfTracer;

static Snapshot snapshot_of(const struct futex_thread *thread)
{
    Snapshot snapshot = {.pid = thread->pid, .known = SNAPSHOT_ALL_KNOWN};
    memcpy(snapshot.registers, thread->registers, sizeof snapshot.registers);
    return snapshot;
}

static void name_thread(Capture *capture, const struct futex_thread *thread)
{
    char name[sizeof thread->comm + 1] = "";
    memcpy(name, thread->comm, sizeof thread->comm);
    capture_name_thread(capture, thread->tid, name);
}

static void take_sample(BpfTracer *tracer, const struct futex_sample *record)
{
    Snapshot snapshot = snapshot_of(&record->thread);
    gsize below_bytes = snapshot.registers[SNAPSHOT_RSP] % FUTEX_PAGE_BYTES;
    snapshot.stack = (const guint8 *)(record + 1) + below_bytes;
    snapshot.stack_bytes = record->stack_pages * FUTEX_PAGE_BYTES - below_bytes;
    Sample sample = {
        .side = (Side)record->kind,
        .span = {record->thread.tid, symbols_unwind(tracer->setup.symbols, &snapshot),
                 record->start_ns, record->end_ns},
        .weight_ns = record->weight_ns,
    };
    Tally *tally = tracer_add_sample(&tracer->setup, bpftallies_key(record->name), &sample);
    if (sample.side == SIDE_HOLDERS)
        holdtime_explain(tally, &sample, record->stretches);
    name_thread(tracer->setup.capture, &record->thread);
}

static void look_at_code(BpfTracer *tracer, int pid)
{
    symbols_refresh(tracer->setup.symbols, pid);
    annotations_search(tracer->annotations, pid);
}

static int take_record(void *context, void *data, G_GNUC_UNUSED size_t bytes)
{
    BpfTracer *tracer = context;
    const struct futex_notice *notice = data;
    if (notice->kind == FUTEX_RECORD_MAPPED)
        look_at_code(tracer, notice->pid);
    else if (notice->kind != FUTEX_RECORD_LABEL)
        take_sample(tracer, data);
    else if (notice->name.pid && notice->label[0])
        capture_tally(tracer->setup.capture, bpftallies_key(notice->name))->name =
            intern_text(notice->label);
    return 0;
}

static void free_tracer(gpointer state)
{
    BpfTracer *tracer = state;
    ring_buffer__free(tracer->ring);
    annotations_free(tracer->annotations);
    bpfobject_free(tracer->object);
    g_free(tracer);
}

static gboolean load(BpfTracer *tracer, GError **error)
{
    tracer->object = bpfobject_open(embedded_futex_bpf_o, embedded_futex_bpf_o_bytes, error);
    if (!tracer->object)
        return FALSE;
    struct bpf_map *records = bpfobject_map(tracer->object, "records");
    if (tracer->setup.buffer_bytes) /* libbpf rounds it up to a power of two */
        bpf_map__set_max_entries(records, tracer->setup.buffer_bytes);
    if (!bpfobject_load(tracer->object, error))
        return FALSE;
    tracer->ring = ring_buffer__new(bpf_map__fd(records), take_record, tracer, NULL);
    if (!tracer->ring)
        return error_set(error, ERROR_FAILED, "cannot map the BPF buffer: %s", g_strerror(errno));
    tracer->globals = bpfobject_globals(tracer->object, ".bss", error);
    return tracer->globals != NULL;
}

static gboolean begin(BpfTracer *tracer, GError **error)
{
    struct futex_globals *globals = tracer->globals;
    for (guint i = 0; i < FUTEX_BUDGETS; i++)
        globals->budgets[i] =
            (struct futex_budget){.threshold_ns = 16 * MIN_THRESHOLD_NS, .quota = quotas[i]};
    globals->stopped = TRUE;
    if (!bpfobject_aim(tracer->object, tracer->setup.target, error))
        return FALSE;
    tracer->annotations = annotations_new(tracer->object, tracer->setup.capture);
    if (!target_launched(tracer->setup.target)) {
        g_autoptr(GArray) pids = target_processes(tracer->setup.target);
        for (guint i = 0; i < pids->len; i++)
            look_at_code(tracer, g_array_index(pids, int, i));
    }
    globals->start_ns = clock_now_ns();
    __atomic_store_n(&globals->stopped, FALSE, __ATOMIC_RELEASE);
    g_autoptr(GBytes) nothing = bpfobject_iterate(tracer->object, "futex_seed", error);
    return nothing != NULL;
}

static gpointer start(const TraceSetup *setup, GError **error)
{
    BpfTracer *tracer = g_new0(BpfTracer, 1);
    tracer->setup = *setup;
    if (!load(tracer, error) || !begin(tracer, error)) {
        free_tracer(tracer);
        return NULL;
    }
    setup->capture->start_ns = tracer->globals->start_ns;
    setup->capture->has_wakes = TRUE;
    tracer->next_period_ns = setup->capture->start_ns + BUDGET_PERIOD_NS;
    return tracer;
}

/* The kernel doubles a threshold as soon as its quota is spent. Here it comes down again. */
static void renew_budgets(struct futex_globals *globals)
{
    for (guint i = 0; i < FUTEX_BUDGETS; i++) {
        struct futex_budget *budget = &globals->budgets[i];
        if (budget->taken < budget->quota / 2)
            budget->threshold_ns =
                MAX(budget->threshold_ns / (budget->taken ? 2 : 4), MIN_THRESHOLD_NS);
        budget->taken = 0;
    }
}

static int map_fd(const BpfTracer *tracer, const char *name)
{
    return bpf_map__fd(bpfobject_map(tracer->object, name));
}

static gboolean poll_tracer(gpointer state, int timeout_ms, G_GNUC_UNUSED GError **error)
{
    BpfTracer *tracer = state;
    struct pollfd ready[] = {{.fd = ring_buffer__epoll_fd(tracer->ring), .events = POLLIN},
                             {.fd = target_pidfd(tracer->setup.target), .events = POLLIN}};
    poll(ready, G_N_ELEMENTS(ready), timeout_ms);
    ring_buffer__consume(tracer->ring);
    gint64 now_ns = clock_now_ns();
    if (now_ns >= tracer->next_period_ns) {
        tracer->next_period_ns = now_ns + BUDGET_PERIOD_NS;
        renew_budgets(tracer->globals);
    }
    if (tracer->globals->tallies > SWEEP_FROM_TALLIES)
        __atomic_sub_fetch(&tracer->globals->tallies,
                           bpftallies_sweep(map_fd(tracer, "tallies"), tracer->setup.capture,
                                            &tracer->swept_events),
                           __ATOMIC_RELAXED);
    return TRUE;
}

static void read_mishaps(BpfTracer *tracer)
{
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    g_autofree struct futex_mishaps *each = g_new0(struct futex_mishaps, cpus);
    bpf_map_lookup_elem(map_fd(tracer, "mishaps"), &(__u32){0}, each);
    struct futex_mishaps sum = {0};
    for (int cpu = 0; cpu < cpus; cpu++) {
        sum.lost_events += each[cpu].lost_events;
        sum.lost_stacks += each[cpu].lost_stacks;
        sum.state_bugs += each[cpu].state_bugs;
        sum.unordered_timestamps += each[cpu].unordered_timestamps;
        sum.untallied_waits += each[cpu].untallied_waits;
        sum.untallied_wait_ns += each[cpu].untallied_wait_ns;
    }
    Capture *capture = tracer->setup.capture;
    capture->quality.events += 2 * sum.untallied_waits;
    capture->quality.lost_events = sum.lost_events + bpfobject_missed_runs(tracer->object);
    capture->quality.lost_stacks = sum.lost_stacks;
    capture->quality.state_bugs = sum.state_bugs;
    capture->quality.unordered_timestamps = sum.unordered_timestamps;
    capture->other.waits += sum.untallied_waits - tracer->reported.untallied_waits;
    capture->other.wait_ns += sum.untallied_wait_ns - tracer->reported.untallied_wait_ns;
    tracer->reported = sum;
}

/* A thread that was in futex_waitv before the trace goes by the first of its futexes. */
static Resource key_of_open_wait(Target *target, const struct futex_open_wait *record)
{
    if (record->name.pid)
        return bpftallies_key(record->name);
    struct futex_waitv first = {0};
    target_read(target, record->thread.pid, record->thread.registers[SNAPSHOT_RDI], &first,
                sizeof first);
    return target_futex_key(target, record->thread.pid, first.uaddr);
}

/* Replaces the capture's open waits, which keep their stacks while they last. With `unwind`, new
 * ones get theirs from the live stack; the next call drops any whose thread had moved on by then.
 */
static gboolean read_open_waits(BpfTracer *tracer, gboolean unwind, GError **error)
{
    Capture *capture = tracer->setup.capture;
    g_autoptr(GBytes) bytes = bpfobject_iterate(tracer->object, "futex_open", error);
    if (!bytes)
        return FALSE;
    g_autoptr(GArray) before = g_steal_pointer(&capture->open_waits);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < before->len; i++) {
        OpenWait *wait = &g_array_index(before, OpenWait, i);
        g_hash_table_insert(by_tid, GINT_TO_POINTER(wait->tid), wait);
    }
    capture->open_waits = g_array_new(FALSE, FALSE, sizeof(OpenWait));
    gsize size;
    const struct futex_open_wait *records = g_bytes_get_data(bytes, &size);
    for (gsize i = 0; i < size / sizeof *records; i++) {
        const struct futex_open_wait *record = &records[i];
        OpenWait wait = {.key = key_of_open_wait(tracer->setup.target, record),
                         .call = bpftallies_call(record->op, record->value),
                         .tid = record->thread.tid,
                         .start_ns = record->start_ns};
        const OpenWait *known = g_hash_table_lookup(by_tid, GINT_TO_POINTER(wait.tid));
        if (known && known->start_ns == wait.start_ns)
            wait.stack = known->stack;
        /* A thread that waits for an annotated lock is running, and has no stack to read. */
        if (unwind && wait.stack == STACK_NONE && wait.call.known) {
            Snapshot snapshot = snapshot_of(&record->thread);
            wait.stack = symbols_unwind(tracer->setup.symbols, &snapshot);
        }
        g_array_append_val(capture->open_waits, wait);
        name_thread(capture, &record->thread);
    }
    return TRUE;
}

static gboolean sync_tracer(gpointer state, gboolean last, GError **error)
{
    BpfTracer *tracer = state;
    Capture *capture = tracer->setup.capture;
    if (!read_open_waits(tracer, TRUE, error))
        return FALSE;
    tracer->globals->stopped = last;
    capture->end_ns = clock_now_ns();
    /* In this order, a wait that ends meanwhile is late for this sync rather than counted twice. */
    gint64 events = tracer->swept_events;
    if (!bpftallies_read(map_fd(tracer, "quick_tallies"), capture, &events, error) ||
        !bpftallies_read(map_fd(tracer, "tallies"), capture, &events, error) ||
        !read_open_waits(tracer, FALSE, error))
        return FALSE;
    if (!last)
        capture->end_ns = clock_now_ns();
    ring_buffer__consume(tracer->ring);
    capture->quality.events = events;
    read_mishaps(tracer);
    return TRUE;
}

const TracerBackend tracer_bpf = {
    .name = "bpf",
    .automatic = TRUE,
    .watches_holders = TRUE,
    .start = start,
    .poll = poll_tracer,
    .sync = sync_tracer,
    .free = free_tracer,
};
