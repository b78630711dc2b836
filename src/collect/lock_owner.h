/* Reads who holds a lock from the lock itself. glibc records that in every kind of mutex, and in a
 * rwlock that a writer holds. The memory must fit the layout in every field, since other futexes
 * keep unrelated numbers in the same places. */
#pragma once

#include "collect/thread_stack.h"
#include "model/lock.h"

#define LOCK_OWNER_BEFORE_BYTES 12
#define LOCK_OWNER_BYTES 56

typedef struct {
    LockKind kind;
    guint64 address;    /* where the lock begins */
    StackGuard field;   /* its value is the owner as the target knows it; its tid is unset */
    gboolean shared;    /* between processes, so the owner may be outside the target */
    gboolean contended; /* the lock is marked as having waiters */
    ThreadId thread;    /* zero if no thread of the target has that tid */
} LockOwner;

/* FALSE if the word is in no such lock, or the lock is free. `call` is how threads wait on it. */
gboolean lock_owner_read(Target *target, int pid, guint64 word, const FutexCall *call,
                         LockOwner *owner);

/* The same from a copy of LOCK_OWNER_BYTES, which starts LOCK_OWNER_BEFORE_BYTES before the word.
 * It leaves the thread zero. */
gboolean lock_owner_parse(const guint8 *memory, guint64 word, const FutexCall *call,
                          LockOwner *owner);
