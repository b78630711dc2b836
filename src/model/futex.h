/* What a futex syscall means. */
#pragma once

#include "model/futex_abi.h"
#include "model/resource.h"

/* How a thread went to sleep: evidence for the kind of lock. */
typedef struct {
    gboolean known;
    guint8 command; /* op & 127 */
    guint8 shared;  /* FUTEX_PRIVATE_FLAG was not given */
    guint8 timed;
    guint32 value;     /* that the word was expected to hold */
    gboolean requeued; /* it slept on a condition, and was moved to this word: a mutex's */
} FutexCall;

/* `op` is futex(2)'s, or that of a struct futex_meaning. */
FutexCall futex_call_of(guint op, guint32 value, gboolean timed);
