/* What a futex syscall means, from its arguments. The BPF programs share it. */
#pragma once

#include <asm/unistd.h>
#include <linux/futex.h>
#include <linux/types.h>

/* Syscalls that are newer than some headers. Every processor has the same numbers for them. */
enum {
    FUTEX_NR_WAITV = 449,
    FUTEX_NR_WAKE = 454,
    FUTEX_NR_WAIT = 455,
    FUTEX_NR_REQUEUE = 456,
};

/* The kernel's own errno values for an interrupted call, which only tracers see. */
enum {
    FUTEX_ERESTARTSYS = 512,
    FUTEX_ERESTART_RESTARTBLOCK = 516,
};

/* An op is a command and FUTEX_PRIVATE_FLAG, as futex(2) has them, and these. */
#define FUTEX_COMMAND_MASK 127
#define FUTEX_COMMAND_WAITV 31 /* futex_waitv and futex_wait, which have no command */
#define FUTEX_OP_TIMED (1u << 16)
#define FUTEX_OP_REQUEUED (1u << 17)
#define FUTEX_OP_MAYBE_LOCK (1u << 18) /* of a language, whose locks sleep as conditions do */

enum futex_role {
    FUTEX_ROLE_NONE, /* it is no futex call */
    FUTEX_ROLE_OTHER,
    FUTEX_ROLE_WAIT,
    FUTEX_ROLE_WAKE,
};

struct futex_meaning {
    __u64 address;
    __u64 second; /* the word that a wake also wakes, or moves sleepers to; or 0 */
    __u32 op;
    __u32 value; /* that a wait expects, or how many to wake */
    enum futex_role role;
    __u32 listed; /* `address` is that of a list, whose entry futex_decode_entry needs */
};

/* The kernel's struct futex_waitv. */
struct futex_entry {
    __u64 value, address;
    __u32 flags, reserved;
};

static inline enum futex_role futex_role_of(__u32 op)
{
    const __u32 waits = 1u << FUTEX_WAIT | 1u << FUTEX_WAIT_BITSET | 1u << FUTEX_LOCK_PI |
                        1u << FUTEX_LOCK_PI2 | 1u << FUTEX_WAIT_REQUEUE_PI |
                        1u << FUTEX_COMMAND_WAITV;
    const __u32 wakes = 1u << FUTEX_WAKE | 1u << FUTEX_WAKE_BITSET | 1u << FUTEX_WAKE_OP |
                        1u << FUTEX_UNLOCK_PI | 1u << FUTEX_REQUEUE | 1u << FUTEX_CMP_REQUEUE |
                        1u << FUTEX_CMP_REQUEUE_PI;
    __u32 command = op & FUTEX_COMMAND_MASK, bit = command < 32 ? 1u << command : 0;
    return bit & waits ? FUTEX_ROLE_WAIT : bit & wakes ? FUTEX_ROLE_WAKE : FUTEX_ROLE_OTHER;
}

/* Of the newer calls' flags only the private one matters: FUTEX2_NUMA leaves the word where it is.
 */
static inline __attribute__((always_inline)) struct futex_meaning futex_decode(long number,
                                                                               const __u64 args[6])
{
    struct futex_meaning call = {.address = args[0], .value = args[2]};
    if (number == __NR_futex) {
        __u32 command = args[1] & FUTEX_COMMAND_MASK;
        call.op =
            (args[1] & (FUTEX_COMMAND_MASK | FUTEX_PRIVATE_FLAG)) | (args[3] ? FUTEX_OP_TIMED : 0);
        if (command == FUTEX_UNLOCK_PI)
            call.value = 1;
        if (command == FUTEX_WAKE_OP || command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE ||
            command == FUTEX_CMP_REQUEUE_PI)
            call.second = args[4];
    } else if (number == FUTEX_NR_WAIT) {
        call.op =
            FUTEX_COMMAND_WAITV | (args[3] & FUTEX_PRIVATE_FLAG) | (args[4] ? FUTEX_OP_TIMED : 0);
        call.value = args[1];
    } else if (number == FUTEX_NR_WAKE) {
        call.op = FUTEX_WAKE | (args[3] & FUTEX_PRIVATE_FLAG);
    } else if (number == FUTEX_NR_WAITV) {
        call.op = FUTEX_COMMAND_WAITV | (args[3] ? FUTEX_OP_TIMED : 0);
        call.listed = 1;
    } else if (number == FUTEX_NR_REQUEUE) {
        call.op = FUTEX_CMP_REQUEUE;
        call.listed = 1;
    } else {
        return call;
    }
    call.role = futex_role_of(call.op);
    return call;
}

static inline void futex_decode_entry(struct futex_meaning *call, const struct futex_entry *entry)
{
    call->address = entry->address;
    call->op |= entry->flags & FUTEX_PRIVATE_FLAG;
    if (call->role == FUTEX_ROLE_WAIT)
        call->value = entry->value;
    call->listed = 0;
}

/* Whether a wait that returned this errno, or 0, had gone to sleep. Other errors come at once. */
static inline int futex_has_slept(long error)
{
    const long interrupted = 4, timed_out = 110;
    return error == 0 || error == interrupted || error == timed_out ||
           (error >= FUTEX_ERESTARTSYS && error <= FUTEX_ERESTART_RESTARTBLOCK);
}
