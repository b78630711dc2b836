#include "collect/watch/debugregs.h"

#include "arch/watchpoint.h"
#include "base/clock.h"
#include "base/error.h"
#include "os/perf_ring.h"
#include "os/task.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_NS (2 * NS_PER_S)
#define POLL_US 100
#define REAP_US 1000

typedef struct {
    int pid, count, gdbserver_pid;
    gint64 pause_ns;
    GError **error;
    gint finished; /* atomic */
} Visit;

/* The signal that the stop has taken from the thread, and that it must get back. */
static long owed_signal(int tid, int status, int gdbserver_pid)
{
    siginfo_t info;
    if (status >> 16 || ptrace(PTRACE_GETSIGINFO, tid, 0L, &info) != 0)
        return 0;
    if (info.si_signo == SIGTRAP && info.si_code == TRAP_HWBKPT)
        return 0;
    if (gdbserver_pid && info.si_signo == SIGSTOP && info.si_pid == gdbserver_pid)
        return 0;
    return info.si_signo;
}

/* Handles one thread that has stopped or exited. FALSE if there is none yet. */
static gboolean visit_next(Visit *visit)
{
    int status, tid = waitpid(-1, &status, __WALL | WNOHANG);
    if (tid <= 0 || !WIFSTOPPED(status))
        return tid > 0;
    gint64 start_ns = clock_now_ns();
    visit->count = watchpoint_reserve(tid, visit->count);
    ptrace(PTRACE_DETACH, tid, 0L, owed_signal(tid, status, visit->gdbserver_pid));
    visit->pause_ns = MAX(visit->pause_ns, clock_now_ns() - start_ns);
    return TRUE;
}

static gboolean cannot_seize(int pid, int tid, int number, GError **error)
{
    int tracer = (int)task_read_status(pid, tid, "TracerPid");
    TaskStat stat;
    if (tracer > 0 && task_read_stat(tracer, tracer, &stat))
        return error_set(error, ERROR_FAILED,
                         "pid %d is already being traced by %s (pid %d); detach that, or use "
                         "--watch perf",
                         pid, stat.name, tracer);
    return error_set(error, error_code_of_errno(number),
                     "cannot attach to pid %d: %s; run with sudo", pid, g_strerror(number));
}

static gboolean any_seized(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static gboolean visit_threads(int pid, Visit *visit, GError **error)
{
    g_autoptr(GArray) tids = task_list(pid);
    gboolean seized = TRUE;
    for (guint i = 0; seized && i < tids->len; i++) {
        int tid = g_array_index(tids, int, i);
        if (ptrace(PTRACE_SEIZE, tid, 0L, 0L) == 0) {
            ptrace(PTRACE_INTERRUPT, tid, 0L, 0L);
        } else {
            int number = errno;
            if (task_alive(pid, tid))
                seized = cannot_seize(pid, tid, number, error);
        }
        while (visit_next(visit))
            continue;
    }
    for (gint64 end_ns = clock_now_ns() + PATIENCE_NS; any_seized();) {
        if (clock_now_ns() > end_ns)
            return seized &&
                   error_set(error, ERROR_FAILED,
                             "a thread of pid %d is stuck in the kernel, where a debugger "
                             "cannot reach it; use --watch perf",
                             pid);
        if (!visit_next(visit))
            g_usleep(POLL_US);
    }
    return seized;
}

static gpointer run_tracer(gpointer data)
{
    Visit *visit = data;
    gboolean visited = visit_threads(visit->pid, visit, visit->error);
    g_atomic_int_set(&visit->finished, TRUE);
    return GINT_TO_POINTER(visited);
}

/* An exec waits until the seized threads that it killed are reaped, and a seize waits for the exec.
 * So the tracer cannot be left to reap them. */
static void reap_until_finished(const Visit *visit)
{
    while (!g_atomic_int_get(&visit->finished)) {
        siginfo_t info = {0};
        waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL);
        if (info.si_pid && info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
            waitpid(info.si_pid, NULL, __WALL | WNOHANG);
        else
            g_usleep(REAP_US);
    }
}

/* ptrace cannot let go of a thread that has not stopped yet, but the exit of its tracer does. */
static gboolean visit_all(Visit *visit)
{
    GThread *tracer = g_thread_try_new("tracer", run_tracer, visit, visit->error);
    if (tracer)
        reap_until_finished(visit);
    return tracer && g_thread_join(tracer);
}

gboolean debugregs_reserve(int pid, int *count, gint64 *pause_ns, GError **error)
{
    /* A debug register is a perf event inside the kernel, and a machine's first such event takes
     * milliseconds to set up. Better that we wait for it than a stopped thread. */
    struct perf_event_attr attr = perf_ring_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    int first_event = perf_ring_open_event(&attr, 0, -1, "a perf event", NULL);
    Visit visit = {.pid = pid, .count = *count, .error = error};
    gboolean visited = visit_all(&visit);
    if (first_event >= 0)
        close(first_event);
    *count = visit.count;
    *pause_ns = visit.pause_ns;
    return visited;
}

gboolean debugregs_rescue(int pid, int gdbserver_pid, GError **error)
{
    return visit_all(&(Visit){.pid = pid, .gdbserver_pid = gdbserver_pid, .error = error});
}
