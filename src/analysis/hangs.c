#include "analysis/hangs.h"

#include "base/clock.h"
#include "base/intern.h"
#include "collect/lock_owner.h"
#include "runtimes/callsite.h"

#include <pthread.h>

#define CONFIRM_GAP_US 50000
#define CONFIRM_TRIES 4 /* a stuck thread may be running a signal handler during one */
#define SETTLED_NS NS_PER_S
#define WHOLE_TRACE 0.9 /* a launched command needs a moment to get stuck */
#define MAX_HANGS 50
#define MAX_NAMED_THREADS 4

/* What a waiting thread was found to be doing, by reading the live target. */
typedef struct {
    guint64 word;
    FutexCall call;
    gint64 switches; /* how often it has gone to sleep */
    gboolean owned;
    LockOwner owner;
} Look;

typedef struct {
    const OpenWait *wait;
    ThreadId thread;
    Lock *row; /* NULL if the report does not rank it */
    Look look;
    gboolean seen;    /* the look is valid */
    gboolean stuck;   /* it slept from one look to the next, under one owner */
    gboolean covered; /* by a hang that is already in the report */
    guint walk;       /* the last search for a cycle that came by */
} Waiter;

typedef struct {
    Report *report;
    const Capture *capture;
    Target *target;
    Symbols *symbols;
    StackTaker *taker;
    GPtrArray *waiters; /* Waiter, the longest wait first */
    GHashTable *by_tid; /* of the stuck ones */
} Search;

static gboolean look_at(Search *search, const Waiter *waiter, Look *look)
{
    ThreadId thread = waiter->thread;
    TaskSyscall call;
    *look = (Look){.switches = task_read_status(thread.pid, thread.tid, "voluntary_ctxt_switches")};
    if (!task_read_syscall(thread.pid, thread.tid, &call) ||
        !task_futex_wait(thread.pid, thread.tid, &call, &look->word, &look->call))
        return FALSE;
    Resource key = target_futex_key(search->target, thread.pid, look->word);
    look->owned =
        lock_owner_read(search->target, thread.pid, look->word, &look->call, &look->owner);
    return resource_equal(&key, &waiter->wait->key) &&
           (look->owned || (waiter->row && waiter->row->kind != KIND_UNKNOWN)) &&
           look->switches == task_read_status(thread.pid, thread.tid, "voluntary_ctxt_switches");
}

static gboolean looks_agree(const Look *a, const Look *b)
{
    return a->word == b->word && a->switches == b->switches && a->owned == b->owned &&
           (!a->owned || (a->owner.field.value == b->owner.field.value &&
                          a->owner.thread.tid == b->owner.thread.tid));
}

static Lock *ranked_row(const Report *report, Resource key)
{
    for (guint i = 0; i < report->locks->len; i++) {
        Lock *row = report->locks->pdata[i];
        gboolean spans = row->kind == KIND_RWLOCK && row->address &&
                         key.id - row->address < sizeof(pthread_rwlock_t);
        if (row->pid == key.pid && (row->word == key.id || row->address == key.id || spans))
            return row;
    }
    return NULL;
}

static gint64 waited_ns(const Search *search, const Waiter *waiter)
{
    return search->capture->end_ns - waiter->wait->start_ns;
}

static gint64 count_on_word(const Search *search, Resource key)
{
    const GArray *waits = search->capture->open_waits;
    gint64 count = 0;
    for (guint i = 0; i < waits->len; i++)
        count += resource_equal(&g_array_index(waits, OpenWait, i).key, &key);
    return MAX(count, 1);
}

/* Waits that time out and begin again do not show that a lock is held throughout, but the lack of
 * any release does. */
static gboolean held_throughout(const Search *search, const Waiter *waiter)
{
    const Capture *capture = search->capture;
    const Tally *tally = g_hash_table_lookup(capture->tallies, &waiter->wait->key);
    double whole_ns = WHOLE_TRACE * (double)(capture->end_ns - capture->start_ns);
    gint64 wait_ns = waited_ns(search, waiter);
    if (tally && capture->has_wakes && tally->counts.wakes == 0 && tally->counts.timeouts > 0)
        wait_ns += tally->counts.wait_ns / count_on_word(search, waiter->wait->key);
    return (double)wait_ns >= whole_ns;
}

/* Old code uses a mutex as a semaphore, which for a moment looks like a hang. */
static gboolean settled(const Search *search, const Waiter *waiter)
{
    gint64 duration_ns = search->capture->end_ns - search->capture->start_ns;
    return waited_ns(search, waiter) >= MIN(SETTLED_NS, duration_ns / 2);
}

static int compare_waiters(gconstpointer left, gconstpointer right)
{
    const OpenWait *a = (*(Waiter *const *)left)->wait, *b = (*(Waiter *const *)right)->wait;
    return a->start_ns == b->start_ns ? a->tid - b->tid : a->start_ns < b->start_ns ? -1 : 1;
}

static void gather_waiters(Search *search)
{
    const GArray *waits = search->capture->open_waits;
    for (guint i = 0; i < waits->len; i++) {
        const OpenWait *wait = &g_array_index(waits, OpenWait, i);
        Waiter waiter = {.wait = wait, .thread = {wait->key.pid, wait->tid}};
        if (target_follows_children(search->target))
            waiter.thread.pid = (int)task_read_status(wait->tid, wait->tid, "Tgid");
        waiter.row = ranked_row(search->report, wait->key);
        waiter.seen = look_at(search, &waiter, &waiter.look);
        if (waiter.seen || waiter.row)
            g_ptr_array_add(search->waiters, g_memdup2(&waiter, sizeof waiter));
    }
    g_ptr_array_sort(search->waiters, compare_waiters);
}

/* Threads are read one after another, so one look can show a cycle that never existed. Two looks
 * between which none of the threads ran show one state that did. */
static void confirm_waiters(Search *search)
{
    gboolean again = search->waiters->len > 0;
    for (int try = 0; again && try < CONFIRM_TRIES; try++) {
        g_usleep(CONFIRM_GAP_US);
        again = FALSE;
        for (guint i = 0; i < search->waiters->len; i++) {
            Waiter *waiter = search->waiters->pdata[i];
            Look before = waiter->look;
            gboolean seen_before = waiter->seen;
            waiter->seen = look_at(search, waiter, &waiter->look);
            waiter->stuck = seen_before && waiter->seen && looks_agree(&before, &waiter->look);
            again |= !waiter->stuck && (settled(search, waiter) || held_throughout(search, waiter));
        }
    }
    for (guint i = 0; i < search->waiters->len; i++) {
        Waiter *waiter = search->waiters->pdata[i];
        if (waiter->stuck)
            g_hash_table_insert(search->by_tid, GINT_TO_POINTER(waiter->thread.tid), waiter);
    }
}

static guint64 lock_address(const Waiter *waiter)
{
    if (waiter->row && waiter->row->address)
        return waiter->row->address;
    const Look *look = &waiter->look;
    return waiter->wait->key.id - (look->owned ? look->word - look->owner.address : 0);
}

static const char *lock_label(const Waiter *waiter)
{
    const Lock *row = waiter->row;
    return row && row->name && !row->name_guessed
               ? row->name
               : intern_printf("the lock at 0x%lx", lock_address(waiter));
}

static gboolean same_lock(const Waiter *a, const Waiter *b)
{
    return a->wait->key.pid == b->wait->key.pid && lock_address(a) == lock_address(b);
}

static const char *thread_label(Search *search, ThreadId thread)
{
    TaskStat stat;
    if (!task_read_stat(thread.pid, thread.tid, &stat))
        return intern_printf("thread %d", thread.tid);
    g_hash_table_insert(search->report->threads, GINT_TO_POINTER(thread.tid),
                        (gpointer)intern_text(stat.name));
    return intern_printf("thread %d (%s)", thread.tid, stat.name);
}

static Stack *present_stack(Search *search, ThreadId thread, StackId traced)
{
    ThreadStack taken;
    if ((!traced || symbols_name(search->symbols, traced)->cut) &&
        thread_stack_take(search->taker, thread, STOP_UNNOTICED, NULL, &taken))
        traced = taken.stack;
    return symbols_name(search->symbols, traced);
}

static Stack *add_thread(Hang *hang, int tid, guint64 waits_for, guint64 holds, Stack *stack)
{
    HangThread thread = {tid, waits_for, holds, stack ? stack_ref(stack) : stack_new()};
    g_array_append_val(hang->threads, thread);
    return thread.stack;
}

static Stack *add_waiter(Search *search, Hang *hang, const Waiter *waiter, guint64 holds)
{
    thread_label(search, waiter->thread);
    return add_thread(hang, waiter->thread.tid, lock_address(waiter), holds,
                      present_stack(search, waiter->thread, waiter->wait->stack));
}

/* Marks all who wait for the same lock. Returns how many they are, and their waiting. */
static guint cover_lock(Search *search, const Waiter *waiter, gint64 *wait_ns)
{
    guint count = 0;
    *wait_ns = 0;
    for (guint i = 0; i < search->waiters->len; i++) {
        Waiter *other = search->waiters->pdata[i];
        if (other->seen && same_lock(other, waiter)) {
            other->covered = TRUE;
            *wait_ns += waited_ns(search, other);
            count++;
        }
    }
    return count;
}

static int compare_sites(gconstpointer left, gconstpointer right)
{
    const Site *a = *(Site *const *)left, *b = *(Site *const *)right;
    return (a->weight_ns < b->weight_ns) - (a->weight_ns > b->weight_ns);
}

/* A hold that never ends makes no wake, so nothing has been charged to it. */
static void blame_row(Lock *row, int tid, Stack *stack, gint64 wait_ns)
{
    if (!row || row->unattributed_ns <= 0 || stack->depth_frames == 0)
        return;
    ThreadShare share = {.tid = tid, .weight_ns = MIN(wait_ns, row->unattributed_ns), .samples = 1};
    Site *site = lock_add_site(row->holders, stack);
    g_array_append_val(site->threads, share);
    site->weight_ns = share.weight_ns;
    row->unattributed_ns -= share.weight_ns;
    g_ptr_array_sort(row->holders, compare_sites);
}

static gboolean waits_in(const Lock *group, const Stack *stack)
{
    for (guint i = 0; i < group->waiters->len; i++)
        if (stack_equal(((const Site *)group->waiters->pdata[i])->stack, stack))
            return TRUE;
    return FALSE;
}

static void blame(Search *search, const Waiter *waiter, int tid, Stack *stack, gint64 wait_ns)
{
    const GPtrArray *groups = search->report->groups;
    blame_row(waiter->row, tid, stack, wait_ns);
    for (guint i = 0; waiter->wait->stack && i < groups->len; i++)
        if (waits_in(groups->pdata[i], symbols_name(search->symbols, waiter->wait->stack)))
            blame_row(groups->pdata[i], tid, stack, wait_ns);
}

static void give_verdict(Lock *row, HangKind kind)
{
    if (row)
        row->finding = (Finding){.cause = CAUSE_DEADLOCK, .hang = kind};
}

static Waiter *blocker_of(const Search *search, const Waiter *waiter)
{
    /* A wait with a timeout gets out of a cycle by itself. */
    if (!waiter->stuck || !waiter->look.owned || waiter->look.call.timed)
        return NULL;
    return g_hash_table_lookup(search->by_tid, GINT_TO_POINTER(waiter->look.owner.thread.tid));
}

static void add_cycle(Search *search, Waiter *first)
{
    Waiter *previous = first;
    while (blocker_of(search, previous) != first)
        previous = blocker_of(search, previous);
    gboolean alone = previous == first;
    if (alone && !settled(search, first))
        return;

    Hang *hang = report_add_hang(search->report, alone ? HANG_SELF : HANG_CYCLE);
    g_autoptr(GString) summary = g_string_new(NULL);
    Waiter *waiter = first;
    do {
        gint64 wait_ns;
        cover_lock(search, previous, &wait_ns);
        Stack *stack = add_waiter(search, hang, waiter, lock_address(previous));
        blame(search, previous, waiter->thread.tid, stack, wait_ns);
        give_verdict(previous->row, hang->kind);
        if (alone)
            g_string_printf(summary, "%s waits for %s, which it holds itself",
                            thread_label(search, waiter->thread), lock_label(waiter));
        else if (hang->threads->len <= MAX_NAMED_THREADS)
            g_string_append_printf(summary, "%s%s holds %s and waits for %s",
                                   summary->len ? "; " : "", thread_label(search, waiter->thread),
                                   lock_label(previous), lock_label(waiter));
        previous = waiter;
        waiter = blocker_of(search, waiter);
    } while (waiter != first);
    if (hang->threads->len > MAX_NAMED_THREADS)
        g_string_append_printf(summary, "; and so on round %u threads", hang->threads->len);
    summary->str[0] = g_ascii_toupper(summary->str[0]);
    hang->summary = intern_printf("%s.", summary->str);
}

static gboolean has_room(Search *search)
{
    if (search->report->hangs->len < MAX_HANGS)
        return TRUE;
    report_say(search->report->notes, "Only the first %d deadlocks and long holds are listed.",
               MAX_HANGS);
    return FALSE;
}

static void find_cycles(Search *search)
{
    for (guint walk = 1; walk <= search->waiters->len; walk++) {
        Waiter *waiter = search->waiters->pdata[walk - 1];
        for (; waiter && !waiter->walk; waiter = blocker_of(search, waiter))
            waiter->walk = walk;
        if (waiter && waiter->walk == walk && has_room(search))
            add_cycle(search, waiter);
    }
}

static const char *count_waiters(guint count)
{
    return count == 1 ? "1 thread waits" : intern_printf("%u threads wait", count);
}

/* The holder of a process-shared lock may be alive in a process that is not being traced. */
static gboolean owner_is_dead(const Waiter *waiter)
{
    const LockOwner *owner = &waiter->look.owner;
    if (!waiter->look.owned || owner->thread.tid)
        return FALSE;
    int pid = waiter->thread.pid, tid = (int)owner->field.value;
    return !owner->shared || (task_inner_tid(pid, pid) == pid && !task_alive(tid, tid));
}

static void add_dead_owner(Search *search, const Waiter *waiter)
{
    gint64 wait_ns;
    int pid = waiter->thread.pid, tid = (int)waiter->look.owner.field.value;
    gboolean nested = task_inner_tid(pid, pid) != pid;
    Hang *hang = report_add_hang(search->report, HANG_DEAD_OWNER);
    add_thread(hang, tid, 0, lock_address(waiter), NULL);
    add_waiter(search, hang, waiter, 0);
    hang->summary = intern_printf(
        "Thread %d%s %s while holding %s; %s for it.", tid, nested ? " (in its own namespace)" : "",
        !nested && task_alive(tid, tid) ? "was left behind by a fork" : "exited",
        lock_label(waiter), count_waiters(cover_lock(search, waiter, &wait_ns)));
    give_verdict(waiter->row, HANG_DEAD_OWNER);
}

static void add_long_hold(Search *search, const Waiter *waiter)
{
    gint64 wait_ns;
    const char *count = count_waiters(cover_lock(search, waiter, &wait_ns));
    const LockOwner *owner = &waiter->look.owner;
    Hang *hang = report_add_hang(search->report, HANG_LONG_HOLD);
    if (waiter->look.owned && owner->thread.tid) {
        const Waiter *next =
            g_hash_table_lookup(search->by_tid, GINT_TO_POINTER(owner->thread.tid));
        Stack *stack = present_stack(search, owner->thread, STACK_NONE);
        add_thread(hang, owner->thread.tid, next ? lock_address(next) : 0, lock_address(waiter),
                   stack);
        blame(search, waiter, owner->thread.tid, stack, wait_ns);
        int site = callsite_index(stack);
        hang->summary = intern_printf("T%s held %s throughout the trace%s%s; %s for it.",
                                      thread_label(search, owner->thread) + 1, lock_label(waiter),
                                      next        ? ", and waits for "
                                      : site >= 0 ? ", and is now in "
                                                  : "",
                                      next        ? lock_label(next)
                                      : site >= 0 ? stack_frame_label(&stack->frames[site])
                                                  : "",
                                      count);
    } else {
        hang->summary = intern_printf(
            "%s for %s, and did so throughout the trace; %s.", count, lock_label(waiter),
            waiter->look.owned ? "its holder is in another process (see --children)"
                               : "the lock does not name its holder (try 'whylock stacks')");
    }
    add_waiter(search, hang, waiter, 0);
}

void hangs_find(Report *report, const Capture *capture, Target *target, Symbols *symbols)
{
    if (!target || capture->end_ns == UNKNOWN || target_exited(target))
        return;
    g_autoptr(StackTaker) taker = thread_stack_new_taker(symbols);
    g_autoptr(GPtrArray) waiters = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(NULL, NULL);
    Search search = {report, capture, target, symbols, taker, waiters, by_tid};
    gather_waiters(&search);
    confirm_waiters(&search);
    find_cycles(&search);
    for (guint i = 0; i < waiters->len; i++) {
        const Waiter *waiter = waiters->pdata[i];
        if (!waiter->stuck || waiter->covered)
            continue;
        gboolean throughout = held_throughout(&search, waiter);
        if (owner_is_dead(waiter)) {
            if ((throughout || settled(&search, waiter)) && has_room(&search))
                add_dead_owner(&search, waiter);
        } else if (throughout && has_room(&search)) {
            add_long_hold(&search, waiter);
        }
    }
}
