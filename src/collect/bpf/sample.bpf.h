/* Chooses the waits and holds that get a stack, and copies it for whylock to unwind. A sample and
 * its stack are separate records, since a stack can be read only while its thread runs. */
#pragma once

#include "collect/bpf/state.bpf.h"

static __always_inline void sample_thread(struct record_thread *thread, struct task_struct *task)
{
    arch_read_registers(thread->registers, (__u64)BPF_CORE_READ(task, stack) + scope.registers_at);
    thread->pid = scope_pid(task);
    thread->tid = scope_tid(task);
    BPF_CORE_READ_INTO(&thread->comm, task, comm);
}

/* A thread's control block lies just above its stack. The main thread has start_stack instead. */
static __always_inline __u64 pages_in_use(struct task_struct *task, __u64 base)
{
    __u64 bytes = BPF_CORE_READ(task, ARCH_THREAD_POINTER) - base;
    __u64 main_bytes = BPF_CORE_READ(task, mm, start_stack) - base;
    __u64 pages = (main_bytes < bytes ? main_bytes : bytes) / TRACER_PAGE_BYTES + 1;
    return pages < TRACER_MAX_STACK_PAGES ? pages : TRACER_MAX_STACK_PAGES;
}

/* Page by page, since a large frame may have pages that were never touched; those read as zeros. */
static __always_inline struct record_stack *copy_stack(__u64 base, __u64 pages, const __u64 room)
{
    struct record_stack *stack =
        bpf_ringbuf_reserve(&records, sizeof *stack + room * TRACER_PAGE_BYTES, 0);
    if (!stack)
        return NULL;
#pragma nounroll
    for (__u64 page = 0; page < room; page++) {
        __u64 offset = page * TRACER_PAGE_BYTES;
        if (base + offset >= base + pages * TRACER_PAGE_BYTES)
            break;
        bpf_probe_read_user((char *)(stack + 1) + offset, TRACER_PAGE_BYTES,
                            (void *)(base + offset));
    }
    return stack;
}

/* Copies the running thread's stack, and returns what that cost in units of a budget. It is a
 * global function so that the verifier checks it once, not once per path that leads to it. */
__noinline int sample_stack(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct call call;
    scope_read_call(&call, CURRENT(stack));
    __u64 base = call.sp & -TRACER_PAGE_BYTES;
    __u64 pages = pages_in_use(task, base);
    struct record_stack *stack = pages <= 4    ? copy_stack(base, pages, 4)
                                 : pages <= 16 ? copy_stack(base, pages, 16)
                                               : copy_stack(base, pages, TRACER_MAX_STACK_PAGES);
    if (!stack) {
        MISHAP(lost_stacks, 1);
        return 1;
    }
    stack->kind = RECORD_STACK;
    stack->pages = pages;
    sample_thread(&stack->thread, task);
    /* Waking whylock would take a CPU from the target just as it leaves a critical section. */
    bool filling = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >
                   bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 4;
    bpf_ringbuf_submit(stack, filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 1 + pages / 16;
}

/* Mutexes of glibc and Rust sleep on the value 2, rwlocks on 2 or 3, robust ones on a flag. */
static __always_inline bool looks_like_lock(const struct lock_tally *tally)
{
    __u32 command = tally->op & FUTEX_COMMAND_MASK;
    return (tally->value | 1) == 3 || (tally->value & FUTEX_WAITERS) || command == FUTEX_LOCK_PI ||
           command == FUTEX_LOCK_PI2 || command == TRACER_OP_ANNOTATED;
}

static __always_inline struct budget *sample_budget(const struct lock_tally *tally,
                                                    const enum record_kind side)
{
    return &globals.budgets[looks_like_lock(tally) ? BUDGET_LOCK_WAITS + side
                                                   : BUDGET_OTHER_WAITS + side];
}

struct sample_choice {
    struct budget *budget; /* that pays for the stack */
    __u64 weight_ns;       /* 0 if none is wanted */
};

static __always_inline struct sample_choice
sample_choose(struct lock_tally *tally, const enum record_kind side, __u64 amount_ns, __u64 random)
{
    struct budget *budget = &globals.budgets[BUDGET_FIRSTS];
    if (!tally->sampled[side] && budget->taken < budget->quota && amount_ns) {
        tally->sampled[side] = true;
        return (struct sample_choice){budget, amount_ns};
    }
    budget = sample_budget(tally, side);
    return (struct sample_choice){budget, budget_weigh(budget, amount_ns, random)};
}

/* The caller submits it, and then has the thread's stack copied. `state` may be NULL. */
static __always_inline struct record_sample *
sample_begin(enum record_kind kind, struct task_struct *task, const struct thread_state *state,
             const struct lock_name *name, __u64 start_ns, __u64 end_ns, __u64 weight_ns)
{
    struct record_sample *sample = bpf_ringbuf_reserve(&records, sizeof *sample, 0);
    if (!sample) {
        MISHAP(lost_stacks, 1);
        return NULL;
    }
    sample->kind = kind;
    sample->tid = scope_tid(task);
    sample->name = *name;
    sample->start_ns = start_ns;
    sample->end_ns = end_ns;
    sample->weight_ns = weight_ns;
    bpf_probe_read_kernel(sample->stretches, sizeof sample->stretches,
                          state ? state->stretches : blank.state.stretches);
    return sample;
}

/* For a wait or hold of the running thread. */
static __always_inline void sample_offer(struct thread_state *state, struct lock_tally *tally,
                                         const enum record_kind side, __u64 start_ns, __u64 end_ns,
                                         __u64 amount_ns)
{
    struct sample_choice choice =
        sample_choose(tally, side, amount_ns, state_random(state, end_ns));
    if (!choice.weight_ns)
        return;
    struct record_sample *sample = sample_begin(side, (void *)bpf_get_current_task(), state,
                                                &tally->name, start_ns, end_ns, choice.weight_ns);
    if (sample)
        bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
    budget_spend(choice.budget, sample ? sample_stack() : 1);
}
