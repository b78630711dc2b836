/* What calltrace.c and its BPF program share. */
#pragma once

#include <linux/types.h>

/* The last slot takes the numbers that no syscall has. */
#define CALLTRACE_SLOTS 513

struct call_record {
    __u64 start_ns, duration_ns;
    __s64 result;
    __s32 number, tid;
    char thread[16];
    __u64 began_earlier; /* than the trace: start_ns is the trace's */
};

struct call_tally {
    __u64 calls, errors, total_ns;
    struct call_record slowest;
};

struct call_control {
    __u64 start_ns;     /* 0 while nothing is to be recorded */
    __u32 awaits_exec;  /* a launched command is still whylock's own code */
    __u32 lists_calls;  /* each one also goes into the ring */
    __u64 lost_calls;   /* to the tallies */
    __u64 lost_records; /* to the ring */
    __u64 state_bugs;
};
