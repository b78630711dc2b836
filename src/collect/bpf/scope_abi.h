/* What skeleton.c and scope.bpf.h share. */
#pragma once

#include <linux/types.h>

#define SCOPE_NOBODY 0xffffffffu
#define SCOPE_READ_BYTES 32768 /* at a time, from an iterator */
#define SCOPE_MAX_PROCESSES 16384
#define SCOPE_MAX_PIDS (1 << 22) /* the kernel's PID_MAX_LIMIT */
#define SCOPE_ROW_PIDS 4096

struct scope {
    __u32 pid;          /* the target's, in whylock's PID namespace */
    __u32 tgid;         /* the same in the kernel's own numbering; SCOPE_NOBODY until it is found */
    __s32 own_tgid;     /* whylock's */
    __u32 level;        /* how deeply whylock's PID namespace is nested */
    __u32 children;     /* scope_members counts too */
    __u32 registers_at; /* where in a kernel stack the user registers are */
};
