#include "analysis/analysis.h"

#include "analysis/figures.h"
#include "analysis/kinds.h"
#include "analysis/names.h"
#include "analysis/rows.h"
#include "analysis/verdict.h"

#include <string.h>

#define MAX_GROUPS 100

static void copy_facts(const Study *study, Report *report)
{
    const Recording *recording = study->recording;
    report->pid = recording->pid;
    report->command = recording->command;
    report->tracer = recording->tracer;
    report->duration_ns = study->duration_ns;
    report->slot_ns = study->slot_ns;
    report->totals_estimated = recording->totals_estimated;
    report->shares_estimated = recording->shares_estimated;
    report->quality = recording->quality;
    g_ptr_array_extend(report->notes, recording->notes, NULL, NULL);
    GHashTableIter threads;
    gpointer tid, name;
    g_hash_table_iter_init(&threads, recording->threads);
    while (g_hash_table_iter_next(&threads, &tid, &name))
        g_hash_table_insert(report->threads, tid, name);
}

static void keep_rows(Study *study, const GPtrArray *rows, guint limit, GPtrArray *locks)
{
    for (guint i = 0; i < MIN(rows->len, limit); i++) {
        Row *row = rows->pdata[i];
        row->lock = figures_of(study, row, i);
        g_ptr_array_add(locks, row->lock);
    }
    names_give(study, rows);
}

static void sum_others(Study *study, const GPtrArray *ranked, Report *report)
{
    report->other.locks = study->recording->other.futexes;
    report->other.waits = study->recording->other.waits;
    report->other.wait_ns = study->recording->other.wait_ns;
    for (guint i = report->locks->len; i < ranked->len; i++) {
        const Row *row = ranked->pdata[i];
        gint64 waits = figures_waits(study, row);
        report->other.locks++;
        report->other.waits += MAX(waits, 0);
        report->other.wait_ns += row->wait_ns;
    }
    if (report->other.locks && !study->recording->has_waits)
        report->other.waits = UNKNOWN;
}

static void add_idle_time(GHashTable *idle_ns, int tid, gint64 wait_ns)
{
    gsize sum_ns = GPOINTER_TO_SIZE(g_hash_table_lookup(idle_ns, GINT_TO_POINTER(tid))) + wait_ns;
    g_hash_table_insert(idle_ns, GINT_TO_POINTER(tid), GSIZE_TO_POINTER(sum_ns));
}

/* The threads that spent most of the trace in idle waits. */
static gint64 count_idle_threads(const Report *report)
{
    if (report->duration_ns <= 0)
        return UNKNOWN;
    g_autoptr(GHashTable) idle_ns = g_hash_table_new(NULL, NULL);
    gint64 unlisted_ns = 0;
    for (guint i = 0; i < report->idle->len; i++) {
        const GPtrArray *sites = ((const Lock *)report->idle->pdata[i])->waiters;
        for (guint j = 0; j < sites->len; j++) {
            const GArray *threads = ((const Site *)sites->pdata[j])->threads;
            for (guint k = 0; k < threads->len; k++) {
                const ThreadShare *share = &g_array_index(threads, ThreadShare, k);
                if (share->tid)
                    add_idle_time(idle_ns, share->tid, share->weight_ns);
                else
                    unlisted_ns += share->weight_ns;
            }
        }
    }
    gint64 count = (unlisted_ns + report->duration_ns / 2) / report->duration_ns;
    GHashTableIter threads;
    gpointer sum_ns;
    g_hash_table_iter_init(&threads, idle_ns);
    while (g_hash_table_iter_next(&threads, NULL, &sum_ns))
        count += (gint64)GPOINTER_TO_SIZE(sum_ns) > report->duration_ns / 2;
    return count;
}

static void add_caveats(const Study *study, Report *report)
{
    g_autoptr(GList) hosts = g_list_sort(g_hash_table_get_keys(study->hosts), (GCompareFunc)strcmp);
    for (const GList *host = hosts; host; host = host->next)
        if (runtimes_caveat(host->data))
            report_say(report->notes, "%s", runtimes_caveat(host->data));
}

Report *analysis_run(const Recording *recording, Symbols *symbols)
{
    g_autoptr(Study) study = study_new(recording, symbols);
    kinds_identify(study);
    rows_build(study);
    g_autoptr(GPtrArray) ranked = rows_ranked(study, FALSE);
    g_autoptr(GPtrArray) idle = rows_ranked(study, TRUE);
    rows_borrow(ranked);
    g_autoptr(GPtrArray) groups = rows_group(ranked);

    Report *report = report_new();
    copy_facts(study, report);
    keep_rows(study, ranked, REPORT_MAX_LOCKS, report->locks);
    keep_rows(study, idle, REPORT_MAX_LOCKS, report->idle);
    keep_rows(study, groups, MAX_GROUPS, report->groups);
    sum_others(study, ranked, report);
    report->idle_threads = count_idle_threads(report);
    verdict_give(study, ranked);
    verdict_give(study, groups);
    verdict_point_at_idle(report);
    add_caveats(study, report);
    return report;
}
