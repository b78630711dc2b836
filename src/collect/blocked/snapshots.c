/* All of a thread's registers without a stop: from BPF if it sleeps, and from one perf sample if it
 * runs. */
#include "base/clock.h"
#include "collect/blocked/scene.h"
#include "collect/bpf/skeleton.h"
#include "collect/bpf/tracer_abi.h"
#include "os/perf_shot.h"

#include <bpf/bpf.h>
#include <registers.skel.h>

#define SAMPLE_AFTER_NS 20000 /* of the thread's own time on a CPU */
#define SAMPLE_PATIENCE_NS (200 * NS_PER_MS)
#define SAMPLE_POLL_US 500
#define ALL_SAMPLES_NS (2 * NS_PER_S) /* in one look */

struct Snapshots {
    struct registers_bpf *bpf;
    gboolean refused;
    GBytes *listing;    /* struct record_thread; NULL until this look needs it */
    GHashTable *by_tid; /* into that */
    PerfShot *shot;
    gint64 sampling_ns;
};

Snapshots *snapshots_new(void)
{
    Snapshots *snapshots = g_new0(Snapshots, 1);
    snapshots->by_tid = g_hash_table_new(NULL, NULL);
    return snapshots;
}

void snapshots_forget(Snapshots *snapshots)
{
    g_hash_table_remove_all(snapshots->by_tid);
    g_clear_pointer(&snapshots->listing, g_bytes_unref);
    g_clear_pointer(&snapshots->shot, perf_shot_close);
    snapshots->sampling_ns = 0;
}

void snapshots_free(Snapshots *snapshots)
{
    snapshots_forget(snapshots);
    g_hash_table_unref(snapshots->by_tid);
    registers_bpf__destroy(snapshots->bpf);
    g_free(snapshots);
}

static void list_registers(BlockedScene *scene)
{
    Snapshots *snapshots = scene->snapshots;
    if (!snapshots->bpf) {
        snapshots->bpf = SKELETON_OPEN(registers_bpf, NULL);
        snapshots->refused =
            !snapshots->bpf || !SKELETON_START(snapshots->bpf, scene->target, NULL);
        if (snapshots->refused)
            return;
    }
    g_autoptr(GList) pids = g_hash_table_get_keys(scene->by_pid);
    for (const GList *pid = pids; pid; pid = pid->next)
        bpf_map_update_elem(bpf_map__fd(snapshots->bpf->maps.scope_wanted),
                            &(int){GPOINTER_TO_INT(pid->data)}, &(__u8){1}, BPF_ANY);
    snapshots->listing = skeleton_iterate(snapshots->bpf->links.registers_list, NULL);
    gsize bytes = 0;
    const struct record_thread *saved =
        snapshots->listing ? g_bytes_get_data(snapshots->listing, &bytes) : NULL;
    for (gsize i = 0; i < bytes / sizeof *saved; i++)
        g_hash_table_insert(snapshots->by_tid, GINT_TO_POINTER(saved[i].tid), (gpointer)&saved[i]);
}

gboolean snapshots_of_sleeper(BlockedScene *scene, const Sighting *sighting, Snapshot *snapshot)
{
    Snapshots *snapshots = scene->snapshots;
    ThreadId thread = sighting->thread;
    const Core *core = target_core(scene->target);
    if (core) {
        *snapshot = core_thread(core, thread.tid)->registers;
        return TRUE;
    }
    TaskSyscall call;
    if (!task_read_syscall(thread.pid, thread.tid, &call) || call.running)
        return FALSE;
    if (!snapshots->listing && !snapshots->refused)
        list_registers(scene);
    const struct record_thread *saved =
        g_hash_table_lookup(snapshots->by_tid, GINT_TO_POINTER(thread.tid));
    if (!saved || saved->registers[SNAPSHOT_SP] != call.sp ||
        saved->registers[SNAPSHOT_PC] != call.pc)
        return FALSE;
    *snapshot = (Snapshot){.pid = thread.pid, .known = SNAPSHOT_ALL_KNOWN, .still = TRUE};
    memcpy(snapshot->registers, saved->registers, sizeof snapshot->registers);
    return TRUE;
}

gboolean snapshots_of_runner(BlockedScene *scene, const Sighting *sighting, Snapshot *snapshot)
{
    Snapshots *snapshots = scene->snapshots;
    if (sighting->steady || snapshots->sampling_ns > ALL_SAMPLES_NS)
        return FALSE;
    struct perf_event_attr attr = perf_ring_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    attr.sample_period = SAMPLE_AFTER_NS;
    attr.exclude_kernel = FALSE;
    g_clear_pointer(&snapshots->shot, perf_shot_close);
    snapshots->shot =
        perf_shot_open(attr, sighting->thread.tid, -1, PERF_SHOT_MAX_BYTES, "a sample", NULL);
    PerfSample sample = {0};
    guint64 flags;
    gint64 start_ns = clock_now_ns();
    while (snapshots->shot && !perf_shot_read(snapshots->shot, &sample, &flags) &&
           clock_now_ns() - start_ns < SAMPLE_PATIENCE_NS)
        g_usleep(SAMPLE_POLL_US);
    snapshots->sampling_ns += clock_now_ns() - start_ns;
    *snapshot = sample.snapshot;
    return sample.has_snapshot;
}
