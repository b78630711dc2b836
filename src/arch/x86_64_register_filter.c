#include "arch/register_filter.h"

#include "base/error.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, equal, unequal) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, equal, unequal)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* PTRACE_SETREGS has to go through: gdbserver moves the program counter back and forth at an int3
 * of the target's own, and may drop that signal if it then finds the counter elsewhere. */
gboolean register_filter_raise(GError **error)
{
    struct sock_filter steps[] = {
        LOAD(nr),
        SKIP_IF(SYS_ptrace, 0, 4),
        LOAD(args[0]),
        SKIP_IF(PTRACE_SETREGSET, 1, 0),
        SKIP_IF(PTRACE_SETFPREGS, 0, 1),
        RETURN(SECCOMP_RET_ERRNO), /* with an errno of 0 */
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {G_N_ELEMENTS(steps), steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        return TRUE;
    return error_set(error, ERROR_UNSUPPORTED,
                     "cannot keep gdbserver off the target's vector registers (seccomp: %s); use "
                     "--watch perf",
                     g_strerror(errno));
}
