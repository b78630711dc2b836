#include "collect/perf/event_set.h"

#include "base/clock.h"
#include "base/error.h"
#include "os/descriptors.h"
#include "os/task.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 256 /* for the rest of whylock: modules, /proc, pipes */
#define MAX_DESCRIPTORS 16384 /* opening more would take seconds */
#define MAX_SCANS 4
#define MAX_REMEMBERED 65536
#define SOURCE_LIFE_NS NS_PER_S

/* Which of several copies of an event speaks for a thread on a CPU. */
typedef struct {
    guint64 key, id;
    gint64 time_ns;
} Source;

struct EventSet {
    Target *target;
    GArray *cpus;          /* int */
    GPtrArray *rings;      /* PerfRing, one for each of `cpus` */
    GArray *descriptors;   /* int */
    GHashTable *events;    /* the kernel's id -> index */
    GHashTable *sources;   /* set of Source; NULL where no thread can have two copies */
    GHashTable *relatives; /* pid -> whether it descends from the target */
    gboolean whole_cpus, inherits_to_children;

    const PerfHandlers *handlers; /* during a drain */
    gpointer data;
};

typedef struct {
    const PerfEvent *events;
    guint count;
    const char *what;
} Request;

static gint64 free_descriptors(void)
{
    gint64 count = descriptors_raise();
    g_autoptr(GDir) open = g_dir_open("/proc/self/fd", 0, NULL);
    while (open && g_dir_read_name(open))
        count--;
    return MIN(count - SPARE_DESCRIPTORS, MAX_DESCRIPTORS);
}

static int open_descriptor(EventSet *set, const Request *request, guint event, int tid, int cpu,
                           GError **error)
{
    struct perf_event_attr attr = request->events[event].attr;
    attr.inherit = tid != -1;
    attr.task |= tid == -1 && target_follows_children(set->target);
    if (attr.inherit && !set->inherits_to_children) {
        attr.inherit_thread = 1;
        int fd = perf_ring_open_event(&attr, tid, cpu, request->what, NULL);
        if (fd >= 0)
            return fd;
        set->inherits_to_children = errno == EINVAL; /* before Linux 5.13 */
        attr.inherit_thread = 0;
    }
    return perf_ring_open_event(&attr, tid, cpu, request->what, error);
}

static gboolean open_on(EventSet *set, const Request *request, int tid, GError **error)
{
    for (guint event = 0; event < request->count; event++) {
        for (guint i = 0; i < set->cpus->len; i++) {
            int fd =
                open_descriptor(set, request, event, tid, g_array_index(set->cpus, int, i), error);
            if (fd < 0)
                return FALSE;
            g_array_append_val(set->descriptors, fd);
            const char *filter = request->events[event].filter;
            guint64 id = 0;
            if (ioctl(fd, PERF_EVENT_IOC_ID, &id) != 0 ||
                (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) != 0))
                return error_set(error, error_code_of_errno(errno), "cannot set up %s: %s",
                                 request->what, g_strerror(errno));
            g_hash_table_insert(set->events, GSIZE_TO_POINTER(id), GUINT_TO_POINTER(event));
            if (!perf_ring_attach(set->rings->pdata[i], fd, error))
                return FALSE;
        }
    }
    return TRUE;
}

static gboolean open_on_thread(EventSet *set, const Request *request, ThreadId thread,
                               GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (open_on(set, request, thread.tid, &failure))
        return TRUE;
    /* A thread on its way out is refused in more ways than one. */
    TaskStat stat;
    if (failure->code == ERROR_GONE || !task_read_stat(thread.pid, thread.tid, &stat) ||
        stat.state == 'Z' || stat.state == 'X')
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}

static void close_descriptors(EventSet *set)
{
    for (guint i = 0; i < set->descriptors->len; i++)
        close(g_array_index(set->descriptors, int, i));
    g_array_set_size(set->descriptors, 0);
}

static gboolean open_on_cpus(EventSet *set, const Request *request, guint threads, GError **error)
{
    close_descriptors(set);
    g_clear_pointer(&set->sources, g_hash_table_unref);
    set->whole_cpus = TRUE;
    if (open_on(set, request, -1, error))
        return TRUE;
    gboolean past_any_limit = (gint64)threads * request->count * set->cpus->len > MAX_DESCRIPTORS;
    g_prefix_error(
        error,
        "%u threads on %u CPUs need more descriptors than %s, so whole CPUs must be traced: ",
        threads, set->cpus->len,
        past_any_limit ? "the " G_STRINGIFY(MAX_DESCRIPTORS) " that whylock opens at most"
                       : "'ulimit -Hn' allows");
    return FALSE;
}

/* A thread that starts meanwhile inherits the events only if its parent had them already. There is
 * no asking, so it gets its own, and is_copy() sorts it out. */
static gboolean open_everywhere(EventSet *set, const Request *request, GError **error)
{
    set->whole_cpus = request->events[0].prefers_whole_cpus && open_on(set, request, -1, NULL);
    if (set->whole_cpus)
        return TRUE;
    close_descriptors(set);
    gint64 affordable = free_descriptors(), per_thread = request->count * set->cpus->len;
    g_autoptr(GHashTable) opened = g_hash_table_new(NULL, NULL);
    for (guint scan = 0; scan < MAX_SCANS; scan++) {
        g_autoptr(GArray) threads = target_threads(set->target);
        guint known = g_hash_table_size(opened);
        for (guint i = 0; i < threads->len; i++) {
            ThreadId thread = g_array_index(threads, ThreadId, i);
            if (!g_hash_table_add(opened, GINT_TO_POINTER(thread.tid)))
                continue;
            if (MAX(threads->len, g_hash_table_size(opened)) * per_thread > affordable)
                return open_on_cpus(set, request, threads->len, error);
            if (!open_on_thread(set, request, thread, error))
                return FALSE;
        }
        if (g_hash_table_size(opened) == known)
            break;
        if (scan > 0 && !set->sources)
            set->sources = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    }
    if (set->descriptors->len == 0)
        return error_set(error, ERROR_GONE, "cannot open %s: pid %d has exited", request->what,
                         target_pid(set->target));
    return TRUE;
}

EventSet *event_set_open(Target *target, const PerfEvent *events, guint count, gsize ring_bytes,
                         const char *what, GError **error)
{
    g_autoptr(EventSet) set = g_new0(EventSet, 1);
    set->target = target;
    set->cpus = perf_ring_cpus();
    set->descriptors = g_array_new(FALSE, FALSE, sizeof(int));
    set->events = g_hash_table_new(NULL, NULL);
    set->relatives = g_hash_table_new(NULL, NULL);
    set->inherits_to_children = target_follows_children(target);
    set->rings = perf_ring_map_all(&events[0].attr, set->cpus, ring_bytes, error);
    if (!set->rings || !open_everywhere(set, &(Request){events, count, what}, error))
        return NULL;
    return g_steal_pointer(&set);
}

void event_set_free(EventSet *set)
{
    if (!set)
        return;
    close_descriptors(set);
    g_array_unref(set->descriptors);
    g_clear_pointer(&set->rings, g_ptr_array_unref);
    g_array_unref(set->cpus);
    g_hash_table_unref(set->events);
    g_hash_table_unref(set->relatives);
    g_clear_pointer(&set->sources, g_hash_table_unref);
    g_free(set);
}

void event_set_enable(EventSet *set, gboolean enabled)
{
    for (guint i = 0; i < set->descriptors->len; i++)
        ioctl(g_array_index(set->descriptors, int, i),
              enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void event_set_wait(EventSet *set, int timeout_ms)
{
    guint count = set->rings->len;
    g_autofree struct pollfd *fds = g_new0(struct pollfd, count + 1);
    for (guint i = 0; i < count; i++)
        fds[i] = (struct pollfd){.fd = perf_ring_fd(set->rings->pdata[i]), .events = POLLIN};
    fds[count] = (struct pollfd){.fd = target_pidfd(set->target), .events = POLLIN};
    poll(fds, count + 1, timeout_ms);
}

static void remember_relative(EventSet *set, int pid, gboolean related)
{
    if (g_hash_table_size(set->relatives) >= MAX_REMEMBERED)
        g_hash_table_remove_all(set->relatives);
    g_hash_table_insert(set->relatives, GINT_TO_POINTER(pid), GINT_TO_POINTER(related));
}

static gboolean belongs(EventSet *set, int pid)
{
    if (pid == target_pid(set->target))
        return TRUE;
    if (!target_follows_children(set->target) || pid <= 0 || pid == getpid())
        return FALSE;
    gpointer related = GINT_TO_POINTER(TRUE);
    if (!set->whole_cpus ||
        g_hash_table_lookup_extended(set->relatives, GINT_TO_POINTER(pid), NULL, &related))
        return GPOINTER_TO_INT(related);
    TaskStat stat;
    gboolean descends = task_read_stat(pid, pid, &stat) && belongs(set, stat.parent_pid);
    remember_relative(set, pid, descends);
    return descends;
}

/* The first copy to speak is heard until it falls silent, as it does if the tid is reused. */
static gboolean is_copy(EventSet *set, const PerfSample *sample)
{
    guint64 key = (guint64)sample->event << 56 | (guint64)sample->cpu << 40 | sample->tid;
    Source *source = g_hash_table_lookup(set->sources, &key);
    if (source && source->id != sample->id && sample->time_ns - source->time_ns < SOURCE_LIFE_NS)
        return TRUE;
    if (!source) {
        if (g_hash_table_size(set->sources) >= MAX_REMEMBERED)
            g_hash_table_remove_all(set->sources);
        source = g_new0(Source, 1);
        source->key = key;
        g_hash_table_add(set->sources, source);
    }
    source->id = sample->id;
    source->time_ns = sample->time_ns;
    return FALSE;
}

static void pass_sample(const PerfSample *from_ring, gpointer data)
{
    EventSet *set = data;
    if (!set->handlers->sample || !belongs(set, from_ring->pid))
        return;
    PerfSample sample = *from_ring;
    sample.event = GPOINTER_TO_UINT(g_hash_table_lookup(set->events, GSIZE_TO_POINTER(sample.id)));
    if (!set->sources || !is_copy(set, &sample))
        set->handlers->sample(&sample, set->data);
}

static void pass_task(const PerfTask *task, gpointer data)
{
    EventSet *set = data;
    if (set->whole_cpus && task->change == PERF_TASK_STARTED && task->pid == task->tid)
        remember_relative(set, task->pid, belongs(set, task->parent_pid));
    if (set->handlers->task && belongs(set, task->pid))
        set->handlers->task(task, set->data);
}

static void pass_gap(gint64 from_ns, gint64 to_ns, gpointer data)
{
    EventSet *set = data;
    if (set->handlers->gap)
        set->handlers->gap(from_ns, to_ns, set->data);
}

void event_set_drain(EventSet *set, const PerfHandlers *handlers, gpointer data)
{
    static const PerfHandlers filters = {pass_sample, pass_task, pass_gap};
    set->handlers = handlers;
    set->data = data;
    for (guint i = 0; i < set->rings->len; i++)
        perf_ring_drain(set->rings->pdata[i], &filters, set);
}

gint64 event_set_lost(const EventSet *set)
{
    gint64 lost = 0;
    for (guint i = 0; i < set->rings->len; i++)
        lost += perf_ring_lost(set->rings->pdata[i]);
    return lost;
}

gboolean event_set_on_whole_cpus(const EventSet *set)
{
    return set->whole_cpus;
}
