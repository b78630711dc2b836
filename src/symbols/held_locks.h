/* Reads from machine code which locks a thread holds: those that every path from the entry of one
 * of its functions to where it stands takes and does not release. It needs no debug information. A
 * call through a pointer is taken to leave locks alone. */
#pragma once

#include "runtimes/lock_calls.h"
#include "symbols/module.h"

/* What has been worked out about functions so far. */
typedef struct HeldLocks HeldLocks;

HeldLocks *held_locks_new(void);
void held_locks_free(HeldLocks *known);

typedef struct {
    LockUse use;
    guint64 lock; /* in the file of that frame's module; 0 where it is no constant */
    guint frame;  /* the index of the place whose function took it */
    guint64 call; /* the return address of the call by which it did */
} Hold;

/* Hold, outermost first. The caller frees the array. */
GArray *held_locks_of(HeldLocks *known, const Place *places, guint count);

/* Appends the addresses (guint64, plus `bias`) of the variables that a place's function names. */
void held_locks_statics(const Place *place, guint64 bias, GArray *addresses);
