/* The kinds of lock, and of idle wait, that a report tells apart. */
#pragma once

typedef enum {
    KIND_UNKNOWN,
    KIND_MUTEX,
    KIND_RWLOCK,
    KIND_MALLOC,
    KIND_LIBC,
    KIND_ANNOTATED,
    KIND_CONDVAR,
    KIND_SEMAPHORE,
    KIND_JOIN,
    KIND_BARRIER,
    KIND_FILE,
    KIND_KERNEL,
    KIND_SPIN,
    KIND_POOL,
    KIND_COUNT,
} LockKind;

const char *lock_kind_name(LockKind kind);
LockKind lock_kind_named(const char *name); /* KIND_UNKNOWN if it is none */
