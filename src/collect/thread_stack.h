/* Takes a thread's stack. /proc gives a sleeping thread's stack pointer and program counter,
 * which is enough for most code. Only a running thread, or code that keeps a frame pointer, needs
 * a stop, and then of that one thread while its stack is copied. */
#pragma once

#include "os/task.h"
#include "symbols/symbols.h"

typedef enum {
    STOP_NEVER,
    STOP_UNNOTICED, /* not in a sleep that a stop would end with EINTR */
    STOP_AS_NEEDED,
} StopPolicy;

/* A word that must hold a value at the moment of the capture, such as a lock's owner field. */
typedef struct {
    guint64 address;
    guint32 mask, value;
    int tid; /* a thread of the process that has the word at that address */
} StackGuard;

typedef struct {
    TaskSyscall call; /* what the thread was doing at that moment */
    StackId stack;    /* STACK_NONE if it ran and could not be stopped */
    gboolean stopped;
    gint64 pause_ns;
    int stop_failure; /* the errno of a stop that was wanted and failed; otherwise 0 */
} ThreadStack;

typedef struct StackTaker StackTaker;

StackTaker *thread_stack_new_taker(Symbols *symbols);
void thread_stack_free_taker(StackTaker *taker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackTaker, thread_stack_free_taker)

/* FALSE if the thread is gone or can't be read, or if the guard, which may be NULL, failed. */
gboolean thread_stack_take(StackTaker *taker, ThreadId thread, StopPolicy policy,
                           const StackGuard *guard, ThreadStack *taken);

/* Whether the target's threads can be read at all. The error gives the remedy. */
gboolean thread_stack_check(Target *target, GError **error);
