#include "collect/lock_owner.h"

#include <linux/futex.h>

#define MAX_TID (4 * 1024 * 1024) /* the kernel's PID_MAX_LIMIT */

/* The layouts are those of <bits/struct_mutex.h> and <bits/struct_rwlock.h> on x86-64. */
typedef struct {
    guint32 lock, count, owner, users, kind, spins;
    guint64 previous, next;
} Mutex;

typedef struct {
    guint32 readers, writers, phase_word, writers_word, padding[2], writer, shared;
} Rwlock;

enum {
    MUTEX_TYPE = 3,
    MUTEX_RECURSIVE = 1,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS = 32,
    MUTEX_SHARED = 128,
    MUTEX_ELISION = 256 | 512,
    RWLOCK_WRITE_LOCKED = 3, /* in `readers`: the write phase, and a writer has it */
    RWLOCK_READER_SHIFT = 3,
    RWLOCK_SLEEPERS = 2, /* in either futex word */
};

static gboolean parse_mutex(const guint8 *memory, guint64 word, const FutexCall *call,
                            LockOwner *owner)
{
    Mutex mutex;
    memcpy(&mutex, memory + LOCK_OWNER_BEFORE_BYTES, sizeof mutex);
    if (mutex.kind & ~(MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERITS | MUTEX_SHARED | MUTEX_ELISION) ||
        mutex.users > MAX_TID)
        return FALSE;
    *owner = (LockOwner){.kind = KIND_MUTEX, .address = word, .shared = mutex.kind & MUTEX_SHARED};
    if (mutex.kind & (MUTEX_ROBUST | MUTEX_INHERITS)) {
        owner->field = (StackGuard){
            .address = word, .mask = FUTEX_TID_MASK, .value = mutex.lock & FUTEX_TID_MASK};
        owner->contended = (mutex.lock & FUTEX_WAITERS) != 0;
        return call->command == FUTEX_LOCK_PI || call->command == FUTEX_LOCK_PI2 ||
               call->value & FUTEX_WAITERS;
    }
    owner->field = (StackGuard){
        .address = word + offsetof(Mutex, owner), .mask = G_MAXUINT32, .value = mutex.owner};
    owner->contended = mutex.lock == 2;
    gboolean recursive = (mutex.kind & MUTEX_TYPE) == MUTEX_RECURSIVE;
    return call->value == 2 && (mutex.lock == 1 || mutex.lock == 2) && mutex.users > 0 &&
           recursive == (mutex.count > 0) && !mutex.previous && !mutex.next;
}

static gboolean parse_rwlock(const guint8 *memory, guint64 word, const FutexCall *call,
                             LockOwner *owner)
{
    Rwlock lock;
    gsize offset = word % 8 ? offsetof(Rwlock, writers_word) : offsetof(Rwlock, phase_word);
    memcpy(&lock, memory + LOCK_OWNER_BEFORE_BYTES - offset, sizeof lock);
    *owner = (LockOwner){
        .kind = KIND_RWLOCK,
        .address = word - offset,
        .field = {.address = word - offset + offsetof(Rwlock, writer),
                  .mask = G_MAXUINT32,
                  .value = lock.writer},
        .shared = lock.shared,
        .contended = ((lock.phase_word | lock.writers_word) & RWLOCK_SLEEPERS) != 0,
    };
    return call->command == FUTEX_WAIT_BITSET && call->value == (1 | RWLOCK_SLEEPERS) &&
           (lock.readers & RWLOCK_WRITE_LOCKED) == RWLOCK_WRITE_LOCKED &&
           lock.readers >> RWLOCK_READER_SHIFT <= MAX_TID &&
           (lock.phase_word & ~RWLOCK_SLEEPERS) == 1 &&
           (lock.writers_word & ~RWLOCK_SLEEPERS) == 1 && !lock.padding[0] && !lock.padding[1] &&
           lock.shared <= 1;
}

gboolean lock_owner_parse(const guint8 *memory, guint64 word, const FutexCall *call,
                          LockOwner *owner)
{
    return (parse_mutex(memory, word, call, owner) || parse_rwlock(memory, word, call, owner)) &&
           owner->field.value > 0 && owner->field.value <= MAX_TID;
}

gboolean lock_owner_read(Target *target, int pid, guint64 word, const FutexCall *call,
                         LockOwner *owner)
{
    guint8 memory[LOCK_OWNER_BYTES] = {0};
    /* A mutex may lie at the very start or end of a mapping. */
    if (!target_read(target, pid, word - LOCK_OWNER_BEFORE_BYTES, memory, sizeof memory) &&
        !target_read(target, pid, word, memory + LOCK_OWNER_BEFORE_BYTES, sizeof(Mutex)))
        return FALSE;
    if (!lock_owner_parse(memory, word, call, owner))
        return FALSE;
    ThreadId thread = target_find_thread(target, pid, (int)owner->field.value);
    /* A private lock that names another process's thread was copied, locked, by fork. */
    if (owner->shared || thread.pid == pid)
        owner->thread = thread;
    return TRUE;
}
