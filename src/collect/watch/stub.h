/* What gdb sees of the target: one thread, stopped at a recorded hit. Nothing that gdb sends can
 * write to the target, plant a breakpoint in it, signal it or stop it. */
#pragma once

#include "collect/watch/guard.h"

typedef struct {
    GuardBoard *board;
    guint64 wanted[GUARD_WATCHPOINTS]; /* gdb's watchpoints; 0 in a free place */
    gboolean waiting;                  /* gdb has continued, and waits for a stop reply */
    gboolean acknowledging;            /* until gdb turns that off */
} Stub;

/* The reply to one of gdb's packets, or NULL where the reply is the next stop. The caller frees it.
 */
char *stub_answer(Stub *stub, const char *request);

gboolean stub_wants(const Stub *stub, guint64 address);
