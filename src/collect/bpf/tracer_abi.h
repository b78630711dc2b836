/* What the BPF tracers' two halves share. */
#pragma once

#include "collect/blame_abi.h"
#include "collect/bpf/scope_abi.h"
#include "collect/budget_abi.h"
#include "model/futex_abi.h"
#include "model/histogram_abi.h"

#define TRACER_MAX_TALLIES 131072
#define TRACER_MAX_THREADS 65536
#define TRACER_RING_BYTES (16 << 20)
#define TRACER_QUICK_SLOTS 4096
#define TRACER_STRETCHES 8
#define TRACER_PAGE_BYTES 4096
#define TRACER_MAX_STACK_PAGES 64

/* In the place of a futex command. */
#define TRACER_OP_ANNOTATED 30 /* the probes of include/whylock */

/* A process and an address, or for shared memory an inode and an offset. */
struct lock_id {
    __u64 space, offset;
};

/* The same as whylock names it: a Resource. */
struct lock_name {
    __u64 id;
    __u32 pid, type;
};

/* What every event touches comes first. */
struct lock_tally {
    __u64 claim; /* in a quick slot: whose it is */
    struct blame blame;
    __u32 op, value;
    __u8 sampled[2]; /* per side */
    __s64 waits, wait_ns, max_wait_ns;
    __s64 wakes[2]; /* by whether the waker's last wait was here */
    __s64 timeouts, retries;
    struct lock_name name;
    __u32 histogram[HISTOGRAM_BUCKETS];
} __attribute__((aligned(64)));

/* A recent part of a thread's life in which it was not running all the time. */
struct stretch {
    __u64 start_ns, end_ns;
    __u64 runnable_ns; /* spent on a run queue */
    __u64 asleep_ns;
    struct lock_name lock; /* that it slept on */
    __u32 arrivals;        /* times it was given a CPU */
    __s32 syscall;         /* or -1 */
};

/* The scheduler's counters of a thread, as they were at marked_ns. */
struct thread_mark {
    __u64 marked_ns, run_delay_ns, runtime_ns, arrivals, sleeps;
};

enum thread_origin {
    THREAD_UNSEEN, /* it may be inside a wait whose start was missed */
    THREAD_SEEDED, /* the same, though it has been looked at */
    THREAD_FOLLOWED,
};

struct thread_state {
    __u32 claim; /* in a quick slot: whose it is */
    __u8 origin, waiting;
    __u32 op, value;
    __u64 random, wait_start_ns;
    struct lock_id id; /* of the present wait, or the last */
    struct lock_name name;
    struct thread_mark mark;
    __u32 next_stretch;
    struct stretch stretches[TRACER_STRETCHES];
} __attribute__((aligned(64)));

union tracer_blank {
    struct thread_state state;
    struct lock_tally tally;
};

enum record_kind {
    RECORD_WAIT, /* these two equal Side */
    RECORD_HOLD,
    RECORD_STACK,  /* of the thread's samples since its last */
    RECORD_MAPPED, /* the process has new code */
    RECORD_LABEL,  /* an annotated lock's name */
};

struct record_notice {
    __u32 kind, pid;
    struct lock_name name;
    char label[64];
};

struct record_sample {
    __u32 kind, tid;
    struct lock_name name;
    __u64 start_ns, end_ns, weight_ns;
    struct stretch stretches[TRACER_STRETCHES]; /* for a hold */
};

struct record_thread {
    __u32 pid, tid;
    char comm[16];
    __u64 registers[33]; /* in Snapshot's order */
};

/* Followed by so many pages, from the start of the one that the stack pointer is in. */
struct record_stack {
    __u32 kind, pages;
    struct record_thread thread;
};

/* What an iterator writes for a thread that waits. */
struct record_open {
    struct lock_name name;
    __u64 start_ns;
    __u32 op, value;
    __u32 listed; /* name.id is the address of a futex_waitv's list */
    struct record_thread thread;
};

/* Waits that look like a lock's have budgets of their own, or idle pools would take every sample.
 */
enum budget_kind {
    BUDGET_LOCK_WAITS,
    BUDGET_LOCK_HOLDS,
    BUDGET_OTHER_WAITS,
    BUDGET_OTHER_HOLDS,
    BUDGET_FIRSTS, /* one sample per lock and side, however small, to tell what it is */
    BUDGET_KINDS,
};

struct tracer_globals {
    __u64 start_ns;
    __u32 recording;
    __u32 marks; /* threads' stretches come from the scheduler's counters, not from its events */
    struct budget budgets[BUDGET_KINDS] __attribute__((aligned(64)));
    __u64 tallies __attribute__((aligned(64))); /* in the map */
};

struct tracer_cpu {
    __s64 lost_events, lost_stacks, state_bugs, unordered_timestamps;
    __s64 untallied_waits, untallied_wait_ns; /* for want of room in the map */
};
