/* The few kernel structures that the BPF programs read. They are declared by hand, so that the
 * build does not depend on its host's kernel; libbpf finds the real offsets at load time. */
#pragma once

#include "arch/registers.bpf.h"

#include <stdbool.h>

#include <bpf/bpf_core_read.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Only its size is wanted. */
struct pt_regs___whole {
    char unused;
};

enum bpf_func_id___lately {
    BPF_FUNC_get_current_task_btf___lately = 1,
    BPF_FUNC_find_vma___lately,
};

/* Before Linux 5.14. */
struct task_struct___older {
    long state;
};

struct upid {
    int nr;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_stack;
};

struct inode;
struct seq_file;

struct file {
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start, vm_flags, vm_pgoff;
    struct file *vm_file;
};

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct restart_block {
    struct {
        __u32 *uaddr;
        __u32 val;
    } futex;
};

struct task_struct {
    unsigned int __state;
    void *stack;
    int pid, tgid;
    char comm[16];
    unsigned long nvcsw, nivcsw;
    __u64 start_time;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct sched_entity se;
    struct sched_info sched_info;
    struct restart_block restart_block;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* bpf_tracing.h takes this macro as the sign that pt_regs has the kernel's field names. */
#define __VMLINUX_H__
#include <bpf/bpf_tracing.h>

#define TASK_INTERRUPTIBLE 1
#define TASK_UNINTERRUPTIBLE 2
#define TASK_DEAD 0x80

#define KERNEL_HAS_HELPER(name)                                                                    \
    bpf_core_enum_value_exists(enum bpf_func_id___lately, BPF_FUNC_##name##___lately)

/* A field of the running task. Before Linux 5.11 that takes a call. */
#define CURRENT(field)                                                                             \
    (KERNEL_HAS_HELPER(get_current_task_btf)                                                       \
         ? bpf_get_current_task_btf()->field                                                       \
         : BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), field))

static __always_inline __u32 task_state(struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return task->__state;
    return ((struct task_struct___older *)task)->state;
}

/* The kernel offers the helpers that read memory only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
