/* Tells a BPF program which tasks belong to the target, and what whylock calls them. An object that
 * includes this is pointed at a target with skeleton_start(). */
#pragma once

#include "collect/bpf/kernel.bpf.h"
#include "collect/bpf/scope_abi.h"

#include <asm/unistd.h>

struct scope scope SEC(".data.scope") = {.tgid = SCOPE_NOBODY};

/* The descendants to look for, by whylock's pids, and those found, by the kernel's. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, SCOPE_MAX_PROCESSES);
    __type(key, __u32);
    __type(value, __u8);
} scope_wanted SEC(".maps"), scope_members SEC(".maps");

static __always_inline bool scope_has_tgid(__u32 tgid)
{
    return tgid == scope.tgid || (scope.children && bpf_map_lookup_elem(&scope_members, &tgid));
}

static __always_inline bool scope_has(struct task_struct *task)
{
    return scope_has_tgid(task->tgid);
}

/* 0 for a task outside whylock's PID namespace. */
static __always_inline int scope_tid(struct task_struct *task)
{
    __u64 level = scope.level;
    if (level == 0)
        return BPF_CORE_READ(task, pid);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    int tid = 0;
    if (BPF_CORE_READ(pid, level) >= level)
        bpf_probe_read_kernel(&tid, sizeof tid,
                              (char *)pid + bpf_core_field_offset(pid->numbers) +
                                  level * bpf_core_type_size(struct upid));
    return tid;
}

static __always_inline int scope_pid(struct task_struct *task)
{
    return scope.level == 0 ? BPF_CORE_READ(task, tgid)
                            : scope_tid(BPF_CORE_READ(task, group_leader));
}

/* The syscall that a task is in, given its kernel stack. */
static __always_inline void scope_read_call(struct call *call, void *stack)
{
    arch_read_call(call, (__u64)stack + scope.registers_at);
}

/* The registers are at the top of a kernel stack, whose size and padding depend on the kernel's
 * configuration. whylock's own read(2) shows which it is. */
static __always_inline void scope_find_registers(void)
{
    for (__u32 i = 0; i < 6 && !scope.registers_at; i++) {
        __u32 at = (16384 << i / 2) - i % 2 * 16 - bpf_core_type_size(struct pt_regs___whole);
        struct call call;
        arch_read_call(&call, (__u64)CURRENT(stack) + at);
        if (call.number == __NR_read && call.args[2] == SCOPE_READ_BYTES)
            scope.registers_at = at;
    }
}

/* It runs in whylock's own thread, over the tasks of whylock's PID namespace. */
SEC("iter/task")
int scope_find(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    struct pid *own = CURRENT(thread_pid);
    scope.level = BPF_CORE_READ(own, level);
    scope.own_tgid = CURRENT(tgid);
    scope_find_registers();
    __u32 pid = scope_pid(task), tgid = task->tgid;
    __u8 yes = 1;
    if (pid == scope.pid)
        scope.tgid = tgid;
    else if (bpf_map_lookup_elem(&scope_wanted, &pid))
        bpf_map_update_elem(&scope_members, &tgid, &yes, BPF_ANY);
    return 0;
}

/* Loaded only with --children. A stranger that reuses a member's pid takes it off the list. */
SEC("tp_btf/sched_process_fork")
int BPF_PROG(scope_fork, struct task_struct *parent, struct task_struct *child)
{
    __u32 tgid = child->tgid;
    __u8 yes = 1;
    if (child->pid != child->tgid)
        return 0;
    if (scope_has(parent))
        bpf_map_update_elem(&scope_members, &tgid, &yes, BPF_ANY);
    else
        bpf_map_delete_elem(&scope_members, &tgid);
    return 0;
}
