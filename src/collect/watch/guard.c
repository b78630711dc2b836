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
    Watchpoint watchpoint;
    int hits_left;                  /* until the next round */
    int looks;                      /* the rounds that have begun since the last one with a hit */
    int tids[GUARD_HITS_PER_ROUND]; /* that have hit since this round began, up to the first 0 */
    /* Hits that come between rounds go with the next. Dropping them would lose the long holds. */
    int hit_count;
    GuardHit hits[GUARD_HITS_PER_ROUND];
} Place;

typedef struct {
    GuardBoard *board;
    Gdbserver *server; /* NULL while detached */
    Place places[GUARD_WATCHPOINTS];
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

/* For each thread's first hit, since gdbserver reports those that come together in any order. */
static int take_looks(Place *place, int tid)
{
    int *slot = place->tids;
    while (*slot && *slot != tid)
        slot++;
    int looks = *slot ? 0 : place->looks;
    *slot = tid;
    return looks;
}

static void record_hit(gpointer data, int tid, guint64 address)
{
    Guard *guard = data;
    int index = 0;
    while (index < GUARD_WATCHPOINTS && guard->places[index].watchpoint.address != address)
        index++;
    if (index == GUARD_WATCHPOINTS)
        return;
    Place *place = &guard->places[index];
    if (place->hits_left <= 1)
        gdbserver_arm(guard->server, place->watchpoint, FALSE);
    GdbRegisters registers;
    if (place->hits_left == 0 || !gdbserver_registers(guard->server, tid, &registers))
        return;
    place->hits_left--;
    GuardHit *kept = &place->hits[place->hit_count++];
    kept->hit = (Hit){.tid = tid,
                      .place = index,
                      .address = address,
                      .flags = registers.flags,
                      .looks = take_looks(place, tid),
                      .red_zone_bytes = WATCHPOINT_RED_ZONE_BYTES,
                      .snapshot = {.pid = guard->board->pid, .known = SNAPSHOT_ALL_KNOWN}};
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
    for (int i = 0; i < GUARD_WATCHPOINTS; i++)
        guard->places[i].watchpoint = (Watchpoint){0};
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

static void begin_round(Guard *guard, Place *place, Watchpoint wanted)
{
    if (place->watchpoint.address != wanted.address)
        place->hit_count = place->looks = 0;
    place->looks = place->tids[0] ? 1 : place->looks + 1;
    memset(place->tids, 0, sizeof place->tids);
    place->watchpoint = wanted;
    place->hits_left = wanted.address ? GUARD_HITS_PER_ROUND - place->hit_count : 0;
    if (place->hits_left)
        gdbserver_arm(guard->server, wanted, TRUE);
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
        if (guard->places[i].watchpoint.address != board->wanted[i].address)
            gdbserver_arm(guard->server, guard->places[i].watchpoint, FALSE);
    for (int i = 0; i < board->places && !has_ended(guard); i++)
        begin_round(guard, &guard->places[i], board->wanted[i]);
    serve(guard, clock_now_ns() + board->round_ns);
    for (Place *place = guard->places; place < guard->places + board->places; place++)
        while (place->hit_count)
            board->hits[board->hit_count++] = place->hits[--place->hit_count];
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
    g_autofree Guard *guard = g_new0(Guard, 1);
    guard->board = board;
    while (!has_ended(guard)) {
        char request;
        if (!serve(guard, clock_now_ns() + SILENCE_NS)) {
            release(guard);
            continue;
        }
        if (read(GUARD_FD_LINK, &request, 1) != 1)
            break;
        run_round(guard);
        if (has_ended(guard) || write(GUARD_FD_LINK, &request, 1) != 1)
            break;
    }
    release(guard);
    munmap(board, sizeof *board);
    return TRUE;
}
