/* --watch perf: in each round, every thread's first access to each watched lock is a hit. */
#include "base/error.h"
#include "base/interrupt.h"
#include "collect/watch/breakpoint.h"
#include "collect/watch/job.h"
#include "os/descriptors.h"
#include "os/task.h"

#define DEBUG_REGISTERS 4
#define ROUND_NS (10 * NS_PER_MS)
#define RINGS_AT_ONCE 2048 /* 72 MiB of locked memory */

typedef struct {
    WatchedLock *lock;       /* NULL in a free place */
    GHashTable *breakpoints; /* tid -> Breakpoint */
    gint64 rounds_left;      /* counted rather than timed, so that a slow unwind costs no hits */
} Turn;

/* Gives a breakpoint to each thread that is new, or has used its last one up. */
static gboolean cover_threads(Turn *turn, const GArray *tids, GError **error)
{
    GHashTable *old = turn->breakpoints;
    turn->breakpoints = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)breakpoint_close);
    gboolean covered = TRUE;
    for (guint i = 0; i < tids->len; i++) {
        int tid = g_array_index(tids, int, i);
        gpointer breakpoint = NULL;
        g_autoptr(GError) failure = NULL;
        if (!old || !g_hash_table_steal_extended(old, GINT_TO_POINTER(tid), NULL, &breakpoint))
            breakpoint = covered ? breakpoint_open(tid, turn->lock->word, &failure) : NULL;
        if (breakpoint) {
            g_hash_table_insert(turn->breakpoints, GINT_TO_POINTER(tid), breakpoint);
        } else if (failure && failure->code != ERROR_GONE) {
            covered = FALSE;
            g_propagate_error(error, g_steal_pointer(&failure));
        }
    }
    if (old)
        g_hash_table_unref(old);
    return covered;
}

static void clear_turn(Turn *turn)
{
    g_clear_pointer(&turn->breakpoints, g_hash_table_unref);
    turn->lock = NULL;
}

static void collect(Job *job, Turn *turn)
{
    Symbols *symbols = job->setup->symbols;
    gint64 hits_left = job->hits_per_lock - job_hits(turn->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, turn->breakpoints);
    gpointer tid, breakpoint;
    while (hits_left > 0 && g_hash_table_iter_next(&iterator, &tid, &breakpoint)) {
        Snapshot snapshot;
        if (!breakpoint_sample(breakpoint, &snapshot))
            continue;
        snapshot.pid = job->pid;
        job_add_hit(job, turn->lock, GPOINTER_TO_INT(tid),
                    symbols_name(symbols, symbols_unwind(symbols, &snapshot)));
        g_hash_table_iter_remove(&iterator);
        hits_left--;
    }
    if (hits_left == 0 || --turn->rounds_left == 0) {
        job_finish_lock(job, turn->lock);
        clear_turn(turn);
    }
}

static gboolean watch_all(Job *job, Turn *turns, GError **error)
{
    guint places = DEBUG_REGISTERS, next = 0;
    while (job->done < job->locks->len) {
        g_autoptr(GArray) tids = task_list(job->pid);
        if (interrupt_pending())
            return error_set(error, ERROR_GONE, "interrupted");
        if (job_process_exited(job) || tids->len == 0)
            return error_set(error, ERROR_GONE, "the target exited");
        for (guint i = 0; i < DEBUG_REGISTERS; i++)
            if (turns[i].lock)
                cover_threads(&turns[i], tids, NULL);
        for (guint i = 0; i < DEBUG_REGISTERS && next < job->locks->len; i++) {
            guint busy = next - job->done;
            if (turns[i].lock || busy >= MIN(places, MAX(1, RINGS_AT_ONCE / tids->len)))
                continue;
            turns[i] = (Turn){job->locks->pdata[next], NULL, JOB_LOCK_TIME_NS / ROUND_NS};
            if (cover_threads(&turns[i], tids, busy ? NULL : error)) {
                job_note_pause(job, 0);
                next++;
                continue;
            }
            /* Out of registers, descriptors or memory: go on with as many as did fit. */
            clear_turn(&turns[i]);
            places = busy;
            if (places == 0)
                return FALSE;
        }
        g_usleep(ROUND_NS / NS_PER_US);
        for (guint i = 0; i < DEBUG_REGISTERS; i++)
            if (turns[i].lock)
                collect(job, &turns[i]);
    }
    return TRUE;
}

gboolean job_watch_with_perf(Job *job, GError **error)
{
    descriptors_raise();
    Turn turns[DEBUG_REGISTERS] = {0};
    gboolean watched = watch_all(job, turns, error);
    for (guint i = 0; i < DEBUG_REGISTERS; i++)
        clear_turn(&turns[i]);
    return watched;
}
