/* Scheduler events of a target's threads, summed in the kernel by BPF. */
#pragma once

#include "model/quality.h"
#include "target/target.h"
#include "tools/sched/switches_abi.h"

typedef struct Switches Switches;

Switches *switches_load(Target *target, GError **error);
void switches_free(Switches *switches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Switches, switches_free)

/* Apart from the loading, which is slow. */
void switches_record(Switches *switches);

/* Moves the threads that have exited out of the kernel's table, to make room. */
void switches_poll(Switches *switches);

void switches_stop(Switches *switches, Quality *quality);

typedef struct {
    struct switches_preemption who;
    struct switches_cost cost;
} Preemption;

/* After the stop; both are borrowed. */
const GArray *switches_threads(const Switches *switches);     /* struct switches_thread */
const GArray *switches_preemptions(const Switches *switches); /* Preemption */

void switches_add_quality(const struct switches_cpu *cpu, Quality *quality);
