/* --watch gdb: keeps gdb's watchpoints on the next few locks, and takes a stack at each stop. */
#include "base/interrupt.h"
#include "collect/watch/job.h"
#include "collect/watch/types.h"

typedef struct {
    WatchedLock *lock;   /* NULL in a free place */
    gint64 number;       /* gdb's, for the watchpoint */
    gint64 time_left_ns; /* runs only while gdb waits for a hit */
} Turn;

typedef struct {
    Job *job;
    Session *session;
    Types *types;
    Turn turns[GUARD_WATCHPOINTS];
    guint next; /* of the job's locks */
} Watch;

static gboolean check_installed(GError **error)
{
    static const char *const programs[] = {"gdb", "gdbserver"};
    for (guint i = 0; i < G_N_ELEMENTS(programs); i++) {
        g_autofree char *path = g_find_program_in_path(programs[i]);
        if (!path)
            return error_set(error, ERROR_UNSUPPORTED,
                             "%s is not installed; run 'apt install gdb gdbserver', or use "
                             "--watch perf",
                             programs[i]);
    }
    return TRUE;
}

/* The number of the hardware watchpoint that a result or a stop speaks of, or 0. */
static gint64 watchpoint_number(const MiRecord *record)
{
    const json_t *watchpoint = json_object_get(record->results, "hw-awpt");
    const char *number =
        mi_string(watchpoint ? watchpoint : json_object_get(record->results, "hw-rwpt"), "number");
    return number ? g_ascii_strtoll(number, NULL, 10) : 0;
}

static gboolean start_turn(Watch *watch, Turn *turn, GError **error)
{
    WatchedLock *lock = watch->job->locks->pdata[watch->next++];
    g_autoptr(MiRecord) result =
        session_ask(watch->session, error, "-break-watch %s \"*(int *) 0x%" G_GINT64_MODIFIER "x\"",
                    watch->job->setup->reads_only ? "-r" : "-a", lock->word);
    if (!result)
        return FALSE;
    *turn = (Turn){lock, watchpoint_number(result), JOB_LOCK_TIME_NS};
    return turn->number ||
           error_set(error, ERROR_UNSUPPORTED, "gdb set no hardware watchpoint; use --watch perf");
}

static gboolean end_turn(Watch *watch, Turn *turn, GError **error)
{
    job_finish_lock(watch->job, g_steal_pointer(&turn->lock));
    g_autoptr(MiRecord) result =
        session_ask(watch->session, error, "-break-delete %" G_GINT64_FORMAT, turn->number);
    return result != NULL;
}

static Stack *unwind_hit(const Job *job, const GuardHit *hit)
{
    static const int dwarf_numbers[GDB_REGISTERS] = {
        SNAPSHOT_RAX, SNAPSHOT_RBX, SNAPSHOT_RCX, SNAPSHOT_RDX, SNAPSHOT_RSI, SNAPSHOT_RDI,
        SNAPSHOT_RBP, SNAPSHOT_RSP, SNAPSHOT_R8,  SNAPSHOT_R9,  SNAPSHOT_R10, SNAPSHOT_R11,
        SNAPSHOT_R12, SNAPSHOT_R13, SNAPSHOT_R14, SNAPSHOT_R15, SNAPSHOT_RIP};
    Snapshot snapshot = {
        .pid = job->pid,
        .known = SNAPSHOT_ALL_KNOWN,
        .stack = hit->stack + GUARD_RED_ZONE_BYTES,
        .stack_bytes = MAX(hit->stack_bytes, GUARD_RED_ZONE_BYTES) - GUARD_RED_ZONE_BYTES,
    };
    for (int i = 0; i < GDB_REGISTERS; i++)
        snapshot.registers[dwarf_numbers[i]] = hit->registers[i];
    return symbols_name(job->setup->symbols, symbols_unwind(job->setup->symbols, &snapshot));
}

static void take_hit(Watch *watch, Turn *turn)
{
    const GuardHit *hit = &session_board(watch->session)->hit;
    Stack *plain = unwind_hit(watch->job, hit);
    if (turn->lock->wants_name && !turn->lock->name)
        types_name_lock(watch->types, plain, turn->lock);
    g_autoptr(Stack) stack =
        watch->job->setup->args ? types_add_args(watch->types, plain) : stack_ref(plain);
    job_add_hit(watch->job, turn->lock, hit->tid, stack);
}

/* Runs to the next stop, and ends the turns that are then over. */
static gboolean step(Watch *watch, gint64 timeout_ns, GError **error)
{
    gint64 start_ns = clock_now_ns();
    g_autoptr(MiRecord) stop = session_continue(watch->session, timeout_ns, error);
    if (!stop)
        return FALSE;
    /* It can only be more if whylock was suspended, which is no fault of the other locks. */
    gint64 waited_ns = MIN(clock_now_ns() - start_ns, timeout_ns);
    const char *reason = mi_string(stop->results, "reason");
    if (reason && g_str_has_prefix(reason, "exited"))
        return error_set(error, ERROR_FAILED, "gdb lost its connection to the guard");
    for (Turn *turn = watch->turns; turn < watch->turns + GUARD_WATCHPOINTS; turn++) {
        if (!turn->lock)
            continue;
        if (turn->number == watchpoint_number(stop))
            take_hit(watch, turn);
        turn->time_left_ns -= waited_ns;
        if ((turn->time_left_ns <= 0 || job_hits(turn->lock) >= watch->job->hits_per_lock) &&
            !end_turn(watch, turn, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean watch_all(Watch *watch, GError **error)
{
    const GuardBoard *board = session_board(watch->session);
    if (board->ending[0])
        return error_set(error, board->ending_code, "%s", board->ending);
    while (watch->job->done < watch->job->locks->len) {
        gint64 timeout_ns = JOB_LOCK_TIME_NS;
        for (Turn *turn = watch->turns; turn < watch->turns + board->watchpoints; turn++) {
            if (!turn->lock && watch->next < watch->job->locks->len &&
                !start_turn(watch, turn, error))
                return FALSE;
            if (turn->lock)
                timeout_ns = MIN(timeout_ns, turn->time_left_ns);
        }
        if (!step(watch, timeout_ns, error))
            return FALSE;
    }
    return TRUE;
}

gboolean job_watch_with_gdb(Job *job, GError **error)
{
    if (!check_installed(error))
        return FALSE;
    g_autoptr(Session) session =
        session_start(job->pid, job->pidfd, (int)MIN(job->locks->len, GUARD_WATCHPOINTS),
                      job->setup->max_pause_ns, job->setup->symbols_options, error);
    if (!session)
        return FALSE;
    g_autoptr(Types) types = types_new(session, job->setup->symbols_options);
    Watch watch = {.job = job, .session = session, .types = types};
    g_autoptr(GError) failure = NULL;
    watch_all(&watch, &failure);

    gboolean released = session_end(session, error);
    const GuardBoard *board = session_board(session);
    if (watch.next)
        job_note_pause(job, board->longest_pause_ns);
    if (!released || !failure)
        return released;
    /* When the guard ends the watch, gdb only sees the target go. */
    if (board->ending[0])
        return error_set(error, board->ending_code, "%s", board->ending);
    if (interrupt_pending())
        return error_set(error, ERROR_GONE, "interrupted");
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}
