/* libstdc++'s guards of static initialisers (libsupc++/guard.cc) and the state that a future shares
 * with its promise (<bits/atomic_futex.h>). Neither records a thread, and both sleep without
 * FUTEX_PRIVATE_FLAG although they are private. */
#include "runtimes/layouts/layout.h"

#include <linux/futex.h>

#define GUARD_PENDING_AND_AWAITED 0x10100
#define FUTURE_AWAITED 0x80000000u
#define FUTURE_STATUS_AT 16 /* after the vtable and the result */

gboolean layout_libstdcxx(const SleptWord *word, LockState *state)
{
    guint32 value;
    layout_copy(word, 0, &value, sizeof value);
    if (word->address % 8 || !word->call.shared || word->call.value != value)
        return FALSE;
    if (value == FUTURE_AWAITED)
        *state = (LockState){.form = WAIT_FUTURE, .address = word->address - FUTURE_STATUS_AT};
    else
        *state = (LockState){.kind = KIND_LIBC, .form = WAIT_INIT, .address = word->address};
    return value == FUTURE_AWAITED ||
           (value == GUARD_PENDING_AND_AWAITED && word->call.command == FUTEX_WAIT);
}
