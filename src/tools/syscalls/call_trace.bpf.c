/* Times the target's syscalls and sums them by number. */
#include "collect/bpf/scope.bpf.h"
#include "tools/syscalls/call_trace_abi.h"

#define MAX_ERRNO 4095
#define TASK_ASLEEP 3 /* interruptibly or not */

struct call_control control;

struct open_call {
    __u64 start_ns; /* 0 between calls */
    __s32 number;
    __u32 seen;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct open_call);
} open_calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, CALLTRACE_SLOTS);
    __type(key, __u32);
    __type(value, struct call_tally);
} tallies SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} records SEC(".maps");

static __always_inline void name_thread(struct call_record *record, struct task_struct *task)
{
    record->tid = scope_tid(task);
    BPF_CORE_READ_STR_INTO(&record->thread, task, comm);
}

static __always_inline void count(struct call_record *record, struct task_struct *task)
{
    __u32 slot = record->number;
    if (slot >= CALLTRACE_SLOTS)
        slot = CALLTRACE_SLOTS - 1;
    struct call_tally *tally = bpf_map_lookup_elem(&tallies, &slot);
    if (!tally)
        return;
    tally->calls++;
    tally->errors += record->result < 0 && record->result >= -MAX_ERRNO;
    tally->total_ns += record->duration_ns;

    bool slowest = record->duration_ns >= tally->slowest.duration_ns;
    if (slowest || control.lists_calls)
        name_thread(record, task);
    if (slowest)
        tally->slowest = *record;
    /* whylock drains the ring on a timer, which spares the target a wake-up for each call. */
    if (control.lists_calls &&
        bpf_ringbuf_output(&records, record, sizeof *record, BPF_RB_NO_WAKEUP) != 0)
        __sync_fetch_and_add(&control.lost_records, 1);
}

SEC("tp_btf/sys_enter")
int BPF_PROG(call_enter, struct pt_regs *regs, long number)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!scope_has(task) || !control.start_ns)
        return 0;
    if (control.awaits_exec) {
        if (number != __NR_execve)
            return 0;
        control.awaits_exec = 0;
    }
    struct open_call *open =
        bpf_task_storage_get(&open_calls, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!open) {
        __sync_fetch_and_add(&control.lost_calls, 1);
        return 0;
    }
    if (open->start_ns)
        __sync_fetch_and_add(&control.state_bugs, 1);
    *open = (struct open_call){bpf_ktime_get_ns(), number, true};
    return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(call_exit, struct pt_regs *regs, long result)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 trace_start_ns = control.start_ns;
    if (!scope_has(task) || !trace_start_ns || control.awaits_exec)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    struct open_call *open =
        bpf_task_storage_get(&open_calls, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!open) {
        __sync_fetch_and_add(&control.lost_calls, 1);
        return 0;
    }
    struct open_call call = *open;
    *open = (struct open_call){.seen = true};

    struct call_record record = {
        .start_ns = call.start_ns, .number = call.number, .result = result};
    if (!call.start_ns) {
        record.number = arch_call(regs).number;
        record.began_earlier = !call.seen;
        /* A new thread returns from a clone that it never called. */
        if (!call.seen && task->start_time >= trace_start_ns)
            return 0;
        /* A call that seccomp refuses has no entry event. */
        record.start_ns = call.seen ? now_ns : trace_start_ns;
    }
    record.duration_ns = now_ns > record.start_ns ? now_ns - record.start_ns : 0;
    count(&record, task);
    return 0;
}

/* Writes a record for each thread that is asleep in a call. */
SEC("iter/task")
int call_list_open(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || !scope_has(task) || !(task_state(task) & TASK_ASLEEP))
        return 0;
    struct call_record record = {};
    struct open_call *open = bpf_task_storage_get(&open_calls, task, 0, 0);
    if (open) {
        record.start_ns = open->start_ns;
        record.number = open->start_ns ? open->number : -1;
    } else {
        record.began_earlier = true;
        struct call call;
        scope_read_call(&call, task);
        record.number = call.number;
    }
    name_thread(&record, task);
    if (record.number >= 0)
        bpf_seq_write(context->meta->seq, &record, sizeof record);
    return 0;
}
