#include "tools/sched/switches.h"

#include "base/embedded.h"
#include "collect/bpf/object.h"

#include <bpf/bpf.h>

EMBEDDED(switches_bpf_o);

struct Switches {
    BpfObject *object;
    volatile __u32 *capture;
    GArray *threads, *preemptions;
};

Switches *switches_load(Target *target, GError **error)
{
    g_autoptr(Switches) switches = g_new0(Switches, 1);
    switches->threads = g_array_new(FALSE, FALSE, sizeof(struct switches_thread));
    switches->preemptions = g_array_new(FALSE, FALSE, sizeof(Preemption));
    switches->object =
        bpfobject_open(embedded_switches_bpf_o, embedded_switches_bpf_o_bytes, error);
    if (!switches->object || !bpfobject_load(switches->object, error))
        return NULL;
    switches->capture = bpfobject_globals(switches->object, ".data.recording", error);
    if (!switches->capture || !bpfobject_aim(switches->object, target, error))
        return NULL;
    return g_steal_pointer(&switches);
}

void switches_record(Switches *switches)
{
    *switches->capture = TRUE;
}

void switches_free(Switches *switches)
{
    if (!switches)
        return;
    bpfobject_free(switches->object);
    g_array_unref(switches->threads);
    g_array_unref(switches->preemptions);
    g_free(switches);
}

static int map_fd(const Switches *switches, const char *name)
{
    return bpf_map__fd(bpfobject_map(switches->object, name));
}

static void take_threads(Switches *switches, gboolean live_too)
{
    int fd = map_fd(switches, "threads");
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
    int fd = map_fd(switches, "preemptions");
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
    *switches->capture = FALSE;
    take_threads(switches, TRUE);
    take_preemptions(switches);
    int count = libbpf_num_possible_cpus();
    g_autofree struct switches_cpu *cpus = g_new0(struct switches_cpu, MAX(count, 1));
    if (count > 0 && bpf_map_lookup_elem(map_fd(switches, "cpus"), &(__u32){0}, cpus) == 0)
        for (int i = 0; i < count; i++)
            switches_add_quality(&cpus[i], quality);
    quality->lost_events += bpfobject_missed_runs(switches->object);
}

const GArray *switches_threads(const Switches *switches)
{
    return switches->threads;
}

const GArray *switches_preemptions(const Switches *switches)
{
    return switches->preemptions;
}
