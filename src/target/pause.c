#include "target/pause.h"

#include "arch/context.h"
#include "arch/syscalls_abi.h"
#include "base/clock.h"
#include "model/futex.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define PATIENCE_NS (500 * NS_PER_MS)
#define MIN_NAP_NS (10 * NS_PER_US)
#define NR_EPOLL_PWAIT2 441

typedef struct {
    int tid;
    gboolean was_running;
    PauseFunc func;
    gpointer data;
    int failure;
    gint64 pause_ns;
} Pause;

gboolean pause_goes_unnoticed(long syscall_number)
{
    static const long restarted[] = {
        __NR_futex, FUTEX_NR_WAITV, FUTEX_NR_WAIT, __NR_restart_syscall, __NR_nanosleep,
        __NR_poll,  __NR_ppoll,     __NR_select,   __NR_clock_nanosleep, __NR_pselect6,
        __NR_pause, __NR_wait4,     __NR_waitid,   __NR_rt_sigsuspend,   __NR_flock,
    };
    for (gsize i = 0; i < G_N_ELEMENTS(restarted); i++)
        if (restarted[i] == syscall_number)
            return TRUE;
    return FALSE;
}

/* Each of these has done nothing when it fails with EINTR. */
static gboolean may_restart(const InterruptedCall *call, gboolean was_running)
{
    switch (call->number) {
    case __NR_epoll_wait:
    case __NR_epoll_pwait:
        return was_running || (int)call->args[3] < 0;
    case NR_EPOLL_PWAIT2:
    case __NR_semtimedop:
        return was_running || call->args[3] == 0;
    case __NR_rt_sigtimedwait:
        return was_running || call->args[2] == 0;
    case __NR_io_getevents:
        return was_running || call->args[4] == 0;
    case __NR_semop:
        return TRUE;
    case __NR_accept:
    case __NR_accept4:
    case __NR_read:
    case __NR_readv:
    case __NR_recvfrom:
    case __NR_recvmsg:
    case __NR_write:
    case __NR_writev:
    case __NR_sendto:
    case __NR_sendmsg:
        return was_running;
    default:
        return FALSE;
    }
}

/* WNOWAIT leaves a launched command's exit status to be reaped later. It also leaves an intercepted
 * signal with the thread, which the kernel then delivers should whylock die. */
static int await_stop(int tid, gint64 start_ns, siginfo_t *stop)
{
    for (;;) {
        stop->si_pid = 0;
        if (waitid(P_PID, tid, stop, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
            return ESRCH;
        if (stop->si_pid)
            return stop->si_code == CLD_TRAPPED ? 0 : ESRCH;
        gint64 waited_ns = clock_now_ns() - start_ns;
        if (waited_ns > PATIENCE_NS)
            return ETIMEDOUT;
        struct timespec nap = {.tv_nsec = CLAMP(waited_ns / 8, MIN_NAP_NS, NS_PER_MS)};
        nanosleep(&nap, NULL);
    }
}

static void *trace_thread(void *data)
{
    Pause *pause = data;
    prctl(PR_SET_TIMERSLACK, 1);
    gint64 start_ns = clock_now_ns();
    if (ptrace(PTRACE_SEIZE, pause->tid, NULL, NULL) != 0 ||
        ptrace(PTRACE_INTERRUPT, pause->tid, NULL, NULL) != 0) {
        pause->failure = errno;
        return NULL;
    }
    siginfo_t stop;
    pause->failure = await_stop(pause->tid, start_ns, &stop);
    if (pause->failure)
        return NULL;

    struct user_regs_struct saved;
    if (ptrace(PTRACE_GETREGSET, pause->tid, NT_PRSTATUS, &(struct iovec){&saved, sizeof saved}) ==
        0) {
        gboolean ours = stop.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8);
        InterruptedCall call;
        if (ours && context_interrupted_call(&saved, &call) &&
            may_restart(&call, pause->was_running))
            context_restart_call(pause->tid);
        guint64 registers[SNAPSHOT_REGISTERS];
        context_from_ptrace(&saved, registers);
        pause->func(registers, pause->data);
    } else {
        pause->failure = ESRCH;
    }
    /* A stop that is no ptrace event is a signal on its way to the thread. */
    long signal_number = stop.si_status >> 8 ? 0 : stop.si_status;
    pause->pause_ns = clock_now_ns() - start_ns;
    ptrace(PTRACE_DETACH, pause->tid, NULL, signal_number);
    return NULL;
}

/* ptrace cannot let go of a thread that has not stopped yet, but the exit of its tracer does. So
 * the tracer is a thread that lives for this one stop. */
int pause_thread(int tid, gboolean was_running, PauseFunc func, gpointer data, gint64 *pause_ns)
{
    Pause pause = {.tid = tid, .was_running = was_running, .func = func, .data = data};
    sigset_t all, before;
    sigfillset(&all); /* Ctrl-Z has to wait too */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t tracer;
    int failure = pthread_create(&tracer, NULL, trace_thread, &pause);
    if (!failure)
        pthread_join(tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *pause_ns = pause.pause_ns;
    return failure ? failure : pause.failure;
}
