/* Runs a sampled thread's next instructions on paper, from its registers, the copy of its stack and
 * reads of the target's memory. Nothing is written to the target. Where a branch depends on what is
 * not known, the run forks. */
#pragma once

#include "arch/instruction.h"
#include "model/snapshot.h"
#include "target/target.h"

/* In the place of an address. */
enum {
    DRY_RUN_NOWHERE,
    DRY_RUN_SOMEWHERE, /* in shared memory, but not known where */
    DRY_RUN_OWN,       /* in the thread's stack or thread-local storage */
};

typedef enum {
    VALUE_UNKNOWN,
    VALUE_PASSING, /* true for now, like a loop's counter: it gives addresses, but decides no branch
                    */
    VALUE_FIRM,
} Certainty;

typedef struct {
    guint64 number;
    guint64 origin; /* the address that it was loaded from, or computed from a load of */
    Certainty certainty;
} Value;

#define DRY_RUN_SLOTS 24

/* One way that the thread may go. */
typedef struct {
    guint64 pc;
    guint64 calls; /* a hash of the calls made, less those returned from: 0 in the first frame */
    guint steps;
    guint marks; /* the caller's; paths with different marks are not merged */
    Value registers[SNAPSHOT_REGISTERS];
    Value flags;      /* its number is 0 if the result was */
    guint64 compared; /* the origin of the other value that the flags came from */
    gboolean against_constant;
    guint slot_count;
    struct {
        guint64 address;
        Value value;
    } slots[DRY_RUN_SLOTS]; /* what it has written to its stack */
} Path;

/* Keeps decoded instructions. */
typedef struct DryRunCache DryRunCache;

DryRunCache *dry_run_new_cache(Target *target);
void dry_run_free_cache(DryRunCache *cache);
void dry_run_trim_cache(DryRunCache *cache);

typedef struct {
    DryRunCache *cache;
    const Snapshot *snapshot;
    /* If not 0, a lock's word that another thread holds: atomics on it fail, and what the rest of
     * shared memory holds decides branches. */
    guint64 held;
    int steps_left; /* over all paths */
    GQueue forks;   /* Path */
    GHashTable *forked;
} DryRun;

void dry_run_clear(DryRun *run);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DryRun, dry_run_clear)

/* The thread as it was sampled. */
Path dry_run_first_path(const DryRun *run);

/* Replaces the path with the oldest fork. FALSE when there is none, or no step is left. */
gboolean dry_run_next_path(DryRun *run, Path *path);

/* NULL if there is no instruction. It lasts until dry_run_trim_cache. */
const Effect *dry_run_effect_at(const DryRun *run, guint64 address);

Value dry_run_value(const DryRun *run, const Path *path, const Operand *operand);

/* The address of an operand in shared memory, or one of the stand-ins above. */
guint64 dry_run_address(const DryRun *run, const Path *path, const Operand *operand);

/* Carries out the instruction at path->pc. FALSE if the path ends there, or has forked. */
gboolean dry_run_step(DryRun *run, Path *path, const Effect *effect);

/* Passes over a call as though it had returned. */
void dry_run_skip_call(Path *path, const Effect *call);

/* The thread as it will be at the end of the path. It borrows the sample's stack. */
Snapshot dry_run_snapshot(const DryRun *run, const Path *path);
