/* The rwlock of glibc up to 2.24: <bits/pthreadtypes.h>. Readers and writers each sleep on a count
 * of their wake-ups. */
#include "runtimes/layouts/layout.h"

#include <linux/futex.h>

typedef struct {
    guint32 lock, readers, readers_word, writers_word, readers_queued, writers_queued, writer,
        shared;
    guint64 padding[2];
} Rwlock;

gboolean layout_old_glibc(const SleptWord *word, LockState *state)
{
    gboolean writes = word->address % 8 != 0;
    gsize offset = writes ? offsetof(Rwlock, writers_word) : offsetof(Rwlock, readers_word);
    Rwlock lock;
    layout_copy(word, offset, &lock, sizeof lock);
    *state = (LockState){
        .kind = KIND_RWLOCK,
        .form = writes ? WAIT_WRITE : WAIT_READ,
        .address = word->address - offset,
        .readers = lock.readers,
        .behind_writer = !writes && lock.readers,
        .shared = lock.shared != 0,
        .contended = TRUE,
        .doubtful = !lock.writer, /* the end of a newer condition variable can pass for this */
    };
    layout_set_owner(state, offsetof(Rwlock, writer), G_MAXUINT32, lock.writer);
    return (word->call.command == FUTEX_WAIT || word->call.timed) && lock.lock <= 2 &&
           word->call.value == (writes ? lock.writers_word : lock.readers_word) &&
           (writes ? lock.writers_queued : lock.readers_queued) > 0 &&
           (lock.readers | lock.readers_queued | lock.writers_queued) <= LAYOUT_MAX_TID &&
           !lock.writer != !lock.readers && (lock.writer || lock.writers_queued) &&
           !(lock.shared & ~FUTEX_PRIVATE_FLAG) && !lock.padding[1];
}
