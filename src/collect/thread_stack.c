#include "collect/thread_stack.h"

#include "arch/context.h"
#include "base/error.h"
#include "target/pause.h"

#include <errno.h>
#include <unistd.h>

#define STACK_BYTES (512 * 1024)
#define MAX_PLACES 65536

/* A thread that sleeps under the same innermost frames, at the same depth, has the same frame
 * pointer and link register as it had the last time. So one stop serves for all its later sleeps
 * there. */
typedef struct {
    int tid;
    StackId inner_frames;
    guint64 sp, fp, link;
} Place;

struct StackTaker {
    Symbols *symbols;
    GHashTable *places; /* set of Place */
    guint8 stack[STACK_BYTES];
};

typedef struct {
    StackTaker *taker;
    ThreadId thread;
    const StackGuard *guard;
    Snapshot snapshot;
    TaskSyscall call;
    gboolean guard_held;
} Copy;

static guint hash_place(gconstpointer data)
{
    const Place *place = data;
    return (guint)(place->sp >> 3) * 31 + place->inner_frames;
}

static gboolean places_equal(gconstpointer left, gconstpointer right)
{
    const Place *a = left, *b = right;
    return a->tid == b->tid && a->inner_frames == b->inner_frames && a->sp == b->sp;
}

StackTaker *thread_stack_new_taker(Symbols *symbols)
{
    StackTaker *taker = g_new(StackTaker, 1);
    taker->symbols = symbols;
    taker->places = g_hash_table_new_full(hash_place, places_equal, g_free, NULL);
    return taker;
}

void thread_stack_free_taker(StackTaker *taker)
{
    if (!taker)
        return;
    g_hash_table_unref(taker->places);
    g_free(taker);
}

static void copy_memory(Copy *copy)
{
    Snapshot *snapshot = &copy->snapshot;
    const StackGuard *guard = copy->guard;
    guint32 word = 0;
    copy->guard_held =
        !guard || (task_read_memory(guard->tid, guard->address, &word, sizeof word) &&
                   (word & guard->mask) == guard->value);
    if (!copy->guard_held)
        return;
    snapshot->pid = copy->thread.pid;
    snapshot->stack = copy->taker->stack;
    snapshot->stack_bytes = task_read_memory(copy->thread.tid, snapshot->registers[SNAPSHOT_SP],
                                             copy->taker->stack, STACK_BYTES);
}

static void copy_stopped(const guint64 *registers, gpointer data)
{
    Copy *copy = data;
    copy->snapshot = (Snapshot){.known = SNAPSHOT_ALL_KNOWN};
    memcpy(copy->snapshot.registers, registers, sizeof copy->snapshot.registers);
    copy_memory(copy);
}

static gboolean same_call(const TaskSyscall *a, const TaskSyscall *b)
{
    return !a->running && !b->running && a->number == b->number && a->sp == b->sp &&
           a->pc == b->pc && memcmp(a->args, b->args, sizeof a->args) == 0;
}

/* Leaves the call as "running" if the thread did not sleep through the copy. */
static gboolean copy_sleeping(Copy *copy)
{
    ThreadId thread = copy->thread;
    TaskSyscall after;
    if (!task_read_syscall(thread.pid, thread.tid, &copy->call))
        return FALSE;
    if (copy->call.running)
        return TRUE;
    copy->snapshot.registers[SNAPSHOT_SP] = copy->call.sp;
    copy->snapshot.registers[SNAPSHOT_PC] = copy->call.pc;
    copy->snapshot.known = REGISTER_BIT(SNAPSHOT_SP) | REGISTER_BIT(SNAPSHOT_PC);
    copy_memory(copy);
    if (!copy->call.pc || !task_read_syscall(thread.pid, thread.tid, &after))
        return FALSE;
    if (!same_call(&copy->call, &after))
        copy->call = (TaskSyscall){.running = TRUE};
    return TRUE;
}

static gboolean may_stop(const Copy *copy, StopPolicy policy)
{
    TaskStat stat;
    if (policy == STOP_NEVER)
        return FALSE;
    if (copy->call.running || pause_goes_unnoticed(copy->call.number))
        return TRUE;
    /* An uninterruptible sleep would only keep us waiting. */
    return policy == STOP_AS_NEEDED && CONTEXT_RESTARTS_CALLS &&
           task_read_stat(copy->thread.pid, copy->thread.tid, &stat) && stat.state != 'D';
}

static void remember(StackTaker *taker, const Place *place)
{
    if (g_hash_table_size(taker->places) >= MAX_PLACES)
        g_hash_table_remove_all(taker->places);
    g_hash_table_add(taker->places, g_memdup2(place, sizeof *place));
}

gboolean thread_stack_take(StackTaker *taker, ThreadId thread, StopPolicy policy,
                           const StackGuard *guard, ThreadStack *taken)
{
    const Core *core = target_core(symbols_target(taker->symbols));
    if (core) {
        const CoreThread *dumped = core_thread(core, thread.tid);
        *taken = (ThreadStack){.call = dumped->call,
                               .stack = symbols_unwind(taker->symbols, &dumped->registers)};
        return TRUE;
    }
    Copy copy = {.taker = taker, .thread = thread, .guard = guard};
    guint64 *registers = copy.snapshot.registers;
    if (!copy_sleeping(&copy))
        return FALSE;
    *taken = (ThreadStack){.call = copy.call};
    Place place = {.tid = thread.tid, .sp = copy.call.sp};
    if (!copy.call.running) {
        if (!copy.guard_held)
            return FALSE;
        taken->stack = place.inner_frames = symbols_unwind(taker->symbols, &copy.snapshot);
        if (!symbols_is_cut(taker->symbols, taken->stack))
            return TRUE;
        const Place *known = g_hash_table_lookup(taker->places, &place);
        if (known) {
            registers[SNAPSHOT_FP] = known->fp;
            registers[SNAPSHOT_RETURN] = known->link;
            copy.snapshot.known |= REGISTER_BIT(SNAPSHOT_FP) | REGISTER_BIT(SNAPSHOT_RETURN);
            taken->stack = symbols_unwind(taker->symbols, &copy.snapshot);
            return TRUE;
        }
    }
    if (!may_stop(&copy, policy))
        return TRUE;

    taken->stop_failure =
        pause_thread(thread.tid, copy.call.running, copy_stopped, &copy, &taken->pause_ns);
    if (taken->stop_failure)
        return taken->stop_failure != ESRCH;
    taken->stopped = TRUE;
    if (!copy.guard_held)
        return FALSE;
    if (registers[SNAPSHOT_SP] == copy.call.sp &&
        copy.call.pc - registers[SNAPSHOT_PC] <= CONTEXT_REWIND_BYTES) {
        place.fp = registers[SNAPSHOT_FP];
        place.link = registers[SNAPSHOT_RETURN];
        remember(taker, &place);
    } else {
        taken->call = (TaskSyscall){.running = TRUE};
    }
    taken->stack = symbols_unwind(taker->symbols, &copy.snapshot);
    return TRUE;
}

gboolean thread_stack_check(Target *target, GError **error)
{
    int pid = target_pid(target), tid = task_live_tid(pid);
    TaskSyscall call;
    if (tid && task_read_syscall(pid, tid, &call))
        return TRUE;
    ErrorCode code = error_code_of_errno(errno);
    if (!tid || target_exited(target))
        return error_set(error, ERROR_GONE, "pid %d has exited", pid);
    if (code == ERROR_DENIED)
        return error_set(error, code, "cannot read the threads of pid %d: not permitted; %s", pid,
                         geteuid() ? "run with sudo"
                                   : "in a container, add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
    return error_set(error, code, "cannot read /proc/%d/task/%d/syscall: %s", pid, tid,
                     g_strerror(errno));
}
