#include "tools/sched/switches.h"

#include "collect/bpf/skeleton.h"

#include <bpf/bpf.h>
#include <switches.skel.h>

struct Switches {
    struct switches_bpf *skeleton;
    GArray *threads, *preemptions;
};

Switches *switches_load(Target *target, GError **error)
{
    g_autoptr(Switches) switches = g_new0(Switches, 1);
    switches->threads = g_array_new(FALSE, FALSE, sizeof(struct switches_thread));
    switches->preemptions = g_array_new(FALSE, FALSE, sizeof(Preemption));
    switches->skeleton = SKELETON_OPEN(switches_bpf, error);
    if (!switches->skeleton || !SKELETON_START(switches->skeleton, target, error))
        return NULL;
    return g_steal_pointer(&switches);
}

void switches_record(Switches *switches)
{
    switches->skeleton->bss->recording = TRUE;
}

void switches_free(Switches *switches)
{
    if (!switches)
        return;
    switches_bpf__destroy(switches->skeleton);
    g_array_unref(switches->threads);
    g_array_unref(switches->preemptions);
    g_free(switches);
}

static void take_threads(Switches *switches, gboolean live_too)
{
    int fd = bpf_map__fd(switches->skeleton->maps.threads);
    struct switches_task key, next;
    /* The walk would start again from a key that has been deleted, so it runs one step ahead. */
    for (int status = bpf_map_get_next_key(fd, NULL, &next); status == 0;) {
        key = next;
        status = bpf_map_get_next_key(fd, &key, &next);
        struct switches_thread thread;
        if (bpf_map_lookup_elem(fd, &key, &thread) != 0 || !(thread.exited || live_too))
            continue;
        g_array_append_val(switches->threads, thread);
        if (!live_too)
            bpf_map_delete_elem(fd, &key);
    }
}

void switches_poll(Switches *switches)
{
    take_threads(switches, FALSE);
}

static void take_preemptions(Switches *switches)
{
    int fd = bpf_map__fd(switches->skeleton->maps.preemptions);
    Preemption preemption;
    for (void *key = NULL; bpf_map_get_next_key(fd, key, &preemption.who) == 0;) {
        key = &preemption.who;
        if (bpf_map_lookup_elem(fd, key, &preemption.cost) == 0)
            g_array_append_val(switches->preemptions, preemption);
    }
}

void switches_add_quality(const struct switches_cpu *cpu, Quality *quality)
{
    quality->events += cpu->events;
    quality->lost_events += cpu->lost_events;
    quality->switches += cpu->switches;
    quality->switch_bugs += cpu->switch_bugs;
    quality->state_bugs += cpu->state_bugs;
    quality->unordered_timestamps += cpu->unordered_timestamps;
}

void switches_stop(Switches *switches, Quality *quality)
{
    switches->skeleton->bss->recording = FALSE;
    take_threads(switches, TRUE);
    take_preemptions(switches);
    int count = libbpf_num_possible_cpus();
    g_autofree struct switches_cpu *cpus = g_new0(struct switches_cpu, MAX(count, 1));
    if (count > 0 &&
        bpf_map_lookup_elem(bpf_map__fd(switches->skeleton->maps.cpus), &(__u32){0}, cpus) == 0)
        for (int i = 0; i < count; i++)
            switches_add_quality(&cpus[i], quality);
    quality->lost_events += skeleton_missed_runs(switches->skeleton->progs.on_switch) +
                            skeleton_missed_runs(switches->skeleton->progs.on_wakeup);
}

const GArray *switches_threads(const Switches *switches)
{
    return switches->threads;
}

const GArray *switches_preemptions(const Switches *switches)
{
    return switches->preemptions;
}
