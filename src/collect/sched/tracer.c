/* The sched tracer: hooks on the scheduler, which sees every sleep whatever the syscall was. */
#include "collect/bpf/reader.h"

#include <bpf/btf.h>
#include <pauses.skel.h>

static const guint32 quotas[BUDGET_KINDS] = {
    [BUDGET_LOCK_WAITS] = 25,  [BUDGET_LOCK_HOLDS] = 30, [BUDGET_OTHER_WAITS] = 15,
    [BUDGET_OTHER_HOLDS] = 12, [BUDGET_SLEEPS] = 8,      [BUDGET_HOLDER_SLEEPS] = 10,
    [BUDGET_QUEUED] = 4,       [BUDGET_LONGEST] = 24,    [BUDGET_BACKOFFS] = 20,
    [BUDGET_STALLS] = 16,      [BUDGET_FIRSTS] = 40,
};

typedef struct {
    struct pauses_bpf *skeleton;
    Reader *reader;
} SchedTracer;

static void free_tracer(gpointer state)
{
    SchedTracer *tracer = state;
    reader_free(tracer->reader);
    pauses_bpf__destroy(tracer->skeleton);
    g_free(tracer);
}

static gboolean has_contention_tracepoints(void)
{
    struct btf *kernel = btf__load_vmlinux_btf();
    gboolean found = kernel && btf__find_by_name(kernel, "btf_trace_contention_begin") > 0;
    btf__free(kernel);
    return found;
}

static gpointer start(const TraceSetup *setup, GError **error)
{
    struct pauses_bpf *skeleton = SKELETON_OPEN(pauses_bpf, error);
    if (!skeleton)
        return NULL;
    SchedTracer *tracer = g_new(SchedTracer, 1);
    *tracer = (SchedTracer){
        skeleton, reader_new(setup, READER_PARTS(skeleton, pauses, pauses_switch, pauses_waking))};
    gboolean told = has_contention_tracepoints();
    bpf_program__set_autoload(skeleton->progs.pauses_contend, told);
    bpf_program__set_autoload(skeleton->progs.pauses_contended, told);
    if (!SKELETON_START(skeleton, setup->target, error) ||
        !reader_begin(tracer->reader, quotas, error)) {
        free_tracer(tracer);
        return NULL;
    }
    setup->capture->sleeps_only = TRUE;
    setup->capture->seen_classes |= 1 << RESOURCE_FILE | 1 << RESOURCE_KERNEL | 1 << RESOURCE_SYSV;
    if (!told)
        capture_note(setup->capture,
                     "This kernel has no lock:contention_begin tracepoint (Linux 5.19): of its own "
                     "locks, only those of the address space and of open files were seen.");
    return tracer;
}

static gboolean poll_tracer(gpointer state, int timeout_ms, G_GNUC_UNUSED GError **error)
{
    reader_poll(((SchedTracer *)state)->reader, timeout_ms);
    return TRUE;
}

static gboolean sync_tracer(gpointer state, gboolean last, GError **error)
{
    return reader_sync(((SchedTracer *)state)->reader, last, error);
}

const TracerBackend tracer_sched = {
    .name = "sched",
    .automatic = TRUE,
    .watches_holders = TRUE,
    .start = start,
    .poll = poll_tracer,
    .sync = sync_tracer,
    .free = free_tracer,
};
