/* Chooses the waits and holds that get a stack, and copies it for whylock to unwind. */
#pragma once

#include "collect/bpf/state.bpf.h"

#include <linux/futex.h>

static __always_inline void sample_thread(struct futex_thread *thread, struct task_struct *task)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    __u64 *to = thread->registers;
    to[0] = regs->ax, to[1] = regs->dx, to[2] = regs->cx, to[3] = regs->bx;
    to[4] = regs->si, to[5] = regs->di, to[6] = regs->bp, to[7] = regs->sp;
    to[8] = regs->r8, to[9] = regs->r9, to[10] = regs->r10, to[11] = regs->r11;
    to[12] = regs->r12, to[13] = regs->r13, to[14] = regs->r14, to[15] = regs->r15;
    to[16] = regs->ip;
    thread->pid = scope_pid(task);
    thread->tid = scope_tid(task);
    bpf_probe_read_kernel(thread->comm, sizeof thread->comm, task->comm);
}

/* A thread's control block lies just above its stack. The main thread has start_stack instead. */
static __always_inline __u64 pages_in_use(struct task_struct *task, __u64 base)
{
    __u64 bytes = task->thread.fsbase - base, main_bytes = task->mm->start_stack - base;
    if (main_bytes < bytes)
        bytes = main_bytes;
    __u64 pages = bytes / FUTEX_PAGE_BYTES + 1;
    return pages < FUTEX_MAX_STACK_PAGES ? pages : FUTEX_MAX_STACK_PAGES;
}

/* Page by page, since a large frame may have pages that were never touched; those read as zeros. */
static __always_inline struct futex_sample *copy_stack(__u64 base, __u64 pages, const __u64 room)
{
    struct futex_sample *sample =
        bpf_ringbuf_reserve(&records, sizeof *sample + room * FUTEX_PAGE_BYTES, 0);
    if (!sample)
        return NULL;
#pragma nounroll
    for (__u64 page = 0; page < room; page++) {
        __u64 offset = page * FUTEX_PAGE_BYTES;
        if (base + offset >= base + pages * FUTEX_PAGE_BYTES)
            break;
        bpf_probe_read_user((char *)(sample + 1) + offset, FUTEX_PAGE_BYTES,
                            (void *)(base + offset));
    }
    return sample;
}

struct sample_request {
    struct futex_name name;
    __u64 start_ns, end_ns, weight_ns;
    __u32 kind;
};

/* Returns what the sample cost, in units of the budget. It is a global function so that the
 * verifier checks it once, not once per path that leads to it. */
__noinline int sample_emit(struct sample_request *request)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = state_of(task);
    if (!request || !state)
        return 0;
    __u64 base = ((struct pt_regs *)bpf_task_pt_regs(task))->sp & -FUTEX_PAGE_BYTES;
    __u64 pages = pages_in_use(task, base);
    struct futex_sample *sample = pages <= 4    ? copy_stack(base, pages, 4)
                                  : pages <= 16 ? copy_stack(base, pages, 16)
                                                : copy_stack(base, pages, FUTEX_MAX_STACK_PAGES);
    if (!sample) {
        MISHAP(lost_stacks, 1);
        return 1;
    }
    sample->kind = request->kind;
    sample->stack_pages = pages;
    sample->name = request->name;
    sample->start_ns = request->start_ns;
    sample->end_ns = request->end_ns;
    sample->weight_ns = request->weight_ns;
    sample_thread(&sample->thread, task);
    bpf_probe_read_kernel(sample->stretches, sizeof sample->stretches, state->stretches);
    /* Waking whylock would take a CPU from the target just as it leaves a critical section. */
    bool filling = bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) >
                   bpf_ringbuf_query(&records, BPF_RB_RING_SIZE) / 4;
    bpf_ringbuf_submit(sample, filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return 1 + pages / 16;
}

/* Mutexes of glibc and Rust sleep on the value 2, rwlocks on 2 or 3, robust ones on a flag. */
static __always_inline bool looks_like_lock(const struct futex_tally *tally)
{
    __u32 command = tally->op & 127;
    return (tally->value | 1) == 3 || (tally->value & FUTEX_WAITERS) || command == FUTEX_LOCK_PI ||
           command == FUTEX_LOCK_PI2 || command == FUTEX_OP_ANNOTATED;
}

/* Takes a sample with the chance amount_ns / threshold_ns, and weighs it by the inverse. */
static __always_inline void sample_offer(struct thread_state *state, struct futex_tally *tally,
                                         const enum futex_record_kind kind, __u64 start_ns,
                                         __u64 end_ns, __u64 amount_ns)
{
    struct futex_budget *budget = &globals.budgets[FUTEX_BUDGET_FIRSTS];
    __u64 weight_ns = amount_ns;
    if (tally->sampled[kind] || budget->taken >= budget->quota) {
        budget = looks_like_lock(tally) ? &globals.budgets[FUTEX_BUDGET_LOCK_WAITS + kind]
                                        : &globals.budgets[FUTEX_BUDGET_OTHER_WAITS + kind];
        __u64 threshold_ns = budget->threshold_ns;
        if (amount_ns < threshold_ns) {
            if (((threshold_ns >> 8) * state_random(state, end_ns)) >> 16 >= amount_ns)
                return;
            weight_ns = threshold_ns;
        }
        if (budget->taken >= budget->quota && threshold_ns < 1ull << 40) {
            budget->threshold_ns = threshold_ns * 2;
            budget->taken = budget->quota / 2;
        }
    }
    tally->sampled[kind] = true;
    struct sample_request request = {tally->name, start_ns, end_ns, weight_ns, kind};
    ADD(budget->taken, sample_emit(&request));
}
