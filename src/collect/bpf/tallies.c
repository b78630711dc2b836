#include "collect/bpf/tallies.h"

#include "base/error.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#define BATCH_TALLIES 1024

typedef struct {
    int map_fd;
    Capture *capture;
    gint64 events;
    Histogram sizes; /* of the tallies' total waits */
    guint last_bucket, removed;
} Pass;

typedef void (*Visit)(Pass *pass, const struct futex_id *id, const struct futex_tally *tally);

Resource bpftallies_key(struct futex_name name)
{
    return resource_futex(name.pid, name.address);
}

FutexCall bpftallies_call(guint32 op, guint32 value)
{
    if (op == FUTEX_OP_ANNOTATED)
        return (FutexCall){0};
    return futex_call_of(op, value, (op & FUTEX_OP_TIMED) != 0);
}

static gboolean visit_all(Pass *pass, Visit visit)
{
    g_autofree struct futex_id *ids = g_new(struct futex_id, BATCH_TALLIES);
    g_autofree struct futex_tally *tallies =
        aligned_alloc(_Alignof(struct futex_tally), BATCH_TALLIES * sizeof *tallies);
    if (!tallies)
        return FALSE;
    __u32 position = 0;
    for (gboolean first = TRUE;; first = FALSE) {
        __u32 count = BATCH_TALLIES;
        int result = bpf_map_lookup_batch(pass->map_fd, first ? NULL : &position, &position, ids,
                                          tallies, &count, NULL);
        if (result != 0 && result != -ENOENT)
            return FALSE;
        for (guint i = 0; i < count; i++)
            if (tallies[i].name.pid)
                visit(pass, &ids[i], &tallies[i]);
        if (result != 0)
            return TRUE;
    }
}

static void copy_tally(Pass *pass, G_GNUC_UNUSED const struct futex_id *id,
                       const struct futex_tally *from)
{
    Tally *tally = capture_tally(pass->capture, bpftallies_key(from->name));
    tally->counts = (Counts){
        .waits = from->waits,
        .wait_ns = from->wait_ns,
        .max_wait_ns = from->max_wait_ns,
        .timeouts = from->timeouts,
        .retries = from->retries,
        .wakes = from->wakes[0] + from->wakes[1],
        .wakes_after_wait = from->wakes[1],
        .blamed_ns = from->blamed_ns,
        .handoff_ns = MAX(from->handoff_ns, 0),
    };
    memcpy(tally->counts.histogram.counts, from->histogram, sizeof from->histogram);
    tally->call = bpftallies_call(from->op, from->value);
    tally->annotated = from->op == FUTEX_OP_ANNOTATED;
    pass->events += 2 * (from->waits + from->retries) + tally->counts.wakes;
}

gboolean bpftallies_read(int map_fd, Capture *capture, gint64 *events, GError **error)
{
    Pass pass = {.map_fd = map_fd, .capture = capture};
    if (!visit_all(&pass, copy_tally))
        return error_set(error, ERROR_FAILED, "cannot read the BPF tallies: %s", g_strerror(errno));
    *events += pass.events;
    return TRUE;
}

static void measure_tally(Pass *pass, G_GNUC_UNUSED const struct futex_id *id,
                          const struct futex_tally *tally)
{
    histogram_add(&pass->sizes, tally->wait_ns);
}

static void remove_if_small(Pass *pass, const struct futex_id *id, const struct futex_tally *seen)
{
    struct futex_tally last;
    if (seen->waiting > 0 || histogram_bucket(seen->wait_ns) > pass->last_bucket ||
        bpf_map_lookup_and_delete_elem(pass->map_fd, id, &last) != 0)
        return;
    copy_tally(pass, id, &last);
    capture_fold(pass->capture, bpftallies_key(last.name));
    pass->removed++;
}

guint bpftallies_sweep(int map_fd, Capture *capture, gint64 *events)
{
    Pass pass = {.map_fd = map_fd, .capture = capture};
    visit_all(&pass, measure_tally);
    pass.last_bucket = histogram_bucket(MAX(histogram_quantile_ns(&pass.sizes, 0.5, UNKNOWN), 0));
    visit_all(&pass, remove_if_small);
    *events += pass.events;
    return pass.removed;
}
