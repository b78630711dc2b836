/* musl's mutexes, rwlocks and stream locks: src/internal/pthread_impl.h and src/stdio/__lockfile.c.
 * A plain mutex and a rwlock record no owner. */
#include "runtimes/layouts/layout.h"

#include <errno.h>
#include <linux/futex.h>

typedef struct {
    guint32 type, lock, waiters;
} Mutex;

typedef struct {
    guint32 lock, waiters, shared;
} Rwlock;

enum {
    MUTEX_KEEPS_OWNER = 15, /* recursive, error-checking, robust or inheriting */
    MUTEX_INHERITS = 8,
    MUTEX_SHARED = 128,
    RWLOCK_COUNT = 0x7fffffff, /* all ones for a writer */
    STREAM_WAITERS = 0x40000000,
};

static gboolean parse_mutex(const SleptWord *word, LockState *state)
{
    Mutex mutex;
    layout_copy(word, offsetof(Mutex, lock), &mutex, sizeof mutex);
    *state = (LockState){.kind = KIND_MUTEX,
                         .form = WAIT_LOCK,
                         .address = word->address - offsetof(Mutex, lock),
                         .shared = !!(mutex.type & MUTEX_SHARED),
                         .contended = TRUE};
    if (state->address % 8 || mutex.type & ~(MUTEX_KEEPS_OWNER | MUTEX_SHARED) ||
        !(mutex.lock & FUTEX_WAITERS))
        return FALSE;
    if (mutex.type & MUTEX_KEEPS_OWNER)
        layout_set_owner(state, offsetof(Mutex, lock), FUTEX_TID_MASK, mutex.lock);
    if (mutex.type & MUTEX_INHERITS)
        return word->call.command == FUTEX_LOCK_PI && state->owner;
    return word->call.command == FUTEX_WAIT && word->call.value == mutex.lock &&
           mutex.waiters - 1 < LAYOUT_MAX_TID &&
           (state->owner || mutex.lock == (FUTEX_WAITERS | EBUSY));
}

static gboolean parse_rwlock(const SleptWord *word, LockState *state)
{
    Rwlock lock;
    layout_copy(word, 0, &lock, sizeof lock);
    guint32 count = lock.lock & RWLOCK_COUNT;
    gboolean written = count == RWLOCK_COUNT;
    *state = (LockState){.kind = KIND_RWLOCK,
                         .form = written ? WAIT_LOCK : WAIT_WRITE,
                         .address = word->address,
                         .readers = written ? 0 : count,
                         .shared = lock.shared != 0,
                         .contended = TRUE,
                         .doubtful = TRUE};
    return word->call.command == FUTEX_WAIT && word->call.value & FUTEX_WAITERS &&
           (written || count - 1 < LAYOUT_MAX_TID) && lock.waiters - 1 < LAYOUT_MAX_TID &&
           !(lock.shared & ~FUTEX_PRIVATE_FLAG);
}

static gboolean parse_stream(const SleptWord *word, LockState *state)
{
    guint32 lock;
    layout_copy(word, 0, &lock, sizeof lock);
    *state = (LockState){.kind = KIND_LIBC,
                         .form = WAIT_LOCK,
                         .address = word->address,
                         .contended = TRUE,
                         .doubtful = TRUE};
    layout_set_owner(state, 0, ~(guint32)STREAM_WAITERS, lock);
    return word->call.command == FUTEX_WAIT && word->call.value == lock && lock & STREAM_WAITERS &&
           state->owner;
}

gboolean layout_musl(const SleptWord *word, LockState *state)
{
    return parse_mutex(word, state) || parse_rwlock(word, state) || parse_stream(word, state);
}
