/* The few kernel structures that the BPF programs read. They are declared by hand, so that the
 * build does not depend on its host's kernel; libbpf finds the real offsets at load time. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, sp;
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

struct thread_struct {
    unsigned long fsbase;
};

struct restart_block {
    struct {
        __u32 *uaddr;
        __u32 val;
    } futex;
};

struct task_struct {
    unsigned int __state;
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

/* The kernel offers the helpers that read memory only to programs that declare this. */
char LICENSE[] SEC("license") = "GPL";
