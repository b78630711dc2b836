/* Takes a live thread's stack. /proc gives a sleeping thread's stack pointer and program counter,
 * which is enough for most code. Only a running thread, or code that keeps a frame pointer, needs
 * a stop, and then of that one thread while its stack is copied. */
#pragma once

#include "symbols/symbols.h"
#include "target/task.h"

typedef enum {
    CAPTURE_NEVER_STOP,
    CAPTURE_STOP_UNNOTICED, /* not in a sleep that a stop would end with EINTR */
    CAPTURE_STOP_AS_NEEDED,
} CapturePolicy;

/* A word that must hold a value at the moment of the capture, such as a lock's owner field. */
typedef struct {
    guint64 address;
    guint32 mask, value;
    int tid; /* a thread of the process that has the word at that address */
} CaptureGuard;

typedef struct {
    TaskSyscall call; /* what the thread was doing at that moment */
    StackId stack;    /* STACK_NONE if it ran and could not be stopped */
    gboolean stopped;
    gint64 pause_ns;
    int stop_failure; /* the errno of a stop that was wanted and failed; otherwise 0 */
} Capture;

typedef struct Capturer Capturer;

Capturer *capture_new(Symbols *symbols);
void capture_free(Capturer *capturer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capturer, capture_free)

/* FALSE if the thread is gone or can't be read, or if the guard, which may be NULL, failed. */
gboolean capture_thread(Capturer *capturer, ThreadId thread, CapturePolicy policy,
                        const CaptureGuard *guard, Capture *capture);

/* Whether the target's threads can be read at all. The error gives the remedy. */
gboolean capture_check(Target *target, GError **error);
