#include "model/kind.h"

#include <glib.h>

static const char *const kind_names[KIND_COUNT] = {
    [KIND_UNKNOWN] = "unknown", [KIND_MUTEX] = "mutex",         [KIND_RWLOCK] = "rwlock",
    [KIND_MALLOC] = "malloc",   [KIND_LIBC] = "libc",           [KIND_ANNOTATED] = "annotated",
    [KIND_CONDVAR] = "condvar", [KIND_SEMAPHORE] = "semaphore", [KIND_JOIN] = "join",
    [KIND_BARRIER] = "barrier", [KIND_FILE] = "file",           [KIND_KERNEL] = "kernel",
    [KIND_SPIN] = "spin",       [KIND_POOL] = "pool",
};

const char *lock_kind_name(LockKind kind)
{
    return kind_names[kind];
}

LockKind lock_kind_named(const char *name)
{
    for (LockKind kind = 0; kind < KIND_COUNT; kind++)
        if (g_strcmp0(name, kind_names[kind]) == 0)
            return kind;
    return KIND_UNKNOWN;
}
