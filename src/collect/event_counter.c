#include "collect/event_counter.h"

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
    FutexEvent wait;  /* the last one */
    gint64 queued_ns; /* the counter's clock when it began */
    gint64 heard_ns;
    gboolean restartable;
} Thread;

/* The waiters of one futex. Each moment of each wait goes to exactly one of pending_ns,
 * Counts.blamed_ns and Counts.handoff_ns. */
typedef struct {
    Resource key;
    gint64 waiters, woken;
    gboolean released; /* nobody has come or gone since the last wake, so nobody is seen to hold */
    gint64 settled_ns, hold_start_ns, wake_ns;
    gint64 pending_ns; /* for the next release to answer for */
} Queue;

struct EventCounter {
    Capture *capture;
    gboolean live;
    EventSampleFunc sample;
    gpointer data;
    GHashTable *threads; /* tid -> Thread */
    GHashTable *queues;  /* Resource -> Queue */
    guint prune_at;
    gint64 now_ns;   /* never goes back */
    gint64 stamp_ns; /* of the last event, as given */
    gint64 loss_end_ns;
};

gboolean event_of_syscall(FutexEvent *event, long number, const guint64 args[6])
{
    event->key.id = args[0];
    if (number == SYS_restart_syscall) {
        event->type = FUTEX_EVENT_RESTART;
    } else if (number == FUTEX_NR_WAIT) {
        event->type = FUTEX_EVENT_WAIT;
        event->call = futex_call_of(FUTEX_COMMAND_WAITV | (args[3] & FUTEX_PRIVATE_FLAG), args[1],
                                    args[4] != 0);
    } else if (number == FUTEX_NR_WAKE) {
        event->type = FUTEX_EVENT_WAKE;
        event->call = futex_call_of(FUTEX_WAKE | (args[3] & FUTEX_PRIVATE_FLAG), args[2], FALSE);
    } else if (number == SYS_futex) {
        event->call = futex_call_of(args[1], args[2], args[3] != 0);
        event->type = futex_command_waits(event->call.command)   ? FUTEX_EVENT_WAIT
                      : futex_command_wakes(event->call.command) ? FUTEX_EVENT_WAKE
                                                                 : FUTEX_EVENT_OTHER;
        if (event->call.command == FUTEX_UNLOCK_PI)
            event->call.value = 1;
    } else {
        return FALSE;
    }
    return TRUE;
}

EventCounter *event_counter_new(Capture *capture, gboolean live, EventSampleFunc sample,
                                gpointer data)
{
    EventCounter *counter = g_new(EventCounter, 1);
    *counter = (EventCounter){
        .capture = capture,
        .live = live,
        .sample = sample,
        .data = data,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .queues = g_hash_table_new_full(resource_hash, resource_equal, NULL, g_free),
        .prune_at = CAPTURE_MAX_FUTEXES,
        .loss_end_ns = UNKNOWN,
    };
    capture->has_wakes = TRUE;
    return counter;
}

void event_counter_free(EventCounter *counter)
{
    if (!counter)
        return;
    g_hash_table_unref(counter->threads);
    g_hash_table_unref(counter->queues);
    g_free(counter);
}

static Counts *counts_of(EventCounter *counter, Resource key)
{
    return &capture_tally(counter->capture, key)->counts;
}

static void add_sample(EventCounter *counter, Side side, const FutexEvent *event, gint64 start_ns,
                       gint64 end_ns, gint64 weight_ns)
{
    Sample sample = {side, {event->tid, event->stack, start_ns, end_ns}, weight_ns};
    if (counter->sample)
        counter->sample(event->key, &sample, counter->data);
    else
        capture_add_sample(counter->capture, capture_tally(counter->capture, event->key), &sample);
}

static void settle(EventCounter *counter, Queue *queue)
{
    gint64 elapsed_ns = counter->now_ns - queue->settled_ns;
    gint64 handed = queue->released ? queue->waiters : queue->woken;
    if (handed > 0)
        counts_of(counter, queue->key)->handoff_ns += handed * elapsed_ns;
    if (queue->pending_ns == 0)
        queue->hold_start_ns = queue->settled_ns;
    queue->pending_ns += (queue->waiters - handed) * elapsed_ns;
    queue->settled_ns = counter->now_ns;
}

static gboolean is_deserted(G_GNUC_UNUSED gpointer key, gpointer queue, G_GNUC_UNUSED gpointer data)
{
    return ((Queue *)queue)->waiters == 0;
}

static void join_queue(EventCounter *counter, Resource key)
{
    Queue *queue = g_hash_table_lookup(counter->queues, &key);
    if (!queue) {
        /* Waits that timed out leave a charge behind, for a wake that may never come. */
        if (g_hash_table_size(counter->queues) >= counter->prune_at) {
            g_hash_table_foreach_remove(counter->queues, is_deserted, NULL);
            counter->prune_at = g_hash_table_size(counter->queues) + CAPTURE_MAX_FUTEXES;
        }
        queue = g_new0(Queue, 1);
        queue->key = key;
        g_hash_table_insert(counter->queues, &queue->key, queue);
    }
    settle(counter, queue);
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
static void take_back(EventCounter *counter, Queue *queue, gint64 owed_ns)
{
    Counts *counts = counts_of(counter, queue->key);
    gint64 since_wake_ns = MIN(owed_ns, counter->now_ns - queue->wake_ns);
    owed_ns -= take(&counts->blamed_ns, owed_ns - since_wake_ns);
    owed_ns -= take(&queue->pending_ns, owed_ns);
    owed_ns -= take(&counts->handoff_ns, owed_ns);
    take(&counts->blamed_ns, owed_ns);
}

/* Of the thread's time in the queue, only wait_ns was waiting. */
static void leave_queue(EventCounter *counter, Thread *thread, gint64 wait_ns, gboolean woken)
{
    Queue *queue = g_hash_table_lookup(counter->queues, &thread->wait.key);
    settle(counter, queue);
    if (counter->now_ns - thread->queued_ns > wait_ns)
        take_back(counter, queue, counter->now_ns - thread->queued_ns - wait_ns);
    queue->waiters--;
    queue->woken = CLAMP(queue->woken - woken, 0, queue->waiters);
    queue->released = FALSE;
    if (queue->waiters == 0 && queue->pending_ns == 0)
        g_hash_table_remove(counter->queues, &thread->wait.key);
    thread->state = THREAD_OUTSIDE;
}

static void count_wait(EventCounter *counter, const Thread *thread, gint64 wait_ns)
{
    capture_add_wait(capture_tally(counter->capture, thread->wait.key), wait_ns);
    add_sample(counter, SIDE_WAITERS, &thread->wait, thread->queued_ns, thread->queued_ns + wait_ns,
               wait_ns);
}

static void begin_wait(EventCounter *counter, Thread *thread, const FutexEvent *event)
{
    thread->wait = *event;
    thread->wait.time_ns = MAX(event->time_ns, counter->capture->start_ns);
    thread->queued_ns = counter->now_ns;
    if (counter->now_ns < counter->loss_end_ns) {
        thread->state = THREAD_WAITING_UNTIMED;
        return;
    }
    thread->state = THREAD_WAITING;
    capture_tally(counter->capture, event->key)->call = event->call;
    join_queue(counter, event->key);
}

static void end_wait(EventCounter *counter, Thread *thread, const FutexEvent *event)
{
    int error = event->error;
    gboolean slept =
        error == 0 || error == ETIMEDOUT || error == EINTR ||
        (error >= FUTEX_EVENT_ERESTARTSYS && error <= FUTEX_EVENT_ERESTART_RESTARTBLOCK);
    gint64 wait_ns =
        event->measured ? event->duration_ns : MAX(event->time_ns - thread->wait.time_ns, 0);
    leave_queue(counter, thread, slept ? wait_ns : 0, error == 0);
    Counts *counts = counts_of(counter, thread->wait.key);
    counts->retries += error == EAGAIN;
    counts->timeouts += error == ETIMEDOUT;
    if (slept)
        count_wait(counter, thread, wait_ns);
}

static void wake(EventCounter *counter, const Thread *thread, const FutexEvent *event)
{
    Counts *counts = counts_of(counter, event->key);
    counts->wakes++;
    counts->wakes_after_wait += resource_equal(&thread->wait.key, &event->key);
    Queue *queue = g_hash_table_lookup(counter->queues, &event->key);
    if (!queue)
        return;
    settle(counter, queue);
    counts->blamed_ns += queue->pending_ns;
    if (queue->pending_ns > 0)
        add_sample(counter, SIDE_HOLDERS, event, queue->hold_start_ns, counter->now_ns,
                   queue->pending_ns);
    queue->pending_ns = 0;
    queue->woken = MIN(queue->woken + event->call.value, queue->waiters);
    queue->released = TRUE;
    queue->wake_ns = counter->now_ns;
    if (queue->waiters == 0)
        g_hash_table_remove(counter->queues, &event->key);
}

/* Each open wait counts up to here, which is all that is certain of it. The release that it was
 * waiting for may be among the lost events, so nobody is blamed. */
static void lose(EventCounter *counter, const FutexEvent *event)
{
    GHashTableIter threads;
    Thread *thread;
    g_hash_table_iter_init(&threads, counter->threads);
    while (g_hash_table_iter_next(&threads, NULL, (gpointer *)&thread)) {
        thread->restartable = FALSE;
        if (thread->state != THREAD_WAITING)
            continue;
        gint64 wait_ns = MAX(event->time_ns - thread->wait.time_ns, 0);
        leave_queue(counter, thread, wait_ns, FALSE);
        if (wait_ns > 0)
            count_wait(counter, thread, wait_ns);
        thread->state = THREAD_WAITING_UNTIMED;
    }
    g_hash_table_remove_all(counter->queues);
    counter->loss_end_ns = MAX(counter->loss_end_ns, event->time_ns + event->duration_ns);
    capture_note(counter->capture, "Waiting is left out from where events were lost until each "
                                   "thread was heard from again, so the totals are too low.");
}

static gboolean is_state_bug(const EventCounter *counter, const Thread *thread,
                             const FutexEvent *event)
{
    if (event->type != FUTEX_EVENT_RETURN)
        return thread->state == THREAD_WAITING || thread->state == THREAD_WAITING_UNTIMED;
    if (thread->state == THREAD_NEW)
        return !counter->live || counter->loss_end_ns != UNKNOWN;
    return thread->state == THREAD_OUTSIDE;
}

static void follow_thread(EventCounter *counter, Thread *thread, const FutexEvent *event,
                          gboolean counted)
{
    gboolean waited = thread->state == THREAD_WAITING;
    if (waited && counted && event->type == FUTEX_EVENT_RETURN)
        end_wait(counter, thread, event);
    else if (waited)
        leave_queue(counter, thread, 0, FALSE);

    thread->state = event->type == FUTEX_EVENT_RETURN ? THREAD_OUTSIDE : THREAD_IN_OTHER_CALL;
    if (event->type == FUTEX_EVENT_WAIT) {
        begin_wait(counter, thread, event);
    } else if (event->type == FUTEX_EVENT_RESTART && thread->restartable) {
        FutexEvent again = thread->wait;
        again.time_ns = event->time_ns;
        begin_wait(counter, thread, &again);
    } else if (event->type == FUTEX_EVENT_WAKE && counted) {
        wake(counter, thread, event);
    }
    thread->restartable = waited && event->type == FUTEX_EVENT_RETURN &&
                          event->error == FUTEX_EVENT_ERESTART_RESTARTBLOCK;
    thread->heard_ns = counter->now_ns;
}

void event_counter_add(EventCounter *counter, const FutexEvent *event)
{
    Capture *capture = counter->capture;
    counter->now_ns = MAX(counter->now_ns, MAX(event->time_ns, capture->start_ns));
    if (event->type == FUTEX_EVENT_LOSS) {
        lose(counter, event);
        return;
    }
    gpointer tid = GINT_TO_POINTER(event->tid);
    Thread *thread = g_hash_table_lookup(counter->threads, tid);
    if (event->type == FUTEX_EVENT_EXIT) {
        if (thread && thread->state == THREAD_WAITING)
            leave_queue(counter, thread, 0, FALSE);
        g_hash_table_remove(counter->threads, tid);
        return;
    }
    if (!thread) {
        thread = g_new0(Thread, 1);
        g_hash_table_insert(counter->threads, tid, thread);
    }
    gboolean counted = event->time_ns >= capture->start_ns || capture->quality.events > 0;
    if (counted) {
        capture->quality.events++;
        capture->quality.state_bugs += is_state_bug(counter, thread, event);
    }
    /* The time of a measured return may have been worked out, not read. */
    if (counted && !event->measured) {
        capture->quality.unordered_timestamps += event->time_ns < counter->stamp_ns;
        counter->stamp_ns = event->time_ns;
    }
    follow_thread(counter, thread, event, counted);
}

/* A thread that sleeps now, and has been silent since the last loss, has slept all that time. */
static void learn_from_sleeper(EventCounter *counter, const OpenWait *sleeper)
{
    Thread *thread = g_hash_table_lookup(counter->threads, GINT_TO_POINTER(sleeper->tid));
    if (thread && thread->state != THREAD_WAITING && thread->heard_ns <= counter->loss_end_ns &&
        counter->loss_end_ns < counter->now_ns) {
        OpenWait wait = *sleeper;
        wait.start_ns = MAX(counter->loss_end_ns, counter->capture->start_ns);
        g_array_append_val(counter->capture->open_waits, wait);
    }
}

void event_counter_sync(EventCounter *counter, gint64 end_ns, const GArray *sleepers)
{
    Capture *capture = counter->capture;
    capture->end_ns = counter->now_ns = MAX(counter->now_ns, end_ns);
    g_array_set_size(capture->open_waits, 0);
    for (guint i = 0; sleepers && i < sleepers->len; i++)
        learn_from_sleeper(counter, &g_array_index(sleepers, OpenWait, i));

    GHashTableIter threads;
    Thread *thread;
    g_hash_table_iter_init(&threads, counter->threads);
    while (g_hash_table_iter_next(&threads, NULL, (gpointer *)&thread)) {
        if (thread->state != THREAD_WAITING)
            continue;
        const FutexEvent *wait = &thread->wait;
        settle(counter, g_hash_table_lookup(counter->queues, &wait->key));
        OpenWait open = {wait->key, wait->call, wait->tid, wait->stack, thread->queued_ns};
        g_array_append_val(capture->open_waits, open);
    }
}
