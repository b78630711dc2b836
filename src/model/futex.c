#include "model/futex.h"

FutexCall futex_call_of(guint op, guint32 value, gboolean timed)
{
    return (FutexCall){.known = TRUE,
                       .command = op & FUTEX_COMMAND_MASK,
                       .shared = !(op & FUTEX_PRIVATE_FLAG),
                       .timed = timed || op & FUTEX_OP_TIMED,
                       .value = value,
                       .requeued = (op & FUTEX_OP_REQUEUED) != 0};
}
