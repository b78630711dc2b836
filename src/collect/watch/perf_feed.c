/* Hits from perf's hardware breakpoints: in each round, every thread's first access to each lock.
 *
 * A breakpoint that new threads inherit cannot be limited to one hit, so each thread gets its own.
 * Threads that live for less than a round escape that. For them a lock moves to a breakpoint on
 * each CPU, where that is permitted. It then takes a debug register from the whole machine, and
 * fires in any process that uses the same address, so it is not the first choice. */
#include "base/clock.h"
#include "base/error.h"
#include "collect/watch/thread_choice.h"
#include "os/descriptors.h"
#include "os/perf_shot.h"
#include "os/task.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <unistd.h>

#define ROUND_US 10000
#define MAX_THREADS 256
#define SPARE_DESCRIPTORS 128
#define SMALL_SHOT_BYTES (16 * 1024) /* where locked memory runs out */
#define QUIET_ROUNDS 10              /* before the CPUs are tried */
#define PLACES_ON_CPUS 2
#define STRANGERS_LEAD 8  /* hits of other processes over the target's, to go back to threads */
#define STARVED_ROUNDS 50 /* without room for any watchpoint */
#define MOST_READS_SKIPPED 5
#define WHAT "a hardware breakpoint"

typedef struct {
    PerfShot *shot;
    gint64 looks;
} Breakpoint;

typedef struct {
    Watchpoint watchpoint;
    GHashTable *breakpoints; /* tid or CPU -> Breakpoint */
    gboolean on_cpus, shared_address;
    int rounds, hits, strangers;
} Place;

typedef struct {
    Feed feed;
    Job *job;
    ThreadChoice *threads;
    GArray *cpus;
    Place places[WATCHPOINT_REGISTERS];
    guint max_shots;
    gsize shot_bytes;
    int starved_rounds;
} PerfFeed;

static struct perf_event_attr breakpoint_attr(Watchpoint watchpoint, gboolean reads_only)
{
    struct perf_event_attr attr = perf_ring_attr(PERF_TYPE_BREAKPOINT, 0);
    attr.bp_type = watchpoint.spins ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW;
    attr.bp_addr = watchpoint.address;
    attr.bp_len = WATCHPOINT_BYTES(watchpoint.spins);
    if (reads_only && WATCHPOINT_TELLS_READS)
        attr.bp_type = HW_BREAKPOINT_R;
    /* A thread's first access is an atomic, whose outcome such a trap comes too early to tell. The
     * plain loads follow it. */
    if (reads_only && WATCHPOINT_TRAPS_FIRST)
        attr.sample_period += g_random_int_range(0, MOST_READS_SKIPPED + 1);
    return attr;
}

gboolean perf_feed_is_permitted(void)
{
    static int untouched;
    struct perf_event_attr attr =
        breakpoint_attr((Watchpoint){.address = GPOINTER_TO_SIZE(&untouched)}, FALSE);
    g_autoptr(GError) failure = NULL;
    int fd = perf_ring_open_event(&attr, 0, -1, WHAT, &failure);
    if (fd >= 0)
        close(fd);
    return !g_error_matches(failure, WHYLOCK_ERROR, ERROR_DENIED);
}

static void free_breakpoint(gpointer breakpoint)
{
    perf_shot_close(((Breakpoint *)breakpoint)->shot);
    g_free(breakpoint);
}

static guint count_shots(const PerfFeed *self)
{
    guint count = 0;
    for (int i = 0; i < WATCHPOINT_REGISTERS; i++)
        count += g_hash_table_size(self->places[i].breakpoints);
    return count;
}

/* Learns from a refusal how much may be open at once. Shorter stacks come before fewer threads. */
static void lower_limits(PerfFeed *self, int number)
{
    if (number == ENOMEM && self->shot_bytes > SMALL_SHOT_BYTES)
        self->shot_bytes = SMALL_SHOT_BYTES;
    else if (number == ENOMEM || number == EMFILE)
        self->max_shots = MAX(1, count_shots(self));
}

/* Gives a breakpoint to each thread or CPU that is new, or has used its last one up. All or none.
 */
static gboolean cover(PerfFeed *self, Place *place, const GArray *ids, GError **error)
{
    g_autoptr(GHashTable) old = place->breakpoints;
    place->breakpoints = g_hash_table_new_full(NULL, NULL, NULL, free_breakpoint);
    if (count_shots(self) + ids->len > self->max_shots)
        return FALSE;
    for (guint i = 0; i < ids->len; i++) {
        gpointer id = GINT_TO_POINTER(g_array_index(ids, int, i)), kept;
        if (g_hash_table_steal_extended(old, id, NULL, &kept))
            g_hash_table_insert(place->breakpoints, id, kept);
    }
    g_hash_table_remove_all(old);
    for (guint i = 0; i < ids->len; i++) {
        int id = g_array_index(ids, int, i);
        if (g_hash_table_contains(place->breakpoints, GINT_TO_POINTER(id)))
            continue;
        g_autoptr(GError) failure = NULL;
        Breakpoint added = {
            .shot = perf_shot_open(breakpoint_attr(place->watchpoint, self->job->setup->reads_only),
                                   place->on_cpus ? -1 : id, place->on_cpus ? id : -1,
                                   self->shot_bytes, WHAT, &failure)};
        int number = errno;
        if (added.shot) {
            g_hash_table_insert(place->breakpoints, GINT_TO_POINTER(id),
                                g_memdup2(&added, sizeof added));
        } else if (place->on_cpus ||
                   (failure->code != ERROR_GONE && task_alive(self->job->pid, id))) {
            lower_limits(self, number);
            g_hash_table_remove_all(place->breakpoints);
            g_propagate_error(error, g_steal_pointer(&failure));
            return FALSE;
        }
    }
    return TRUE;
}

static void move(Place *place, gboolean to_cpus)
{
    if (place->on_cpus != to_cpus)
        g_hash_table_remove_all(place->breakpoints);
    place->on_cpus = to_cpus;
}

static gboolean wants_cpus(const PerfFeed *self, const Place *place)
{
    if (place->shared_address)
        return FALSE;
    int others = 0;
    for (int i = 0; i < WATCHPOINT_REGISTERS; i++)
        others += self->places[i].on_cpus;
    return place->on_cpus ||
           (others < PLACES_ON_CPUS && (thread_choice_saw_new(self->threads) ||
                                        (!place->hits && place->rounds >= QUIET_ROUNDS)));
}

static gboolean arm(PerfFeed *self, Place *place, const GArray *tids, GError **error)
{
    move(place, self->cpus->len && wants_cpus(self, place));
    if (place->on_cpus) {
        if (cover(self, place, self->cpus, NULL))
            return TRUE;
        g_array_set_size(self->cpus, 0);
        move(place, FALSE);
    }
    return cover(self, place, tids, error);
}

/* In no fixed order, since the caller may want only the first few. */
static void collect(PerfFeed *self, int index, HitFunc on_hit, gpointer data)
{
    Place *place = &self->places[index];
    guint count;
    g_autofree gpointer *ids = g_hash_table_get_keys_as_array(place->breakpoints, &count);
    for (guint i = 0, first = g_random_int(); i < count; i++) {
        gpointer id = ids[(first % count + i) % count];
        Breakpoint *breakpoint = g_hash_table_lookup(place->breakpoints, id);
        Hit hit = {
            .place = index, .address = place->watchpoint.address, .looks = ++breakpoint->looks};
        PerfSample sample;
        if (!perf_shot_read(breakpoint->shot, &sample, &hit.flags))
            continue;
        if (sample.pid == self->job->pid && sample.has_snapshot) {
            hit.tid = sample.tid;
            hit.snapshot = sample.snapshot;
            place->hits++;
            on_hit(&hit, data);
        } else if (++place->strangers > place->hits + STRANGERS_LEAD) {
            place->shared_address = TRUE;
        }
        g_hash_table_remove(place->breakpoints, id);
    }
    place->rounds++;
}

static gboolean check_target(const PerfFeed *self, GError **error)
{
    const Job *job = self->job;
    if (!job_check_program(job, error))
        return FALSE;
    TaskStat stat;
    return !task_read_stat(job->pid, job->pid, &stat) || stat.state != 'T' ||
           error_set(error, ERROR_GONE, "the target is stopped");
}

static gboolean run_round(Feed *feed, HitFunc on_hit, gpointer data, GError **error)
{
    PerfFeed *self = (PerfFeed *)feed;
    for (int i = 0; i < feed->places; i++) {
        Place *place = &self->places[i];
        if (place->watchpoint.address != feed->wanted[i].address) {
            g_hash_table_remove_all(place->breakpoints);
            *place = (Place){.watchpoint = feed->wanted[i], .breakpoints = place->breakpoints};
        }
    }
    const GArray *tids = thread_choice_update(self->threads, MIN(MAX_THREADS, self->max_shots));
    g_autoptr(GError) failure = NULL;
    self->starved_rounds++;
    for (int i = 0; i < feed->places; i++) {
        gboolean armed =
            feed->wanted[i].address && !failure && arm(self, &self->places[i], tids, &failure);
        feed->watched_ns[i] = armed ? ROUND_US * NS_PER_US : 0;
        if (armed)
            self->starved_rounds = 0;
    }
    if (self->starved_rounds && failure &&
        (failure->code != ERROR_FAILED || self->starved_rounds > STARVED_ROUNDS)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    /* Of uneven length, or rounds could keep step with a target that works by the clock. */
    g_usleep(g_random_int_range(ROUND_US / 2, ROUND_US * 3 / 2));
    if (!check_target(self, error))
        return FALSE;
    for (int i = 0; i < feed->places; i++)
        collect(self, i, on_hit, data);
    if (!self->starved_rounds)
        self->job->capture->longest_pause_ns = MAX(self->job->capture->longest_pause_ns, 0);
    return TRUE;
}

static gboolean end(Feed *feed, G_GNUC_UNUSED GError **error)
{
    g_autofree PerfFeed *self = (PerfFeed *)feed;
    for (int i = 0; i < WATCHPOINT_REGISTERS; i++)
        g_hash_table_unref(self->places[i].breakpoints);
    thread_choice_free(self->threads);
    g_array_unref(self->cpus);
    return TRUE;
}

Feed *perf_feed_new(Job *job, G_GNUC_UNUSED GError **error)
{
    int descriptors = descriptors_raise();
    PerfFeed *self = g_new(PerfFeed, 1);
    *self = (PerfFeed){
        .feed = {.places = WATCHPOINT_REGISTERS, .run_round = run_round, .end = end},
        .job = job,
        .threads = thread_choice_new(job),
        .cpus = perf_ring_cpus(),
        .max_shots = MAX(descriptors / 2, descriptors - SPARE_DESCRIPTORS),
        .shot_bytes = PERF_SHOT_MAX_BYTES,
    };
    for (int i = 0; i < WATCHPOINT_REGISTERS; i++)
        self->places[i].breakpoints = g_hash_table_new_full(NULL, NULL, NULL, free_breakpoint);
    return &self->feed;
}
