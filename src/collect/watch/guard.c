#include "collect/watch/guard.h"

#include "arch/register_filter.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "collect/watch/debugregs.h"
#include "collect/watch/gdbserver.h"
#include "collect/watch/threads.h"
#include "os/task.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROUND_GAP_NS (25 * NS_PER_MS)
#define ROUND_GAP_PER_THREAD_NS (250 * NS_PER_US) /* arming interrupts every thread */
#define SILENCE_NS (2 * NS_PER_S) /* from whylock, after which the target is let go */
#define TICK_MS 5

typedef struct {
    GuardBoard *board;
    Gdbserver *server; /* NULL while detached */
    Watchpoint watchpoints[GUARD_WATCHPOINTS];
    int hits_left[GUARD_WATCHPOINTS]; /* in this round; none between rounds */
    int looks[GUARD_WATCHPOINTS];     /* the rounds that have begun since the last hit */
    /* A round's first hit, where it came after the round's end. Dropping it would lose the long
     * holds. It has no looks while there is none. */
    GuardHit late[GUARD_WATCHPOINTS];
} Guard;

static gboolean has_ended(const Guard *guard)
{
    return guard->board->ending[0] != '\0';
}

/* Takes the reason, which may be NULL. */
static void end_watch(Guard *guard, GError *reason)
{
    if (reason && !has_ended(guard)) {
        guard->board->ending_code = reason->code;
        g_strlcpy(guard->board->ending, reason->message, sizeof guard->board->ending);
    }
    g_clear_error(&reason);
}

static void record_hit(gpointer data, int tid, guint64 address)
{
    Guard *guard = data;
    GuardBoard *board = guard->board;
    int place = 0;
    while (place < GUARD_WATCHPOINTS && guard->watchpoints[place].address != address)
        place++;
    if (place == GUARD_WATCHPOINTS)
        return;
    int left = guard->hits_left[place], looks = guard->looks[place];
    guard->looks[place] = 0;
    if (left <= 1)
        gdbserver_arm(guard->server, guard->watchpoints[place], FALSE);
    GdbRegisters registers;
    if ((left == 0 && looks == 0) || !gdbserver_registers(guard->server, tid, &registers))
        return;
    guard->hits_left[place] = MAX(left - 1, 0);
    GuardHit *kept = left ? &board->hits[board->hit_count++] : &guard->late[place];
    kept->hit = (Hit){.tid = tid,
                      .place = place,
                      .address = address,
                      .flags = registers.flags,
                      .looks = looks,
                      .red_zone_bytes = WATCHPOINT_RED_ZONE_BYTES,
                      .snapshot = {.pid = board->pid, .known = SNAPSHOT_ALL_KNOWN}};
    Snapshot *snapshot = &kept->hit.snapshot;
    watchpoint_from_gdb(&registers, snapshot->registers);
    gsize bytes =
        task_read_memory(tid, snapshot->registers[SNAPSHOT_SP] - WATCHPOINT_RED_ZONE_BYTES,
                         kept->stack, sizeof kept->stack);
    snapshot->stack_bytes = MAX(bytes, WATCHPOINT_RED_ZONE_BYTES) - WATCHPOINT_RED_ZONE_BYTES;
}

static void release(Guard *guard)
{
    GError *reason = NULL;
    memset(guard->watchpoints, 0, sizeof guard->watchpoints);
    if (guard->server)
        gdbserver_release(guard->server, &reason);
    guard->server = NULL;
    end_watch(guard, reason);
}

static void reserve(Guard *guard)
{
    GuardBoard *board = guard->board;
    GError *failure = NULL;
    if (poll(&(struct pollfd){.fd = GUARD_FD_PIDFD, .events = POLLIN}, 1, 0) > 0)
        error_set(&failure, ERROR_GONE, "the target exited");
    else if (threads_any_in_state(board->pid, 'T'))
        error_set(&failure, ERROR_GONE, "the target is stopped");
    else if (!task_alive(board->pid, board->pid))
        error_set(
            &failure, ERROR_UNSUPPORTED,
            "gdbserver cannot attach to a process whose main thread has exited; use --watch perf");
    else if (threads_would_lose_sigtrap_action(board->pid))
        error_set(&failure, ERROR_UNSUPPORTED,
                  "a watchpoint would undo how pid %d handles SIGTRAP; use --watch perf",
                  board->pid);
    else if (register_filter_raise(&failure) &&
             debugregs_reserve(board->pid, &board->places, &board->longest_pause_ns, &failure) &&
             board->places == 0)
        error_set(&failure, ERROR_UNSUPPORTED,
                  "cannot insert a watchpoint: pid %d has no free debug register; end the tool "
                  "that holds them, such as perf record -e mem:",
                  board->pid);
    end_watch(guard, failure);
}

static gboolean is_told_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return interrupt_pending() || sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP);
}

/* Deals with stops until then, or until whylock speaks, which it returns. */
static gboolean serve(Guard *guard, gint64 end_ns)
{
    GuardBoard *board = guard->board;
    struct pollfd fds[] = {{.fd = GUARD_FD_LINK, .events = POLLIN}, {.events = POLLIN}};
    while (!fds[0].revents && clock_now_ns() < end_ns) {
        if (guard->server)
            gdbserver_serve(guard->server);
        if (is_told_to_end())
            end_watch(guard, g_error_new(WHYLOCK_ERROR, ERROR_GONE, "the guard was told to end"));
        if (board->max_pause_ns && board->longest_pause_ns > board->max_pause_ns)
            end_watch(guard,
                      g_error_new(WHYLOCK_ERROR, ERROR_GONE, "a pause went over --max-pause"));
        if (has_ended(guard) || (guard->server && gdbserver_ending(guard->server)))
            return FALSE;
        fds[1].fd = guard->server ? gdbserver_fd(guard->server) : -1;
        poll(fds, G_N_ELEMENTS(fds), guard->server && gdbserver_busy(guard->server) ? 0 : TICK_MS);
    }
    return fds[0].revents != 0;
}

static void run_round(Guard *guard)
{
    GuardBoard *board = guard->board;
    g_autoptr(GArray) tids = task_list(board->pid);
    board->round_ns = ROUND_GAP_NS + tids->len * ROUND_GAP_PER_THREAD_NS;
    if (tids->len > GUARD_MAX_THREADS) {
        end_watch(guard, g_error_new(WHYLOCK_ERROR, ERROR_UNSUPPORTED,
                                     "pid %d has %u threads, and gdbserver would freeze more than "
                                     "%d for too long; run with sudo and --watch gdb",
                                     board->pid, tids->len, GUARD_MAX_THREADS));
        return;
    }
    if (!board->attached)
        reserve(guard);
    if (has_ended(guard))
        return;
    if (!guard->server) {
        guard->server =
            gdbserver_new(board->pid, GUARD_FD_PIDFD, &board->longest_pause_ns, record_hit, guard);
        gdbserver_attach(guard->server);
        board->attached = TRUE;
        if (gdbserver_ending(guard->server)) {
            release(guard);
            return;
        }
    }
    for (int i = 0; i < board->places; i++)
        if (guard->watchpoints[i].address != board->wanted[i].address)
            gdbserver_arm(guard->server, guard->watchpoints[i], FALSE);
    for (int i = 0; i < board->places && !has_ended(guard); i++) {
        gboolean same = guard->watchpoints[i].address == board->wanted[i].address;
        guard->looks[i] = same ? guard->looks[i] + 1 : 1;
        guard->watchpoints[i] = board->wanted[i];
        guard->hits_left[i] = board->wanted[i].address ? GUARD_HITS_PER_ROUND : 0;
        if (same && guard->hits_left[i] && guard->late[i].hit.looks) {
            board->hits[board->hit_count++] = guard->late[i];
            guard->hits_left[i]--;
        }
        guard->late[i].hit.looks = 0;
        if (board->wanted[i].address)
            gdbserver_arm(guard->server, board->wanted[i], TRUE);
    }
    serve(guard, clock_now_ns() + board->round_ns);
    memset(guard->hits_left, 0, sizeof guard->hits_left);
}

/* gdbserver inherits all of this. */
static void harden(void)
{
    prctl(PR_SET_NAME, GUARD_NAME);
    static const int ignored[] = {SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2};
    for (guint i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    /* A stopped thread waits for both of us, so neither should wait for a CPU. Needs privileges. */
    setpriority(PRIO_PROCESS, 0, -20);
    sched_setscheduler(0, SCHED_RR, &(struct sched_param){.sched_priority = 1});
}

static GuardBoard *map_board(void)
{
    struct stat status;
    if (fstat(GUARD_FD_BOARD, &status) != 0 || status.st_size != sizeof(GuardBoard))
        return MAP_FAILED;
    return mmap(NULL, sizeof(GuardBoard), PROT_READ | PROT_WRITE, MAP_SHARED, GUARD_FD_BOARD, 0);
}

gboolean guard_run(GError **error)
{
    GuardBoard *board = map_board();
    if (board == MAP_FAILED)
        return error_set(error, ERROR_FAILED, "the guard is started by whylock, not by hand");
    harden();
    Guard guard = {.board = board};
    while (!has_ended(&guard)) {
        char request;
        if (!serve(&guard, clock_now_ns() + SILENCE_NS)) {
            release(&guard);
            continue;
        }
        if (read(GUARD_FD_LINK, &request, 1) != 1)
            break;
        run_round(&guard);
        if (has_ended(&guard) || write(GUARD_FD_LINK, &request, 1) != 1)
            break;
    }
    release(&guard);
    munmap(board, sizeof *board);
    return TRUE;
}
