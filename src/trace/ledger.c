#include "trace/ledger.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

typedef enum {
    THREAD_NEW,
    THREAD_OUTSIDE,
    THREAD_WAITING,
    THREAD_WAITING_UNTIMED, /* in a wait that a loss overlaps, which may be several by now */
    THREAD_IN_OTHER_CALL,
} ThreadState;

typedef struct {
    ThreadState state;
    LedgerEvent wait; /* the last one */
    gint64 queued_ns; /* the ledger's clock when it began */
    gint64 heard_ns;
    gboolean restartable;
} Thread;

/* The waiters of one futex. Each moment of each wait goes to exactly one of pending_ns,
 * Counts.blamed_ns and Counts.handoff_ns. */
typedef struct {
    FutexKey key;
    gint64 waiters, woken;
    gboolean released; /* nobody has come or gone since the last wake, so nobody is seen to hold */
    gint64 settled_ns, hold_start_ns, wake_ns;
    gint64 pending_ns; /* for the next release to answer for */
} Queue;

struct Ledger {
    Recording *recording;
    gboolean live;
    LedgerSampleFunc sample;
    gpointer data;
    GHashTable *threads; /* tid -> Thread */
    GHashTable *queues;  /* FutexKey -> Queue */
    guint prune_at;
    gint64 now_ns;   /* never goes back */
    gint64 stamp_ns; /* of the last event, as given */
    gint64 loss_end_ns;
};

gboolean ledger_event_of_syscall(LedgerEvent *event, long number, const guint64 args[6])
{
    event->key.address = args[0];
    if (number == SYS_restart_syscall) {
        event->type = LEDGER_RESTART;
    } else if (number == FUTEX_NR_WAIT) {
        event->type = LEDGER_WAIT;
        event->call = futex_call_of(FUTEX_COMMAND_WAITV | (args[3] & FUTEX_PRIVATE_FLAG), args[1],
                                    args[4] != 0);
    } else if (number == FUTEX_NR_WAKE) {
        event->type = LEDGER_WAKE;
        event->call = futex_call_of(FUTEX_WAKE | (args[3] & FUTEX_PRIVATE_FLAG), args[2], FALSE);
    } else if (number == SYS_futex) {
        event->call = futex_call_of(args[1], args[2], args[3] != 0);
        event->type = futex_command_waits(event->call.command)   ? LEDGER_WAIT
                      : futex_command_wakes(event->call.command) ? LEDGER_WAKE
                                                                 : LEDGER_OTHER;
        if (event->call.command == FUTEX_UNLOCK_PI)
            event->call.value = 1;
    } else {
        return FALSE;
    }
    return TRUE;
}

Ledger *ledger_new(Recording *recording, gboolean live, LedgerSampleFunc sample, gpointer data)
{
    Ledger *ledger = g_new(Ledger, 1);
    *ledger = (Ledger){
        .recording = recording,
        .live = live,
        .sample = sample,
        .data = data,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .queues = g_hash_table_new_full(futex_key_hash, futex_key_equal, NULL, g_free),
        .prune_at = RECORDING_MAX_FUTEXES,
        .loss_end_ns = UNKNOWN,
    };
    recording->has_wakes = TRUE;
    return ledger;
}

void ledger_free(Ledger *ledger)
{
    if (!ledger)
        return;
    g_hash_table_unref(ledger->threads);
    g_hash_table_unref(ledger->queues);
    g_free(ledger);
}

static Counts *counts_of(Ledger *ledger, FutexKey key)
{
    return &recording_tally(ledger->recording, key)->counts;
}

static void add_sample(Ledger *ledger, Side side, const LedgerEvent *event, gint64 start_ns,
                       gint64 end_ns, gint64 weight_ns)
{
    Sample sample = {side, {event->tid, event->stack, start_ns, end_ns}, weight_ns};
    if (ledger->sample)
        ledger->sample(event->key, &sample, ledger->data);
    else
        recording_add_sample(ledger->recording, recording_tally(ledger->recording, event->key),
                             &sample);
}

static void settle(Ledger *ledger, Queue *queue)
{
    gint64 elapsed_ns = ledger->now_ns - queue->settled_ns;
    gint64 handed = queue->released ? queue->waiters : queue->woken;
    if (handed > 0)
        counts_of(ledger, queue->key)->handoff_ns += handed * elapsed_ns;
    if (queue->pending_ns == 0)
        queue->hold_start_ns = queue->settled_ns;
    queue->pending_ns += (queue->waiters - handed) * elapsed_ns;
    queue->settled_ns = ledger->now_ns;
}

static gboolean is_deserted(G_GNUC_UNUSED gpointer key, gpointer queue, G_GNUC_UNUSED gpointer data)
{
    return ((Queue *)queue)->waiters == 0;
}

static void join_queue(Ledger *ledger, FutexKey key)
{
    Queue *queue = g_hash_table_lookup(ledger->queues, &key);
    if (!queue) {
        /* Waits that timed out leave a charge behind, for a wake that may never come. */
        if (g_hash_table_size(ledger->queues) >= ledger->prune_at) {
            g_hash_table_foreach_remove(ledger->queues, is_deserted, NULL);
            ledger->prune_at = g_hash_table_size(ledger->queues) + RECORDING_MAX_FUTEXES;
        }
        queue = g_new0(Queue, 1);
        queue->key = key;
        g_hash_table_insert(ledger->queues, &queue->key, queue);
    }
    settle(ledger, queue);
    queue->waiters++;
    queue->released = FALSE;
}

static gint64 take(gint64 *from_ns, gint64 wanted_ns)
{
    gint64 taken_ns = MIN(*from_ns, wanted_ns);
    *from_ns -= taken_ns;
    return taken_ns;
}

/* Removes time that turned out to be no waiting, first from where it most likely went. */
static void take_back(Ledger *ledger, Queue *queue, gint64 owed_ns)
{
    Counts *counts = counts_of(ledger, queue->key);
    gint64 since_wake_ns = MIN(owed_ns, ledger->now_ns - queue->wake_ns);
    owed_ns -= take(&counts->blamed_ns, owed_ns - since_wake_ns);
    owed_ns -= take(&queue->pending_ns, owed_ns);
    owed_ns -= take(&counts->handoff_ns, owed_ns);
    take(&counts->blamed_ns, owed_ns);
}

/* Of the thread's time in the queue, only wait_ns was waiting. */
static void leave_queue(Ledger *ledger, Thread *thread, gint64 wait_ns, gboolean woken)
{
    Queue *queue = g_hash_table_lookup(ledger->queues, &thread->wait.key);
    settle(ledger, queue);
    if (ledger->now_ns - thread->queued_ns > wait_ns)
        take_back(ledger, queue, ledger->now_ns - thread->queued_ns - wait_ns);
    queue->waiters--;
    queue->woken = CLAMP(queue->woken - woken, 0, queue->waiters);
    queue->released = FALSE;
    if (queue->waiters == 0 && queue->pending_ns == 0)
        g_hash_table_remove(ledger->queues, &thread->wait.key);
    thread->state = THREAD_OUTSIDE;
}

static void count_wait(Ledger *ledger, const Thread *thread, gint64 wait_ns)
{
    recording_add_wait(recording_tally(ledger->recording, thread->wait.key), wait_ns);
    add_sample(ledger, SIDE_WAITERS, &thread->wait, thread->queued_ns, thread->queued_ns + wait_ns,
               wait_ns);
}

static void begin_wait(Ledger *ledger, Thread *thread, const LedgerEvent *event)
{
    thread->wait = *event;
    thread->wait.time_ns = MAX(event->time_ns, ledger->recording->start_ns);
    thread->queued_ns = ledger->now_ns;
    if (ledger->now_ns < ledger->loss_end_ns) {
        thread->state = THREAD_WAITING_UNTIMED;
        return;
    }
    thread->state = THREAD_WAITING;
    recording_tally(ledger->recording, event->key)->call = event->call;
    join_queue(ledger, event->key);
}

static void end_wait(Ledger *ledger, Thread *thread, const LedgerEvent *event)
{
    int error = event->error;
    gboolean slept = error == 0 || error == ETIMEDOUT || error == EINTR ||
                     (error >= LEDGER_ERESTARTSYS && error <= LEDGER_ERESTART_RESTARTBLOCK);
    gint64 wait_ns =
        event->measured ? event->duration_ns : MAX(event->time_ns - thread->wait.time_ns, 0);
    leave_queue(ledger, thread, slept ? wait_ns : 0, error == 0);
    Counts *counts = counts_of(ledger, thread->wait.key);
    counts->retries += error == EAGAIN;
    counts->timeouts += error == ETIMEDOUT;
    if (slept)
        count_wait(ledger, thread, wait_ns);
}

static void wake(Ledger *ledger, const Thread *thread, const LedgerEvent *event)
{
    Counts *counts = counts_of(ledger, event->key);
    counts->wakes++;
    counts->wakes_after_wait += futex_key_equal(&thread->wait.key, &event->key);
    Queue *queue = g_hash_table_lookup(ledger->queues, &event->key);
    if (!queue)
        return;
    settle(ledger, queue);
    counts->blamed_ns += queue->pending_ns;
    if (queue->pending_ns > 0)
        add_sample(ledger, SIDE_HOLDERS, event, queue->hold_start_ns, ledger->now_ns,
                   queue->pending_ns);
    queue->pending_ns = 0;
    queue->woken = MIN(queue->woken + event->call.value, queue->waiters);
    queue->released = TRUE;
    queue->wake_ns = ledger->now_ns;
    if (queue->waiters == 0)
        g_hash_table_remove(ledger->queues, &event->key);
}

/* Each open wait counts up to here, which is all that is certain of it. The release that it was
 * waiting for may be among the lost events, so nobody is blamed. */
static void lose(Ledger *ledger, const LedgerEvent *event)
{
    GHashTableIter threads;
    Thread *thread;
    g_hash_table_iter_init(&threads, ledger->threads);
    while (g_hash_table_iter_next(&threads, NULL, (gpointer *)&thread)) {
        thread->restartable = FALSE;
        if (thread->state != THREAD_WAITING)
            continue;
        gint64 wait_ns = MAX(event->time_ns - thread->wait.time_ns, 0);
        leave_queue(ledger, thread, wait_ns, FALSE);
        if (wait_ns > 0)
            count_wait(ledger, thread, wait_ns);
        thread->state = THREAD_WAITING_UNTIMED;
    }
    g_hash_table_remove_all(ledger->queues);
    ledger->loss_end_ns = MAX(ledger->loss_end_ns, event->time_ns + event->duration_ns);
    recording_note(ledger->recording, "Waiting is left out from where events were lost until each "
                                      "thread was heard from again, so the totals are too low.");
}

static gboolean is_state_bug(const Ledger *ledger, const Thread *thread, const LedgerEvent *event)
{
    if (event->type != LEDGER_RETURN)
        return thread->state == THREAD_WAITING || thread->state == THREAD_WAITING_UNTIMED;
    if (thread->state == THREAD_NEW)
        return !ledger->live || ledger->loss_end_ns != UNKNOWN;
    return thread->state == THREAD_OUTSIDE;
}

static void follow_thread(Ledger *ledger, Thread *thread, const LedgerEvent *event,
                          gboolean counted)
{
    gboolean waited = thread->state == THREAD_WAITING;
    if (waited && counted && event->type == LEDGER_RETURN)
        end_wait(ledger, thread, event);
    else if (waited)
        leave_queue(ledger, thread, 0, FALSE);

    thread->state = event->type == LEDGER_RETURN ? THREAD_OUTSIDE : THREAD_IN_OTHER_CALL;
    if (event->type == LEDGER_WAIT) {
        begin_wait(ledger, thread, event);
    } else if (event->type == LEDGER_RESTART && thread->restartable) {
        LedgerEvent again = thread->wait;
        again.time_ns = event->time_ns;
        begin_wait(ledger, thread, &again);
    } else if (event->type == LEDGER_WAKE && counted) {
        wake(ledger, thread, event);
    }
    thread->restartable =
        waited && event->type == LEDGER_RETURN && event->error == LEDGER_ERESTART_RESTARTBLOCK;
    thread->heard_ns = ledger->now_ns;
}

void ledger_add(Ledger *ledger, const LedgerEvent *event)
{
    Recording *recording = ledger->recording;
    ledger->now_ns = MAX(ledger->now_ns, MAX(event->time_ns, recording->start_ns));
    if (event->type == LEDGER_LOSS) {
        lose(ledger, event);
        return;
    }
    gpointer tid = GINT_TO_POINTER(event->tid);
    Thread *thread = g_hash_table_lookup(ledger->threads, tid);
    if (event->type == LEDGER_EXIT) {
        if (thread && thread->state == THREAD_WAITING)
            leave_queue(ledger, thread, 0, FALSE);
        g_hash_table_remove(ledger->threads, tid);
        return;
    }
    if (!thread) {
        thread = g_new0(Thread, 1);
        g_hash_table_insert(ledger->threads, tid, thread);
    }
    gboolean counted = event->time_ns >= recording->start_ns || recording->quality.events > 0;
    if (counted) {
        recording->quality.events++;
        recording->quality.state_bugs += is_state_bug(ledger, thread, event);
    }
    /* The time of a measured return may have been worked out, not read. */
    if (counted && !event->measured) {
        recording->quality.unordered_timestamps += event->time_ns < ledger->stamp_ns;
        ledger->stamp_ns = event->time_ns;
    }
    follow_thread(ledger, thread, event, counted);
}

/* A thread that sleeps now, and has been silent since the last loss, has slept all that time. */
static void learn_from_sleeper(Ledger *ledger, const OpenWait *sleeper)
{
    Thread *thread = g_hash_table_lookup(ledger->threads, GINT_TO_POINTER(sleeper->tid));
    if (thread && thread->state != THREAD_WAITING && thread->heard_ns <= ledger->loss_end_ns &&
        ledger->loss_end_ns < ledger->now_ns) {
        OpenWait wait = *sleeper;
        wait.start_ns = MAX(ledger->loss_end_ns, ledger->recording->start_ns);
        g_array_append_val(ledger->recording->open_waits, wait);
    }
}

void ledger_sync(Ledger *ledger, gint64 end_ns, const GArray *sleepers)
{
    Recording *recording = ledger->recording;
    recording->end_ns = ledger->now_ns = MAX(ledger->now_ns, end_ns);
    g_array_set_size(recording->open_waits, 0);
    for (guint i = 0; sleepers && i < sleepers->len; i++)
        learn_from_sleeper(ledger, &g_array_index(sleepers, OpenWait, i));

    GHashTableIter threads;
    Thread *thread;
    g_hash_table_iter_init(&threads, ledger->threads);
    while (g_hash_table_iter_next(&threads, NULL, (gpointer *)&thread)) {
        if (thread->state != THREAD_WAITING)
            continue;
        const LedgerEvent *wait = &thread->wait;
        settle(ledger, g_hash_table_lookup(ledger->queues, &wait->key));
        OpenWait open = {wait->key, wait->call, wait->tid, wait->stack, thread->queued_ns};
        g_array_append_val(recording->open_waits, open);
    }
}
