#include "collect/watch/guard.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "collect/watch/debugregs.h"
#include "collect/watch/packet.h"
#include "collect/watch/register_filter.h"
#include "collect/watch/stub.h"
#include "collect/watch/threads.h"
#include "os/task.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define HITS_PER_ROUND 4 /* of one lock; then it is disarmed until the next round */
#define ROUND_GAP_NS (25 * NS_PER_MS)
#define ROUND_GAP_PER_THREAD_NS (250 * NS_PER_US) /* arming interrupts every thread */
#define SILENCE_NS (2 * NS_PER_S)                 /* from gdb, after which the target is let go */
#define TICK_MS 5

typedef struct {
    guint64 address;
    int hits_left; /* in this round */
} Slot;

typedef struct {
    GuardBoard *board;
    Stub stub;
    Gdbserver *server; /* NULL while detached */
    Slot slots[GUARD_WATCHPOINTS];
    GQueue hits; /* GuardHit that gdb has yet to see */
    GString *input;
    gboolean reserved, interrupted;
    gint64 heard_ns, next_round_ns, round_gap_ns;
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
    Slot *slot = guard->slots;
    while (slot < guard->slots + GUARD_WATCHPOINTS && slot->address != address)
        slot++;
    if (slot == guard->slots + GUARD_WATCHPOINTS || slot->hits_left == 0)
        return;
    if (--slot->hits_left == 0) {
        gdbserver_arm(guard->server, address, FALSE);
        guard->next_round_ns = MAX(guard->next_round_ns, clock_now_ns() + guard->round_gap_ns / 2);
    }
    g_autofree GuardHit *hit = g_new(GuardHit, 1);
    int pid = guard->board->pid;
    if (!gdbserver_registers(guard->server, tid, hit->registers) ||
        task_read_memory(pid, address, &hit->word, sizeof hit->word) != sizeof hit->word)
        return;
    hit->tid = tid;
    hit->address = address;
    hit->stack_bytes = task_read_memory(pid, hit->registers[GDB_RSP] - GUARD_RED_ZONE_BYTES,
                                        hit->stack, sizeof hit->stack);
    g_queue_push_tail(&guard->hits, g_steal_pointer(&hit));
}

static void release(Guard *guard)
{
    GError *reason = NULL;
    memset(guard->slots, 0, sizeof guard->slots);
    if (guard->server)
        gdbserver_release(guard->server, &reason);
    guard->server = NULL;
    end_watch(guard, reason);
}

static void reserve(Guard *guard)
{
    GuardBoard *board = guard->board;
    GError *failure = NULL;
    guard->reserved = TRUE;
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
             debugregs_reserve(board->pid, &board->watchpoints, &board->longest_pause_ns,
                               &failure) &&
             board->watchpoints == 0)
        error_set(&failure, ERROR_UNSUPPORTED,
                  "cannot insert a watchpoint: pid %d has no free debug register; end the tool "
                  "that holds them, such as perf record -e mem:",
                  board->pid);
    end_watch(guard, failure);
}

static void attach(Guard *guard)
{
    if (guard->server || has_ended(guard))
        return;
    GuardBoard *board = guard->board;
    g_autoptr(GArray) tids = task_list(board->pid);
    guard->round_gap_ns = ROUND_GAP_NS + tids->len * ROUND_GAP_PER_THREAD_NS;
    guard->server =
        gdbserver_new(board->pid, GUARD_FD_PIDFD, &board->longest_pause_ns, record_hit, guard);
    gdbserver_attach(guard->server);
    guard->next_round_ns = clock_now_ns() + guard->round_gap_ns / 2;
}

static gboolean is_over_limit(const GuardBoard *board)
{
    return board->max_pause_ns && board->longest_pause_ns > board->max_pause_ns;
}

static void start_round(Guard *guard)
{
    for (int i = 0; i < GUARD_WATCHPOINTS; i++)
        if (!stub_wants(&guard->stub, guard->slots[i].address))
            gdbserver_arm(guard->server, guard->slots[i].address, FALSE);
    for (int i = 0; i < GUARD_WATCHPOINTS; i++)
        guard->slots[i] = (Slot){guard->stub.wanted[i], HITS_PER_ROUND};
    for (int i = 0; i < GUARD_WATCHPOINTS; i++)
        if (guard->slots[i].address)
            gdbserver_arm(guard->server, guard->slots[i].address, TRUE);
    guard->next_round_ns = clock_now_ns() + guard->round_gap_ns;
}

/* Does what is due on the target's side. */
static void tend_target(Guard *guard)
{
    gboolean silent = clock_now_ns() - guard->heard_ns > SILENCE_NS;
    gboolean hungry = guard->stub.waiting && !silent && g_queue_is_empty(&guard->hits);
    if (hungry)
        attach(guard);
    if (!guard->server)
        return;
    gdbserver_serve(guard->server);
    if (is_over_limit(guard->board))
        end_watch(guard, g_error_new(WHYLOCK_ERROR, ERROR_GONE, "a pause went over --max-pause"));
    if (silent || has_ended(guard) || gdbserver_ending(guard->server))
        release(guard);
    else if (hungry && g_queue_is_empty(&guard->hits) && clock_now_ns() >= guard->next_round_ns)
        start_round(guard);
}

/* The stop that a waiting gdb is to be told of, or NULL. */
static char *next_stop(Guard *guard)
{
    if (guard->interrupted) {
        guard->interrupted = FALSE;
        return g_strdup("S02");
    }
    while (!g_queue_is_empty(&guard->hits)) {
        g_autofree GuardHit *hit = g_queue_pop_head(&guard->hits);
        if (stub_wants(&guard->stub, hit->address)) {
            memcpy(&guard->board->hit, hit, offsetof(GuardHit, stack) + hit->stack_bytes);
            return g_strdup_printf("T05awatch:%" G_GINT64_MODIFIER "x;", hit->address);
        }
    }
    return has_ended(guard) ? g_strdup("W00") : NULL;
}

static gboolean answer(Guard *guard, const char *request)
{
    if (guard->stub.acknowledging && write(GUARD_FD_GDB, "+", 1) != 1)
        return FALSE;
    /* The target is left alone until gdb has shown that it works. */
    if (!guard->reserved)
        reserve(guard);
    if (g_str_has_prefix(request, "Z4,"))
        attach(guard);
    g_autofree char *reply = stub_answer(&guard->stub, request);
    guard->heard_ns = clock_now_ns();
    return !reply || packet_send(GUARD_FD_GDB, reply);
}

/* Never blocks. FALSE once gdb has gone. */
static gboolean tend_gdb(Guard *guard)
{
    if (!packet_read(GUARD_FD_GDB, guard->input))
        return FALSE;
    g_autoptr(GString) request = g_string_new(NULL);
    for (PacketKind kind; (kind = packet_take(guard->input, request)) != PACKET_NONE;) {
        if (kind == PACKET_INTERRUPT)
            guard->interrupted = TRUE;
        else if (!answer(guard, request->str))
            return FALSE;
    }
    g_autofree char *stop = guard->stub.waiting ? next_stop(guard) : NULL;
    if (!stop)
        return TRUE;
    guard->stub.waiting = FALSE;
    return packet_send(GUARD_FD_GDB, stop);
}

static void await_work(const Guard *guard)
{
    struct pollfd fds[] = {
        {.fd = GUARD_FD_GDB, .events = POLLIN},
        {.fd = guard->server ? gdbserver_fd(guard->server) : -1, .events = POLLIN},
    };
    if (!guard->server || !gdbserver_busy(guard->server))
        poll(fds, G_N_ELEMENTS(fds), guard->server ? TICK_MS : 100);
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

static gboolean is_told_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return interrupt_pending() || sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP);
}

static GuardBoard *map_board(void)
{
    struct stat status;
    if (!isatty(GUARD_FD_GDB) || fstat(GUARD_FD_BOARD, &status) != 0 ||
        status.st_size != sizeof(GuardBoard))
        return MAP_FAILED;
    return mmap(NULL, sizeof(GuardBoard), PROT_READ | PROT_WRITE, MAP_SHARED, GUARD_FD_BOARD, 0);
}

gboolean guard_run(GError **error)
{
    GuardBoard *board = map_board();
    if (board == MAP_FAILED)
        return error_set(error, ERROR_FAILED, "the guard is started by whylock, not by hand");
    harden();
    fcntl(GUARD_FD_GDB, F_SETFL, O_NONBLOCK);
    g_autoptr(GString) input = g_string_new(NULL);
    Guard guard = {.board = board, .stub = {.board = board, .acknowledging = TRUE}, .input = input};
    for (;; await_work(&guard)) {
        if (is_told_to_end()) {
            end_watch(&guard, g_error_new(WHYLOCK_ERROR, ERROR_GONE, "the guard was told to end"));
            break;
        }
        tend_target(&guard);
        if (!tend_gdb(&guard))
            break;
    }
    release(&guard);
    g_queue_clear_full(&guard.hits, g_free);
    munmap(board, sizeof *board);
    return TRUE;
}
