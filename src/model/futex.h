/* What a futex syscall means. */
#pragma once

#include "model/resource.h"

/* Syscalls that are newer than Debian 12's headers, or than older ones. */
enum {
    FUTEX_NR_WAITV = 449,
    FUTEX_NR_WAKE = 454,
    FUTEX_NR_WAIT = 455,
};

/* Stands in the place of `op & 127` for futex_waitv and futex_wait, which have no command. */
#define FUTEX_COMMAND_WAITV 31

/* How a thread went to sleep: evidence for the kind of lock. */
typedef struct {
    gboolean known;
    guint8 command; /* op & 127 */
    guint8 shared;  /* FUTEX_PRIVATE_FLAG was not given */
    guint8 timed;
    guint32 value;     /* that the word was expected to hold */
    gboolean requeued; /* it slept on a condition, and was moved to this word: a mutex's */
} FutexCall;

gboolean futex_command_waits(guint command);
gboolean futex_command_wakes(guint command);

/* From the arguments of futex(2). */
FutexCall futex_call_of(guint op, guint32 value, gboolean timed);
