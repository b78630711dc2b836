/* The kernel half of the BPF tracer: follows the target's threads in and out of futex syscalls. */
#include "collect/bpf/tally.bpf.h"

#include <asm/unistd_64.h>
#include <linux/errno.h>
#include <linux/mman.h>

#define NR_FUTEX_WAITV 449
#define NR_FUTEX_WAKE 454
#define NR_FUTEX_WAIT 455
#define ERESTARTSYS 512 /* to ERESTART_RESTARTBLOCK: the kernel's own forms of EINTR */
#define ERESTART_RESTARTBLOCK 516
#define VM_MAYSHARE 0x80

#define WAIT_COMMANDS                                                                              \
    (1 << FUTEX_WAIT | 1 << FUTEX_WAIT_BITSET | 1 << FUTEX_LOCK_PI | 1 << FUTEX_LOCK_PI2 |         \
     1 << FUTEX_WAIT_REQUEUE_PI)
#define WAKE_COMMANDS                                                                              \
    (1 << FUTEX_WAKE | 1 << FUTEX_WAKE_BITSET | 1 << FUTEX_WAKE_OP | 1 << FUTEX_UNLOCK_PI |        \
     1 << FUTEX_REQUEUE | 1 << FUTEX_CMP_REQUEUE | 1 << FUTEX_CMP_REQUEUE_PI)

/* What a word in shared memory is known as, by process and address. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, struct futex_id);
    __type(value, struct futex_id);
} aliases SEC(".maps");

enum call_kind {
    CALL_OTHER,
    CALL_WAIT,
    CALL_WAKE,
};

struct call {
    __u64 address;
    __u32 op, value; /* for a wake, the value is how many to wake */
};

static __always_inline bool is_among(__u32 op, __u32 commands)
{
    return (op & 127) < 16 && commands >> (op & 127) & 1;
}

/* The arguments stay in the registers until the syscall returns, and through a restart. */
static __always_inline enum call_kind kind_of(struct task_struct *task, struct pt_regs *regs,
                                              long number)
{
    if (number == __NR_futex)
        return is_among(regs->si, WAIT_COMMANDS)   ? CALL_WAIT
               : is_among(regs->si, WAKE_COMMANDS) ? CALL_WAKE
                                                   : CALL_OTHER;
    if (number == __NR_restart_syscall)
        return regs->di && (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) == regs->di &&
                       BPF_CORE_READ(task, restart_block.futex.val) == (__u32)regs->dx &&
                       is_among(regs->si, WAIT_COMMANDS)
                   ? CALL_WAIT
                   : CALL_OTHER;
    if (number == NR_FUTEX_WAITV || number == NR_FUTEX_WAIT)
        return CALL_WAIT;
    return number == NR_FUTEX_WAKE ? CALL_WAKE : CALL_OTHER;
}

/* `index` picks among the futexes of a futex_waitv, which only the current task can read. */
static __always_inline struct call call_of(struct pt_regs *regs, long number, __u64 index)
{
    __u64 first = regs->di, second = regs->si, third = regs->dx, fourth = regs->r10;
    if (number == NR_FUTEX_WAITV) {
        struct futex_waitv waiter = {0};
        bpf_probe_read_user(&waiter, sizeof waiter, (struct futex_waitv *)first + index);
        return (struct call){waiter.uaddr, FUTEX_OP_WAITV | (waiter.flags & FUTEX_PRIVATE_FLAG),
                             waiter.val};
    }
    if (number == NR_FUTEX_WAIT)
        return (struct call){first, FUTEX_OP_WAITV | (fourth & FUTEX_PRIVATE_FLAG), second};
    if (number == NR_FUTEX_WAKE)
        return (struct call){first, FUTEX_WAKE | (fourth & FUTEX_PRIVATE_FLAG), third};
    if ((second & 127) == FUTEX_UNLOCK_PI)
        third = 1;
    return (struct call){first, (__u16)second | (fourth ? FUTEX_OP_TIMED : 0), third};
}

static long name_by_file(struct task_struct *task, struct vm_area_struct *area, struct futex_id *id)
{
    if (BPF_CORE_READ(area, vm_flags) & VM_MAYSHARE) {
        id->space = (__u64)BPF_CORE_READ(area, vm_file, f_inode);
        id->offset +=
            BPF_CORE_READ(area, vm_pgoff) * FUTEX_PAGE_BYTES - BPF_CORE_READ(area, vm_start);
    }
    return 0;
}

static __always_inline struct futex_id id_of(struct task_struct *task, const struct call *call)
{
    struct futex_id own = {task->tgid, call->address};
    if (!scope.children || call->op & FUTEX_PRIVATE_FLAG)
        return own;
    /* The search gives up rather than wait for the mappings' lock: then the last answer serves. */
    struct futex_id key = own, found = own, *known = bpf_map_lookup_elem(&aliases, &key);
    if (bpf_find_vma(task, call->address, name_by_file, &found, 0) != 0)
        return known ? *known : own;
    if (!known || known->space != found.space || known->offset != found.offset)
        bpf_map_update_elem(&aliases, &key, &found, BPF_ANY);
    return found;
}

static __always_inline void aim_state(struct thread_state *state, struct task_struct *task,
                                      const struct call *call)
{
    state->id = id_of(task, call);
    state->op = call->op;
    state->value = call->value;
}

/* Until the thread's first event, futex_seed may claim it. Returns what the origin was. */
static __always_inline enum thread_origin follow(struct thread_state *state)
{
    if (state->origin == THREAD_FOLLOWED)
        return THREAD_FOLLOWED;
    return __sync_lock_test_and_set(&state->origin, THREAD_FOLLOWED);
}

/* An annotated lock may sleep on a futex inside its own wait, which must not count twice. */
static __always_inline bool in_annotated_wait(const struct thread_state *state)
{
    return state->waiting && state->op == FUTEX_OP_ANNOTATED;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(futex_enter, struct pt_regs *regs, long number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_state *state = is_traced(task) ? state_of(task) : NULL;
    if (!state || in_annotated_wait(state))
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    enum thread_origin origin = follow(state);
    if (state->waiting) { /* its end was missed, so its length is unknown: it is not counted */
        tally_leave(state, now_ns, false);
        if (origin == THREAD_FOLLOWED)
            MISHAP(state_bugs, 1);
    }
    state_mark(state, task, now_ns, -1, false);

    enum call_kind kind = kind_of(task, regs, number);
    if (kind == CALL_OTHER)
        return 0;
    struct call call = call_of(regs, number, 0);
    if (kind == CALL_WAIT) {
        aim_state(state, task, &call);
        tally_begin_wait(state, task, call.address, now_ns);
    } else {
        struct futex_id id = id_of(task, &call);
        tally_release(state, &id, call.value, now_ns);
    }
    return 0;
}

static __always_inline bool has_slept(long result)
{
    return result >= 0 || result == -ETIMEDOUT || result == -EINTR ||
           (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK);
}

static __always_inline void end_wait(struct thread_state *state, struct task_struct *task,
                                     struct pt_regs *regs, long number, long result)
{
    __u64 now_ns = bpf_ktime_get_ns(), start_ns = state->wait_start_ns;
    bool began = state->waiting;
    if (follow(state) == THREAD_FOLLOWED && !began) {
        MISHAP(state_bugs, 1);
        return;
    }
    struct futex_tally *tally = began ? tally_leave(state, now_ns, result >= 0) : NULL;
    if (!has_slept(result)) {
        if (tally) {
            tally_take_back(tally, now_ns - start_ns);
            if (result == -EAGAIN)
                ADD(tally->retries, 1);
        }
        return;
    }
    if (!began)
        start_ns = globals.start_ns;
    /* A futex_waitv belongs to the futex that ended it. */
    if (!tally || number == NR_FUTEX_WAITV) {
        struct call call = call_of(regs, number, result > 0 ? result : 0);
        aim_state(state, task, &call);
        tally = tally_make(&state->id, task, call.address);
        if (tally) {
            tally->op = call.op;
            tally->value = call.value;
            state->name = tally->name;
        }
    }
    state_mark(state, task, now_ns, number, true);
    if (tally && result == -ETIMEDOUT)
        ADD(tally->timeouts, 1);
    tally_count_wait(state, tally, start_ns, now_ns);
}

static __always_inline bool brings_code(struct pt_regs *regs, long number)
{
    return number == __NR_execve || number == __NR_execveat ||
           (number == __NR_mmap && regs->dx & PROT_EXEC && !(regs->r10 & MAP_ANONYMOUS));
}

SEC("tp_btf/sys_exit")
int BPF_PROG(futex_exit, struct pt_regs *regs, long result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!is_traced(task))
        return 0;
    long number = regs->orig_ax;
    enum call_kind kind = kind_of(task, regs, number);
    struct thread_state *state = kind == CALL_WAKE ? NULL : state_of(task);
    if (!state || in_annotated_wait(state))
        return 0;
    if (kind == CALL_WAIT) {
        end_wait(state, task, regs, number, result);
        return 0;
    }
    if (task->nvcsw != state->sleeps)
        state_mark(state, task, bpf_ktime_get_ns(), number, false);
    if (brings_code(regs, number)) {
        struct futex_notice notice = {.kind = FUTEX_RECORD_MAPPED, .pid = scope_pid(task)};
        bpf_ringbuf_output(&records, &notice, sizeof notice, BPF_RB_FORCE_WAKEUP);
    }
    return 0;
}

/* At the start: enters the threads that are already waiting, so that their holder is blamed too. */
SEC("iter/task")
int futex_seed(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread_state *state = task && scope_has(task) ? state_of(task) : NULL;
    if (!state ||
        __sync_val_compare_and_swap(&state->origin, THREAD_UNSEEN, THREAD_SEEDED) != THREAD_UNSEEN)
        return 0;
    state_reset_mark(state, task, globals.start_ns);
    if (!(task->__state & TASK_INTERRUPTIBLE))
        return 0;
    state->sleeps--; /* the sleep that it is in */
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    long number = regs->orig_ax;
    if (number == NR_FUTEX_WAITV || kind_of(task, regs, number) != CALL_WAIT)
        return 0;
    struct call call = call_of(regs, number, 0);
    aim_state(state, task, &call);
    tally_begin_wait(state, task, call.address, globals.start_ns);
    return 0;
}

/* Lists the waits that are going on. */
SEC("iter/task")
int futex_open(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread_state *state = task && scope_has(task) ? state_of(task) : NULL;
    if (!state)
        return 0;
    struct futex_open_wait wait = {state->name, state->wait_start_ns, state->op, state->value, {0}};
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
    if (state->origin == THREAD_SEEDED && !state->waiting && regs->orig_ax == NR_FUTEX_WAITV) {
        /* Its futexes are in its own memory, which whylock reads. */
        wait.name = (struct futex_name){0};
        wait.start_ns = globals.start_ns;
        wait.op = FUTEX_OP_WAITV;
    } else if (!state->waiting || !state->name.pid) {
        return 0;
    }
    sample_thread(&wait.thread, task);
    bpf_seq_write(context->meta->seq, &wait, sizeof wait);
    return 0;
}
