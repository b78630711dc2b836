/* Reads who holds a lock from the lock itself, where its implementation records that. */
#pragma once

#include "collect/thread_stack.h"
#include "runtimes/layouts/layout.h"

typedef struct {
    LockKind kind;
    guint64 address;    /* where the lock begins */
    StackGuard field;   /* its value is the owner as the target knows it; its tid is unset */
    gboolean contended; /* the lock is marked as having waiters */
    ThreadId thread;    /* zero if no thread of the target has that tid */
} LockOwner;

/* FALSE if the word is in no such lock, or the lock is free. `call` is how threads wait on it. */
gboolean lock_owner_read(Target *target, int pid, guint64 word, const FutexCall *call,
                         LockOwner *owner);

/* Copies the memory around a word. */
gboolean lock_owner_copy(Target *target, int pid, guint64 address, const FutexCall *call,
                         SleptWord *word);

/* layout_parse, with the tid of an owner that is recorded by its descriptor: 0 if it has exited. */
gboolean lock_owner_parse(Target *target, int pid, const SleptWord *word, LockState *state);
