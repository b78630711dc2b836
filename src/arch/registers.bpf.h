/* A thread's user registers, as the kernel saved them on entry: all that the BPF programs know of
 * the processor. These layouts have not changed since Linux 4.14. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>

#include <bpf/bpf_helpers.h>

struct call {
    long number; /* negative outside a syscall */
    __u64 args[6], sp;
};

#if defined(__TARGET_ARCH_x86)

struct pt_regs {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags,
        sp;
};

struct thread_struct {
    unsigned long fsbase;
} __attribute__((preserve_access_index));
#define ARCH_THREAD_POINTER thread.fsbase

static __always_inline struct call arch_call(const struct pt_regs *r)
{
    return (struct call){r->orig_ax, {r->di, r->si, r->dx, r->r10, r->r8, r->r9}, r->sp};
}

static __always_inline void arch_read_call(struct call *call, __u64 regs)
{
    struct {
        __u64 r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp;
    } r;
    bpf_probe_read_kernel(&r, sizeof r, &((struct pt_regs *)regs)->r10);
    *call = (struct call){r.orig_ax, {r.di, r.si, r.dx, r.r10, r.r8, r.r9}, r.sp};
}

/* In DWARF's order, and one by one: a copy of all would take a third of a program's stack. */
static __always_inline void arch_read_registers(__u64 *to, __u64 regs)
{
    const struct pt_regs *r = (void *)regs;
#define NEXT(name) bpf_probe_read_kernel(to++, sizeof *to, &r->name)
    NEXT(ax), NEXT(dx), NEXT(cx), NEXT(bx), NEXT(si), NEXT(di), NEXT(bp), NEXT(sp), NEXT(r8);
    NEXT(r9), NEXT(r10), NEXT(r11), NEXT(r12), NEXT(r13), NEXT(r14), NEXT(r15), NEXT(ip);
#undef NEXT
}

#elif defined(__TARGET_ARCH_arm64)

struct user_pt_regs {
    __u64 regs[31], sp, pc, pstate;
};

struct pt_regs {
    __u64 regs[31], sp, pc, pstate, orig_x0;
    __s32 syscallno;
};

struct thread_struct {
    struct {
        unsigned long tp_value;
    } __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));
#define ARCH_THREAD_POINTER thread.uw.tp_value

static __always_inline struct call arch_call(const struct pt_regs *r)
{
    return (struct call){r->syscallno,
                         {r->orig_x0, r->regs[1], r->regs[2], r->regs[3], r->regs[4], r->regs[5]},
                         r->sp};
}

static __always_inline void arch_read_call(struct call *call, __u64 regs)
{
    struct {
        __u64 sp, pc, pstate, orig_x0;
        __s32 syscallno;
    } r;
    bpf_probe_read_kernel(&r, sizeof r, &((struct pt_regs *)regs)->sp);
    bpf_probe_read_kernel(call->args, sizeof call->args, (void *)regs);
    call->number = r.syscallno;
    call->args[0] = r.orig_x0;
    call->sp = r.sp;
}

/* x0 to x30, sp and pc. */
static __always_inline void arch_read_registers(__u64 *to, __u64 regs)
{
    bpf_probe_read_kernel(to, 33 * sizeof *to, (void *)regs);
}

#endif
