/* What the BPF tracer's two halves share. */
#pragma once

#include "model/histogram_abi.h"

#include <linux/types.h>

#define FUTEX_MAX_TALLIES 131072
#define FUTEX_QUICK_SLOTS 4096
#define FUTEX_STRETCHES 8
#define FUTEX_PAGE_BYTES 4096
#define FUTEX_MAX_STACK_PAGES 64

/* In the place of a futex op, for the probes of include/whylock. */
#define FUTEX_OP_ANNOTATED 30
#define FUTEX_OP_WAITV 31 /* FUTEX_COMMAND_WAITV */
#define FUTEX_OP_TIMED (1u << 16)

/* A process and an address, or for shared memory an inode and an offset. */
struct futex_id {
    __u64 space, offset;
};

/* The same word as whylock names it. */
struct futex_name {
    __u64 address;
    __u32 pid, unused;
};

/* What every event touches comes first. */
struct futex_tally {
    __u64 claim; /* in a quick slot: whose it is */
    __s32 waiting;
    __s32 woken;       /* those of them that have been woken and have not yet run */
    __u32 handing_off; /* released, and nobody has been seen to hold it since */
    __u8 sampled[2];   /* per side */
    __u64 settled_ns;  /* waiting up to here is in charge_ns or handoff_ns */
    __s64 charge_ns;   /* what the next release will be blamed for */
    __u64 held_since_ns;
    __u32 op, value;
    __s64 waits, wait_ns, max_wait_ns, blamed_ns, handoff_ns;
    __s64 wakes[2]; /* by whether the waker's last wait was here */
    __s64 timeouts, retries;
    struct futex_name name;
    __u32 histogram[HISTOGRAM_BUCKETS];
} __attribute__((aligned(64)));

/* A recent part of a thread's life in which it was not running all the time. */
struct futex_stretch {
    __u64 start_ns, end_ns;
    __u64 runnable_ns; /* spent on a run queue */
    __u64 asleep_ns;
    struct futex_name futex; /* that it slept on */
    __u32 arrivals;          /* times it was given a CPU */
    __s32 syscall;           /* or -1 */
};

enum futex_record_kind {
    FUTEX_RECORD_WAIT, /* these two equal Side */
    FUTEX_RECORD_HOLD,
    FUTEX_RECORD_MAPPED, /* the process has new code */
    FUTEX_RECORD_LABEL,  /* an annotated lock's name */
};

struct futex_notice {
    __u32 kind, pid;
    struct futex_name name;
    char label[64];
};

struct futex_thread {
    __u32 pid, tid;
    char comm[16];
    __u64 registers[17]; /* in Snapshot's order */
};

/* Followed by stack_pages of memory, from the start of the page that the stack pointer is in. */
struct futex_sample {
    __u32 kind, stack_pages;
    struct futex_name name;
    __u64 start_ns, end_ns, weight_ns;
    struct futex_thread thread;
    struct futex_stretch stretches[FUTEX_STRETCHES]; /* for a hold */
};

struct futex_open_wait {
    struct futex_name name;
    __u64 start_ns;
    __u32 op, value;
    struct futex_thread thread;
};

/* Waits that look like a lock's have budgets of their own, or idle pools would take every sample.
 */
enum futex_budget_kind {
    FUTEX_BUDGET_LOCK_WAITS,
    FUTEX_BUDGET_LOCK_HOLDS,
    FUTEX_BUDGET_OTHER_WAITS,
    FUTEX_BUDGET_OTHER_HOLDS,
    FUTEX_BUDGET_FIRSTS, /* one sample per futex and side, however small, to tell what it is */
    FUTEX_BUDGETS,
};

/* Written only when a sample is taken, and by whylock once per period. */
struct futex_budget {
    __u64 threshold_ns; /* from here up, every wait or hold is sampled */
    __u32 taken, quota;
};

struct futex_globals {
    __u64 start_ns;
    __u64 stopped;
    struct futex_budget budgets[FUTEX_BUDGETS];
    __u64 tallies __attribute__((aligned(64))); /* in the map */
};

/* Per CPU. */
struct futex_mishaps {
    __s64 lost_events, lost_stacks, state_bugs, unordered_timestamps;
    __s64 untallied_waits, untallied_wait_ns; /* for want of room in the map */
};
