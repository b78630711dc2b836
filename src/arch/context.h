/* A thread's registers in the forms that the kernel hands out: through perf, through ptrace and in
 * a core, and on the stack of a signal handler. `registers` has SNAPSHOT_REGISTERS words. */
#pragma once

#include "arch/registers.h"

#include <glib.h>
#include <sys/user.h>

/* A thread that a stop takes out of a syscall. arm64 shows it already moved back to the instruction
 * if the call will start again, and has lost the first argument if it will not. */
#if defined(__x86_64__)
#define CONTEXT_REWIND_BYTES 0
#define CONTEXT_RESTARTS_CALLS 1
#else
#define CONTEXT_REWIND_BYTES 4
#define CONTEXT_RESTARTS_CALLS 0
#endif

/* For perf_event_attr.sample_regs_user. */
extern const guint64 context_perf_mask;

void context_from_perf(const guint64 *sampled, guint64 *registers);
void context_from_ptrace(const struct user_regs_struct *saved, guint64 *registers);

typedef struct {
    long number;
    guint64 args[6];
} InterruptedCall;

/* Whether a stopped thread is about to leave a syscall with EINTR, and could start it again. */
gboolean context_interrupted_call(const struct user_regs_struct *saved, InterruptedCall *call);
void context_restart_call(int tid);

/* Whether a thread in a core file was in a syscall. arm64 keeps no mark of that, so there only
 * what looks like a futex call counts. */
gboolean context_dumped_call(const struct user_regs_struct *saved, InterruptedCall *call);

/* Its pthread_t; 0 where the registers do not have it. */
guint64 context_thread_descriptor(const struct user_regs_struct *saved);

typedef struct {
    guint8 bytes[12];
    guint length;
} KnownCode;

extern const KnownCode context_signal_return; /* what a signal handler returns to */
extern const KnownCode context_thread_call;   /* in musl's clone, up to the call of a new thread */

/* How far above the stack pointer, at context_signal_return, a register of the interrupted code is.
 */
gsize context_signal_offset(guint number);
