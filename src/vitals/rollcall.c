#include "vitals/rollcall.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/interrupt.h"
#include "base/sysname.h"
#include "model/report.h"
#include "trace/lockowner.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>

#define MAX_BUSY_DIVISOR 2 /* rounds take this part of the time at most */

/* Stacks are named only at the end, so that a round is as near to one moment as it can be. */
typedef struct {
    int tid;
    StackId stack;
    const char *thread, *state;
    gint64 count;
} Answer;

typedef struct {
    Target *target;
    const RollcallOptions *options;
    Crowd *crowd;
    Capturer *capturer;
    GHashTable *answers; /* set of Answer */
} Rollcall;

static guint hash_answer(gconstpointer data)
{
    const Answer *answer = data;
    return answer->stack * 65599u + answer->tid;
}

static gboolean answers_equal(gconstpointer left, gconstpointer right)
{
    const Answer *a = left, *b = right;
    return a->tid == b->tid && a->stack == b->stack && a->thread == b->thread &&
           a->state == b->state;
}

/* Tail calls within libc can leave no frame that names the kind of wait, but the call may. */
static const char *futex_state(Target *target, int pid, guint64 word, const FutexCall *futex)
{
    LockOwner owner;
    if (lockowner_read(target, pid, word, futex, &owner))
        return lock_kind_name(owner.kind);
    if (futex->command != FUTEX_WAIT_BITSET)
        return "futex";
    if (futex->shared && futex->value > 3 && target_outer_tid(target, pid, (int)futex->value))
        return lock_kind_name(KIND_JOIN);
    return "futex";
}

static const char *state_of(Target *target, ThreadId thread, char letter, const TaskSyscall *call)
{
    guint64 word;
    FutexCall futex;
    if (call->running)
        return "running";
    if (task_futex_wait(thread.pid, thread.tid, call, &word, &futex))
        return futex_state(target, thread.pid, word, &futex);
    if (call->number < 0)
        return letter == 'T' || letter == 't' ? "stopped" : "page fault";
    /* Only the frames can tell which sleep a stop has interrupted. */
    return call->number == SYS_restart_syscall ? NULL : sysname_of(call->number);
}

static void note_stop(Rollcall *rollcall, ThreadId thread, const Capture *capture)
{
    Crowd *crowd = rollcall->crowd;
    if (capture->stopped) {
        crowd->stops++;
        crowd->longest_pause_ns = MAX(crowd->longest_pause_ns, capture->pause_ns);
    }
    if (!capture->stop_failure)
        return;
    gint64 tracer = task_read_status(thread.pid, thread.tid, "TracerPid");
    const char *reason = g_strerror(capture->stop_failure);
    if (capture->stop_failure == ETIMEDOUT)
        reason = "it got no CPU in time, or was busy in the kernel";
    else if (tracer > 0)
        reason = intern_printf("pid %ld is tracing it", tracer);
    report_say(crowd->notes,
               "Some stacks are missing or cut short. A thread could not be stopped: %s.", reason);
}

static void call_thread(Rollcall *rollcall, ThreadId thread)
{
    CapturePolicy policy =
        rollcall->options->never_stop ? CAPTURE_NEVER_STOP : CAPTURE_STOP_AS_NEEDED;
    TaskStat stat;
    Capture capture;
    if (!task_read_stat(thread.pid, thread.tid, &stat) ||
        !crowd_wants(rollcall->crowd, thread.tid, stat.name) ||
        !capture_thread(rollcall->capturer, thread, policy, NULL, &capture))
        return;
    note_stop(rollcall, thread, &capture);
    Answer wanted = {
        .tid = thread.tid,
        .stack = capture.stack,
        .thread = intern_text(stat.name),
        .state = intern_text(state_of(rollcall->target, thread, stat.state, &capture.call)),
    };
    Answer *answer = g_hash_table_lookup(rollcall->answers, &wanted);
    if (!answer) {
        answer = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_add(rollcall->answers, answer);
    }
    answer->count++;
}

static void call_round(Rollcall *rollcall)
{
    g_autoptr(GArray) threads = target_threads(rollcall->target);
    rollcall->crowd->command = target_command(rollcall->target);
    for (guint i = 0; i < threads->len; i++)
        call_thread(rollcall, g_array_index(threads, ThreadId, i));
    rollcall->crowd->rounds += threads->len > 0;
}

/* FALSE if it was cut short by the target's exit or an interrupt. */
static gboolean rest_until(Target *target, gint64 until_ns)
{
    struct pollfd exited = {.fd = target_pidfd(target), .events = POLLIN};
    for (gint64 left_ns; !interrupt_pending() && (left_ns = until_ns - clock_now_ns()) > 0;) {
        struct timespec left = {left_ns / NS_PER_S, left_ns % NS_PER_S};
        if (ppoll(&exited, 1, &left, NULL) > 0)
            return FALSE;
    }
    return !interrupt_pending() && !target_exited(target);
}

static void call_rounds(Rollcall *rollcall)
{
    const RollcallOptions *options = rollcall->options;
    gint64 start_ns = clock_now_ns();
    gint64 end_ns = options->duration_ns == UNKNOWN ? G_MAXINT64 : start_ns + options->duration_ns;
    /* A command that has only just been launched is still in the loader. */
    gint64 due_ns = start_ns + (target_launched(rollcall->target) ? options->gap_ns / 10 : 0);
    while (rest_until(rollcall->target, due_ns)) {
        gint64 began_ns = clock_now_ns();
        call_round(rollcall);
        /* An uneven gap cannot fall into step with a periodic target. */
        due_ns = began_ns + MAX((gint64)((double)options->gap_ns * g_random_double_range(0.5, 1.5)),
                                (clock_now_ns() - began_ns) * MAX_BUSY_DIVISOR);
        if (due_ns >= end_ns) {
            rest_until(rollcall->target, end_ns);
            break;
        }
        progress_say(options->progress, "sampling: %ld rounds in %ld s (Ctrl-C ends it)",
                     rollcall->crowd->rounds, (began_ns - start_ns) / NS_PER_S);
    }
    rollcall->crowd->duration_ns = clock_now_ns() - start_ns;
}

gboolean rollcall_take(Target *target, Symbols *symbols, const RollcallOptions *options,
                       Crowd *crowd, GError **error)
{
    if (!capture_check(target, error) || !target_release(target, error))
        return FALSE;
    g_autoptr(Capturer) capturer = capture_new(symbols);
    g_autoptr(GHashTable) answers = g_hash_table_new_full(hash_answer, answers_equal, g_free, NULL);
    Rollcall rollcall = {target, options, crowd, capturer, answers};
    crowd->pid = target_pid(target);
    crowd->command = target_command(target);
    crowd->rounds = crowd->stops = 0;
    call_rounds(&rollcall);
    if (target_exited(target) && !target_launched(target))
        report_say(crowd->notes, "The process exited while it was being sampled.");

    GHashTableIter all;
    const Answer *answer;
    g_hash_table_iter_init(&all, answers);
    while (g_hash_table_iter_next(&all, (gpointer *)&answer, NULL)) {
        Stack *stack = symbols_name(symbols, answer->stack);
        crowd_add(crowd, answer->tid, answer->thread, stack, answer->state, answer->count);
        if (options->never_stop && (stack->cut || !stack->depth_frames))
            report_say(crowd->notes, "Without a stop, a running thread has no stack, and code "
                                     "that keeps a frame pointer may be cut short.");
    }
    return TRUE;
}
