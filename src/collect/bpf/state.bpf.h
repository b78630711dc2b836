/* The BPF tracer's maps, and what it remembers of each thread. */
#pragma once

#include "collect/bpf/futex_abi.h"
#include "collect/bpf/scope.bpf.h"

enum thread_origin {
    THREAD_UNSEEN, /* it may be inside a syscall whose start was missed */
    THREAD_SEEDED, /* the same, though futex_seed has looked at it */
    THREAD_FOLLOWED,
};

struct thread_state {
    __u64 claim; /* in a quick slot: whose it is */
    __u64 random;
    __u32 origin;
    __u32 waiting;
    __u32 op, value;
    __u64 wait_start_ns;
    struct futex_id id; /* of the present wait, or the last */
    struct futex_name name;
    /* The scheduler's counters as they were at marked_ns. */
    __u64 marked_ns, run_delay_ns, runtime_ns, arrivals, sleeps;
    __u32 next_stretch;
    struct futex_stretch stretches[FUTEX_STRETCHES];
} __attribute__((aligned(64)));

struct futex_globals globals;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_state);
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, FUTEX_MAX_TALLIES);
    __type(key, struct futex_id);
    __type(value, struct futex_tally);
} tallies SEC(".maps");

/* A lookup in the maps above is a chain of calls, which costs more than all the counting, while the
 * verifier inlines one in an array. So the first thread or futex that falls on a slot of these has
 * it for good, and only the later ones use the maps. MMAPABLE aligns the slots with cache lines. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, FUTEX_QUICK_SLOTS);
    __type(key, __u32);
    __type(value, struct thread_state);
} quick_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, FUTEX_QUICK_SLOTS);
    __type(key, __u32);
    __type(value, struct futex_tally);
} quick_tallies SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct futex_mishaps);
} mishaps SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 16 << 20);
} records SEC(".maps");

#define ADD(field, amount) ((void)__sync_fetch_and_add(&(field), amount))

#define MISHAP(field, amount)                                                                      \
    do {                                                                                           \
        struct futex_mishaps *counts = bpf_map_lookup_elem(&mishaps, &(__u32){0});                 \
        if (counts)                                                                                \
            counts->field += (amount);                                                             \
    } while (0)

static __always_inline bool is_traced(struct task_struct *task)
{
    return scope_has(task) && !globals.stopped;
}

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ull /* odd, so multiplying by it loses nothing */

/* Whether the slot is the claimant's, which it becomes if it is free. */
static __always_inline bool claim_slot(__u64 *claim, __u64 claimant)
{
    if (*claim == 0)
        __sync_val_compare_and_swap(claim, 0, claimant);
    return *(volatile __u64 *)claim == claimant;
}

static __always_inline struct thread_state *state_of(struct task_struct *task)
{
    __u32 tid = task->pid, slot = tid % FUTEX_QUICK_SLOTS;
    struct thread_state *state = bpf_map_lookup_elem(&quick_threads, &slot);
    if (state && claim_slot(&state->claim, task->start_time * GOLDEN_RATIO + tid))
        return state;
    state = bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!state)
        MISHAP(lost_events, 1);
    return state;
}

/* 24 random bits, without the cost of a helper call. */
static __always_inline __u64 state_random(struct thread_state *state, __u64 now_ns)
{
    __u64 mixed = (state->random + now_ns) * GOLDEN_RATIO;
    state->random = (mixed ^ mixed >> 32) * GOLDEN_RATIO;
    return state->random >> 40;
}

static __always_inline __u64 run_delay_ns(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

static __always_inline __u64 arrivals(struct task_struct *task)
{
    return bpf_core_field_exists(task->sched_info.pcount) ? task->sched_info.pcount : 0;
}

static __always_inline void state_reset_mark(struct thread_state *state, struct task_struct *task,
                                             __u64 now_ns)
{
    state->marked_ns = now_ns;
    state->run_delay_ns = run_delay_ns(task);
    state->runtime_ns = task->se.sum_exec_runtime;
    state->arrivals = arrivals(task);
    state->sleeps = task->nvcsw;
}

/* Notes what the thread has done since the last mark, if it did anything but run. This is how a
 * hold is explained afterwards without a hook on every context switch. */
static __always_inline void state_mark(struct thread_state *state, struct task_struct *task,
                                       __u64 now_ns, int syscall, bool on_futex)
{
    bool slept = task->nvcsw != state->sleeps;
    __u64 runnable_ns = run_delay_ns(task) - state->run_delay_ns;
    if (slept || runnable_ns) {
        struct futex_stretch *stretch = &state->stretches[state->next_stretch++ % FUTEX_STRETCHES];
        stretch->start_ns = state->marked_ns ? state->marked_ns : task->start_time;
        stretch->end_ns = now_ns;
        stretch->runnable_ns = runnable_ns;
        stretch->arrivals = arrivals(task) - state->arrivals;
        stretch->syscall = syscall;
        stretch->futex = on_futex ? state->name : (struct futex_name){0};
        /* The runtime lags by up to a tick, too coarse for the short life of a syscall. */
        __s64 asleep_ns = now_ns - stretch->start_ns - runnable_ns;
        if (syscall < 0)
            asleep_ns -= task->se.sum_exec_runtime - state->runtime_ns;
        stretch->asleep_ns = slept && asleep_ns > 0 ? asleep_ns : 0;
    }
    state_reset_mark(state, task, now_ns);
}
