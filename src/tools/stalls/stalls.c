#include "tools/stalls/stalls.h"

#include "base/error.h"
#include "model/histogram.h"
#include "os/descriptors.h"
#include "os/perf_ring.h"

#include <math.h>
#include <unistd.h>

struct Stalls {
    StallEvents events;
    GArray *fds[STALL_COLUMNS];
    StallReading last[STALL_COLUMNS];
    gboolean user_only;
};

/* One of the two is -1. */
typedef struct {
    int tid, cpu;
} Place;

static void close_fd(gpointer fd)
{
    close(*(int *)fd);
}

void stalls_free(Stalls *stalls)
{
    if (!stalls)
        return;
    for (StallColumn column = 0; column < STALL_COLUMNS; column++)
        g_array_unref(stalls->fds[column]);
    g_free(stalls);
}

static GArray *list_places(Target *target, const GArray *cpus)
{
    GArray *places = g_array_new(FALSE, FALSE, sizeof(Place));
    g_autoptr(GArray) threads = target ? target_threads(target) : NULL;
    for (guint i = 0; i < (threads ? threads->len : cpus->len); i++) {
        Place place = {threads ? g_array_index(threads, ThreadId, i).tid : -1,
                       threads ? -1 : g_array_index(cpus, int, i)};
        g_array_append_val(places, place);
    }
    return places;
}

static int open_counter(Stalls *stalls, const StallEvent *event, Place place, gboolean on_exec,
                        GError **error)
{
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = event->type,
        .config = event->config,
        .config1 = event->config1,
        .config2 = event->config2,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        .inherit = place.cpu < 0,
        .disabled = on_exec,
        .enable_on_exec = on_exec,
        .exclude_kernel = stalls->user_only,
        .exclude_hv = stalls->user_only,
    };
    const char *what = place.cpu < 0 ? "the target's counters" : "a whole CPU's counters";
    if (!stalls->user_only && place.cpu < 0) {
        g_autoptr(GError) failure = NULL;
        int fd = perf_ring_open_event(&attr, place.tid, place.cpu, what, &failure);
        if (fd >= 0)
            return fd;
        stalls->user_only = failure->code == ERROR_DENIED;
        attr.exclude_kernel = attr.exclude_hv = stalls->user_only;
    }
    return perf_ring_open_event(&attr, place.tid, place.cpu, what, error);
}

/* Leaves the column without descriptors if the kernel does not offer its event. */
static gboolean open_column(Stalls *stalls, StallColumn column, const GArray *places,
                            gboolean on_exec, GError **error)
{
    for (guint i = 0; i < places->len; i++) {
        g_autoptr(GError) failure = NULL;
        int fd = open_counter(stalls, &stalls->events.events[column],
                              g_array_index(places, Place, i), on_exec, &failure);
        if (fd >= 0) {
            g_array_append_val(stalls->fds[column], fd);
        } else if (failure->code == ERROR_UNSUPPORTED) {
            g_array_set_size(stalls->fds[column], 0);
            break;
        } else if (failure->code != ERROR_GONE) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return FALSE;
        }
    }
    return TRUE;
}

static gboolean has_hardware_counters(void)
{
    /* The second is for hybrid Intel chips. */
    return g_file_test("/sys/bus/event_source/devices/cpu", G_FILE_TEST_EXISTS) ||
           g_file_test("/sys/bus/event_source/devices/cpu_core", G_FILE_TEST_EXISTS);
}

static void explain_nothing(const StallEvents *events, Target *target, GError **error)
{
    if (target && target_exited(target))
        error_set(error, ERROR_GONE, "pid %d has exited", target_pid(target));
    else if (!has_hardware_counters())
        error_set(error, ERROR_UNSUPPORTED,
                  "cannot count stalls: this machine has no hardware counters, as is usual in a "
                  "virtual machine; enable its virtual PMU or use bare metal. 'whylock cpu' works "
                  "without them");
    else
        error_set(error, ERROR_UNSUPPORTED,
                  "cannot count stalls: no stall event is known for this CPU (%s); install a newer "
                  "libpfm4, or name events from the CPU's manual with -e",
                  events->cpu ? events->cpu : "libpfm4 does not recognise it");
}

Stalls *stalls_open(StallEvents *events, Target *target, const GArray *cpus, GError **error)
{
    descriptors_raise(); /* each thread takes one for each column */

    g_autoptr(Stalls) stalls = g_new0(Stalls, 1);
    stalls->events = *events;
    for (StallColumn column = 0; column < STALL_COLUMNS; column++) {
        stalls->fds[column] = g_array_new(FALSE, FALSE, sizeof(int));
        g_array_set_clear_func(stalls->fds[column], close_fd);
    }
    g_autoptr(GArray) places = list_places(target, cpus);
    gboolean any = FALSE;
    for (StallColumn column = 0; column < STALL_COLUMNS; column++) {
        StallEvent *event = &stalls->events.events[column];
        /* Without counters, a refusal would only send the user to sudo for nothing. */
        gboolean possible = (event->type != PERF_TYPE_RAW && event->type != PERF_TYPE_HARDWARE) ||
                            has_hardware_counters();
        if (event->name && possible &&
            !open_column(stalls, column, places, target && target_launched(target), error))
            return NULL;
        if (stalls->fds[column]->len == 0)
            event->name = NULL;
        any |= event->name != NULL;
    }
    if (!any) {
        explain_nothing(events, target, error);
        return NULL;
    }
    *events = stalls->events;
    stalls_next(stalls); /* opening takes time, and all columns are to start together */
    return g_steal_pointer(&stalls);
}

gboolean stalls_user_only(const Stalls *stalls)
{
    return stalls->user_only;
}

StallRow stalls_row(const StallEvents *events, const StallReading *before,
                    const StallReading *after)
{
    StallRow row = {.sum_cycles = UNKNOWN};
    for (StallColumn column = 0; column < STALL_COLUMNS; column++) {
        const StallEvent *event = &events->events[column];
        gint64 count = after[column].count - before[column].count;
        gint64 enabled_ns = after[column].enabled_ns - before[column].enabled_ns;
        gint64 running_ns = after[column].running_ns - before[column].running_ns;
        row.cycles[column] = UNKNOWN;
        /* A target that slept throughout has neither time, and truly no stalls. */
        if (!event->name || count < 0 || (enabled_ns > 0 && running_ns <= 0))
            continue;
        gboolean shared = running_ns < enabled_ns;
        double scale = shared ? (double)enabled_ns / running_ns : 1;
        row.cycles[column] = llround(count * scale / event->per_cycle);
        row.scaled |= shared;
        if (column != STALL_ALL)
            row.sum_cycles = MAX(row.sum_cycles, 0) + row.cycles[column];
    }
    return row;
}

StallRow stalls_next(Stalls *stalls)
{
    StallReading now[STALL_COLUMNS] = {0};
    for (StallColumn column = 0; column < STALL_COLUMNS; column++)
        for (guint i = 0; i < stalls->fds[column]->len; i++) {
            StallReading one;
            if (read(g_array_index(stalls->fds[column], int, i), &one, sizeof one) != sizeof one)
                continue;
            now[column].count += one.count;
            now[column].enabled_ns += one.enabled_ns;
            now[column].running_ns += one.running_ns;
        }
    StallRow row = stalls_row(&stalls->events, stalls->last, now);
    memcpy(stalls->last, now, sizeof now);
    return row;
}
