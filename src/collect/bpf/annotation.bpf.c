/* Handles the probes of include/whylock/annotate.h. It is loaded only for a target that has them,
 * and works on the maps of futex.bpf.c. */
#include "collect/bpf/tally.bpf.h"

#include <bpf/usdt.bpf.h>

static __always_inline struct thread_state *current_state(struct task_struct *task)
{
    return is_traced(task) ? state_of(task) : NULL;
}

SEC("usdt")
int BPF_USDT(annotation_wait, __u64 address, const char *label)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = current_state(task);
    if (!state)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    if (state->waiting) {
        tally_leave(state, now_ns, false);
        MISHAP(state_bugs, 1);
    }
    state->id = (struct futex_id){task->tgid, address};
    state->op = FUTEX_OP_ANNOTATED;
    state->value = 0;
    bool is_new = !tally_find(&state->id);
    state_mark(state, task, now_ns, -1, false);
    tally_begin_wait(state, task, address, now_ns);
    if (is_new) {
        struct futex_notice notice = {.kind = FUTEX_RECORD_LABEL, .name = state->name};
        bpf_probe_read_user_str(notice.label, sizeof notice.label, label);
        bpf_ringbuf_output(&records, &notice, sizeof notice, BPF_RB_NO_WAKEUP);
    }
    return 0;
}

SEC("usdt")
int BPF_USDT(annotation_acquire, __u64 address)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = current_state(task);
    if (!state)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    if (state->waiting && state->op == FUTEX_OP_ANNOTATED && state->id.offset == address) {
        state_mark(state, task, now_ns, -1, false);
        tally_count_wait(state, tally_leave(state, now_ns, true), state->wait_start_ns, now_ns);
        return 0;
    }
    struct futex_tally *tally = tally_find(&(struct futex_id){task->tgid, address});
    if (tally) {
        tally_settle(tally, now_ns);
        tally->handing_off = false;
    }
    return 0;
}

SEC("usdt")
int BPF_USDT(annotation_release, __u64 address)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = current_state(task);
    if (!state)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    state_mark(state, task, now_ns, -1, false);
    tally_release(state, &(struct futex_id){task->tgid, address}, 0, now_ns);
    return 0;
}
