/* What gdb sees of the target: one thread, stopped at a recorded hit. Nothing that gdb sends can
 * write to the target, plant a breakpoint in it, signal it or stop it. */
#pragma once

#include "collect/watch/feed.h"

typedef struct {
    int pid;
    const Hit *hit;         /* where gdb is, and where it stops when it continues; or NULL */
    gboolean acknowledging; /* until gdb turns that off */
} Stub;

/* The reply to one of gdb's packets. The caller frees it. */
char *stub_answer(Stub *stub, const char *request);
