#include "model/futex.h"

#include <linux/futex.h>

gboolean futex_command_waits(guint command)
{
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
           command == FUTEX_LOCK_PI2 || command == FUTEX_WAIT_REQUEUE_PI ||
           command == FUTEX_COMMAND_WAITV;
}

gboolean futex_command_wakes(guint command)
{
    return command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_WAKE_OP ||
           command == FUTEX_UNLOCK_PI || command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE ||
           command == FUTEX_CMP_REQUEUE_PI;
}

FutexCall futex_call_of(guint op, guint32 value, gboolean timed)
{
    return (FutexCall){.known = TRUE,
                       .command = op & 127,
                       .shared = !(op & FUTEX_PRIVATE_FLAG),
                       .timed = timed,
                       .value = value};
}
