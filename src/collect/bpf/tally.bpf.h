/* Counts waits and works out blame, per futex. The number of waiters is integrated over time, and
 * each release is charged with what built up during its hold.
 *
 * A tally is shared only by the threads that share its lock. It takes no lock of its own: sums are
 * atomic and so exact, while a race on the rest can misplace a few nanoseconds of blame. */
#pragma once

#include "collect/bpf/sample.bpf.h"

/* Too large for a BPF stack. */
struct futex_tally blank_tally SEC(".data.blank");

/* Distinct for any two words of one process, and otherwise but for a chance of 1 in 2^64. */
static __always_inline __u64 fingerprint(const struct futex_id *id)
{
    return (id->space * GOLDEN_RATIO ^ id->offset) * GOLDEN_RATIO;
}

static __always_inline struct futex_tally *quick_slot(__u64 claimant)
{
    __u32 slot = (claimant >> 32) * FUTEX_QUICK_SLOTS >> 32;
    return bpf_map_lookup_elem(&quick_tallies, &slot);
}

static __always_inline struct futex_tally *tally_find(const struct futex_id *id)
{
    __u64 claimant = fingerprint(id);
    struct futex_tally *tally = quick_slot(claimant);
    if (!tally || !tally->claim)
        return NULL;
    return tally->claim == claimant ? tally : bpf_map_lookup_elem(&tallies, id);
}

static __always_inline struct futex_tally *make_in_map(const struct futex_id *id)
{
    struct futex_tally *tally = bpf_map_lookup_elem(&tallies, id);
    if (tally)
        return tally;
    if (bpf_map_update_elem(&tallies, id, &blank_tally, BPF_NOEXIST) == 0)
        ADD(globals.tallies, 1);
    return bpf_map_lookup_elem(&tallies, id);
}

static __always_inline struct futex_tally *tally_make(const struct futex_id *id,
                                                      struct task_struct *task, __u64 address)
{
    __u64 claimant = fingerprint(id);
    struct futex_tally *tally = quick_slot(claimant);
    if (!tally || !claim_slot(&tally->claim, claimant))
        tally = make_in_map(id);
    if (tally && !tally->name.pid) {
        tally->name.address = address;
        tally->name.pid = scope_pid(task);
    }
    return tally;
}

/* While a woken thread is on its way to a CPU, the others sleep on whoever holds the lock, so all
 * of their time is the scheduler's. Once the lock is seen to be held again, only the woken ones'.
 */
static __always_inline void tally_settle(struct futex_tally *tally, __u64 now_ns)
{
    __s64 waiting = tally->waiting;
    __u64 since_ns = tally->settled_ns;
    if (waiting <= 0) {
        tally->settled_ns = now_ns;
        return;
    }
    if (now_ns <= since_ns ||
        __sync_val_compare_and_swap(&tally->settled_ns, since_ns, now_ns) != since_ns)
        return;
    __s64 woken = tally->woken;
    if (tally->handing_off || woken > waiting)
        woken = waiting;
    if (woken > 0)
        ADD(tally->handoff_ns, woken * (now_ns - since_ns));
    if (waiting > woken) {
        ADD(tally->charge_ns, (waiting - woken) * (now_ns - since_ns));
        if (!tally->held_since_ns)
            tally->held_since_ns = since_ns;
    }
}

static __always_inline void tally_begin_wait(struct thread_state *state, struct task_struct *task,
                                             __u64 address, __u64 now_ns)
{
    state->wait_start_ns = now_ns;
    state->name = (struct futex_name){0};
    struct futex_tally *tally = tally_make(&state->id, task, address);
    if (tally) {
        tally_settle(tally, now_ns);
        ADD(tally->waiting, 1);
        tally->handing_off = false;
        tally->op = state->op;
        tally->value = state->value;
        state->name = tally->name;
    }
    state->waiting = true;
}

/* Takes the thread off its futex's waiters, and counts nothing. */
static __always_inline struct futex_tally *tally_leave(struct thread_state *state, __u64 now_ns,
                                                       bool was_woken)
{
    state->waiting = false;
    struct futex_tally *tally = state->name.pid ? tally_find(&state->id) : NULL;
    if (!tally)
        return NULL;
    tally_settle(tally, now_ns);
    __s32 left = __sync_fetch_and_add(&tally->waiting, -1) - 1;
    if (left < 0) { /* whylock swept the tally away and it was made again */
        ADD(tally->waiting, 1);
        left = 0;
    }
    __s32 woken = tally->woken - was_woken;
    tally->woken = woken < 0 ? 0 : woken > left ? left : woken;
    if (was_woken)
        tally->handing_off = false;
    return tally;
}

/* The thread never slept, so the time that it was counted among the waiters is taken back. */
static __always_inline void tally_take_back(struct futex_tally *tally, __s64 spent_ns)
{
    if (tally->charge_ns >= spent_ns)
        ADD(tally->charge_ns, -spent_ns);
    else if (tally->handoff_ns >= spent_ns)
        ADD(tally->handoff_ns, -spent_ns);
    if (tally->waiting == 0 && tally->charge_ns < spent_ns)
        tally->held_since_ns = 0;
    tally->handing_off = tally->woken > 0;
}

static __always_inline void tally_count_wait(struct thread_state *state, struct futex_tally *tally,
                                             __u64 start_ns, __u64 now_ns)
{
    __s64 wait_ns = now_ns - start_ns;
    if (wait_ns < 0) {
        MISHAP(unordered_timestamps, 1);
    } else if (!tally) {
        MISHAP(untallied_waits, 1);
        MISHAP(untallied_wait_ns, wait_ns);
    } else {
        ADD(tally->waits, 1);
        ADD(tally->wait_ns, wait_ns);
        __u64 bucket = histogram_bucket(wait_ns);
        barrier_var(bucket); /* or clang drops the check that the verifier needs */
        if (bucket < HISTOGRAM_BUCKETS)
            ADD(tally->histogram[bucket], 1);
        if (wait_ns > tally->max_wait_ns)
            tally->max_wait_ns = wait_ns;
        sample_offer(state, tally, FUTEX_RECORD_WAIT, start_ns, now_ns, wait_ns);
    }
}

static __always_inline void tally_release(struct thread_state *state, const struct futex_id *id,
                                          __u32 to_wake, __u64 now_ns)
{
    struct futex_tally *tally = tally_find(id);
    if (!tally)
        return;
    if (state->id.offset == id->offset && state->id.space == id->space)
        ADD(tally->wakes[1], 1);
    else
        ADD(tally->wakes[0], 1);
    tally_settle(tally, now_ns);
    __s64 waiting = tally->waiting, woken = (__s64)tally->woken + to_wake;
    tally->woken = woken < waiting ? woken : waiting;
    tally->handing_off = true;
    __u64 since_ns = tally->held_since_ns;
    tally->held_since_ns = 0;
    __s64 charge_ns = tally->charge_ns ? __sync_lock_test_and_set(&tally->charge_ns, 0) : 0;
    if (charge_ns <= 0)
        return;
    ADD(tally->blamed_ns, charge_ns);
    sample_offer(state, tally, FUTEX_RECORD_HOLD, since_ns ? since_ns : now_ns, now_ns, charge_ns);
}
