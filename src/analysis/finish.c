/* The last step of an analysis: the table of samples, and stacks as the reader gets them. */
#include "analysis/analysis.h"

#include "analysis/sites.h"
#include "runtimes/callsite.h"

#define MAX_UNUSED_NAMES 1000

typedef struct {
    const Report *report;
    GHashTable *rows;    /* set of SampleRow, by thread and function */
    GHashTable *entries; /* tid -> interned entry function */
} Counter;

static guint hash_sample_row(gconstpointer data)
{
    const SampleRow *row = data;
    return g_direct_hash(row->function) * 31 + row->tid;
}

static gboolean sample_rows_equal(gconstpointer left, gconstpointer right)
{
    const SampleRow *a = left, *b = right;
    return a->tid == b->tid && a->function == b->function;
}

static const char *function_of(const Stack *stack)
{
    if (!stack->depth_frames)
        return NULL;
    int index = callsite_index(stack);
    return stack_frame_label(&stack->frames[index < 0 ? stack->depth_frames - 1 : (guint)index]);
}

/* A thread has one entry function, so any whole stack of it serves for those that were cut. */
static void learn_entry(Counter *counter, int tid, const Stack *stack)
{
    if (!tid || g_hash_table_contains(counter->entries, GINT_TO_POINTER(tid)))
        return;
    int index = callsite_entry_index(stack);
    if (index >= 0)
        g_hash_table_insert(counter->entries, GINT_TO_POINTER(tid),
                            (gpointer)stack_frame_label(&stack->frames[index]));
}

static SampleRow *sample_row_for(Counter *counter, int tid, const char *function)
{
    SampleRow wanted = {.tid = tid, .function = function, .wait_ns = UNKNOWN};
    SampleRow *row = g_hash_table_lookup(counter->rows, &wanted);
    if (!row) {
        row = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_add(counter->rows, row);
    }
    return row;
}

static void count_lock(Counter *counter, const Lock *lock)
{
    for (guint i = 0; i < lock->waiters->len; i++) {
        const Site *site = lock->waiters->pdata[i];
        const char *function = function_of(site->stack);
        for (guint j = 0; j < site->threads->len; j++) {
            const ThreadShare *share = &g_array_index(site->threads, ThreadShare, j);
            SampleRow *row = sample_row_for(counter, share->tid, function);
            row->wait_ns = MAX(row->wait_ns, 0) + share->weight_ns;
            row->count += counter->report->samples_are_hits ? 0 : share->samples;
            learn_entry(counter, share->tid, site->stack);
        }
    }
    for (guint i = 0; i < lock->holders->len; i++) {
        const Site *site = lock->holders->pdata[i];
        for (guint j = 0; j < site->threads->len; j++)
            learn_entry(counter, g_array_index(site->threads, ThreadShare, j).tid, site->stack);
    }
    for (guint i = 0; i < lock->watched->len; i++) {
        const Watched *watched = &g_array_index(lock->watched, Watched, i);
        sample_row_for(counter, watched->tid, function_of(watched->stack))->count += watched->hits;
        learn_entry(counter, watched->tid, watched->stack);
    }
}

typedef struct {
    GHashTable *by_entry, *by_thread; /* sums of counts */
} Totals;

static void add_total(GHashTable *totals, gconstpointer key, gint64 count)
{
    gsize sum = GPOINTER_TO_SIZE(g_hash_table_lookup(totals, key)) + count;
    g_hash_table_insert(totals, (gpointer)key, GSIZE_TO_POINTER(sum));
}

static int compare_totals(GHashTable *totals, gconstpointer a, gconstpointer b)
{
    gsize x = GPOINTER_TO_SIZE(g_hash_table_lookup(totals, a));
    gsize y = GPOINTER_TO_SIZE(g_hash_table_lookup(totals, b));
    return (x < y) - (x > y);
}

/* Rows of one entry stand together, and within it those of one thread; the busiest come first. */
static int compare_sample_rows(gconstpointer left, gconstpointer right, gpointer data)
{
    const SampleRow *a = left, *b = right;
    const Totals *totals = data;
    int order;
    if (a->entry != b->entry) {
        order = compare_totals(totals->by_entry, a->entry, b->entry);
        return order ? order : g_strcmp0(a->entry, b->entry);
    }
    if (a->tid != b->tid) {
        order = compare_totals(totals->by_thread, GINT_TO_POINTER(a->tid), GINT_TO_POINTER(b->tid));
        return order ? order : a->tid < b->tid ? -1 : 1;
    }
    order = (a->count < b->count) - (a->count > b->count);
    return order ? order : g_strcmp0(a->function, b->function);
}

static void count_samples(Report *report)
{
    report->samples_are_hits = FALSE;
    for (guint i = 0; i < report->locks->len; i++)
        report->samples_are_hits |= ((const Lock *)report->locks->pdata[i])->watched->len > 0;
    g_autoptr(GHashTable) rows =
        g_hash_table_new_full(hash_sample_row, sample_rows_equal, g_free, NULL);
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
    Counter counter = {report, rows, entries};
    for (guint i = 0; i < report->locks->len; i++)
        count_lock(&counter, report->locks->pdata[i]);

    g_autoptr(GHashTable) by_entry = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_thread = g_hash_table_new(NULL, NULL);
    g_array_set_size(report->samples, 0);
    GHashTableIter iterator;
    SampleRow *row;
    g_hash_table_iter_init(&iterator, rows);
    while (g_hash_table_iter_next(&iterator, (gpointer *)&row, NULL)) {
        if (!row->count)
            continue;
        row->entry = g_hash_table_lookup(entries, GINT_TO_POINTER(row->tid));
        row->thread = report_thread_name(report, row->tid);
        add_total(by_entry, row->entry, row->count);
        add_total(by_thread, GINT_TO_POINTER(row->tid), row->count);
        g_array_append_val(report->samples, *row);
    }
    g_array_sort_with_data(report->samples, compare_sample_rows, &(Totals){by_entry, by_thread});
}

typedef struct {
    guint depth_frames;
    GHashTable *done; /* whole Stack, by address -> its finished copy */
    GHashTable *tids; /* set of the threads that the report mentions */
} Cutter;

/* Borrowed. Frames inside the lock's own code give way where they would crowd out the call site. */
static Stack *finished(Cutter *cutter, Stack *whole)
{
    Stack *stack = g_hash_table_lookup(cutter->done, whole);
    if (stack)
        return stack;
    guint callsite = MAX(callsite_index(whole), 0);
    guint first = callsite < cutter->depth_frames ? 0 : callsite - cutter->depth_frames / 2;
    stack = stack_slice(whole, first, cutter->depth_frames);
    g_hash_table_insert(cutter->done, stack_ref(whole), stack);
    return stack;
}

static void finish_stack(Cutter *cutter, Stack **stack)
{
    if (!*stack)
        return;
    g_autoptr(Stack) whole = *stack;
    *stack = stack_ref(finished(cutter, whole));
}

static void finish_sites(Cutter *cutter, GPtrArray *list)
{
    if (list->len == 1) {
        finish_stack(cutter, &((Site *)list->pdata[0])->stack);
        return;
    }
    g_autoptr(Sites) sites = sites_new();
    gint64 total_ns = 0;
    for (guint i = 0; i < list->len; i++) {
        const Site *site = list->pdata[i];
        Stack *stack = finished(cutter, site->stack);
        total_ns += site->weight_ns;
        if (!site->threads->len)
            sites_add(sites, stack, 0, site->weight_ns, 0);
        for (guint j = 0; j < site->threads->len; j++) {
            const ThreadShare *share = &g_array_index(site->threads, ThreadShare, j);
            sites_add(sites, stack, share->tid, share->weight_ns, share->samples);
        }
    }
    g_ptr_array_set_size(list, 0);
    sites_write(sites, total_ns, G_MAXUINT, G_MAXUINT, list);
}

static void mention(Cutter *cutter, int tid)
{
    g_hash_table_add(cutter->tids, GINT_TO_POINTER(tid));
}

static void mention_sites(Cutter *cutter, const GPtrArray *sites)
{
    for (guint i = 0; i < sites->len; i++) {
        const GArray *threads = ((const Site *)sites->pdata[i])->threads;
        for (guint j = 0; j < threads->len; j++)
            mention(cutter, g_array_index(threads, ThreadShare, j).tid);
    }
}

static gboolean is_unmentioned(gpointer tid, G_GNUC_UNUSED gpointer name, gpointer tids)
{
    return !g_hash_table_contains(tids, tid);
}

static void finish_lock(gpointer data, gpointer cutter)
{
    Lock *lock = data;
    finish_sites(cutter, lock->waiters);
    finish_sites(cutter, lock->holders);
    mention_sites(cutter, lock->waiters);
    mention_sites(cutter, lock->holders);
    for (guint i = 0; i < lock->inside->len; i++)
        finish_stack(cutter, &g_array_index(lock->inside, HolderTime, i).stack);
    for (guint i = 0; i < lock->longest->len; i++) {
        LongWait *wait = &g_array_index(lock->longest, LongWait, i);
        finish_stack(cutter, &wait->stack);
        finish_stack(cutter, &wait->holder_stack);
        mention(cutter, wait->tid);
        mention(cutter, wait->holder_tid);
    }
    gsize count;
    g_autofree Watched *hits = g_array_steal(lock->watched, &count);
    for (gsize i = 0; i < count; i++) {
        watch_add_hits(lock->watched, hits[i].tid, finished(cutter, hits[i].stack), hits[i].hits);
        stack_unref(hits[i].stack);
        mention(cutter, hits[i].tid);
    }
}

void analysis_finish(Report *report, guint depth_frames)
{
    count_samples(report);
    g_autoptr(GHashTable) done =
        g_hash_table_new_full(NULL, NULL, (GDestroyNotify)stack_unref, (GDestroyNotify)stack_unref);
    g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
    Cutter cutter = {depth_frames, done, tids};
    g_ptr_array_foreach(report->locks, finish_lock, &cutter);
    g_ptr_array_foreach(report->groups, finish_lock, &cutter);
    g_ptr_array_foreach(report->idle, finish_lock, &cutter);
    for (guint i = 0; i < report->top_stacks->len; i++)
        finish_stack(&cutter, &g_array_index(report->top_stacks, TopStack, i).stack);
    if (report->stall)
        finish_lock(report->stall, &cutter);
    for (guint i = 0; i < report->hangs->len; i++) {
        const Hang *hang = report->hangs->pdata[i];
        for (guint j = 0; j < hang->threads->len; j++) {
            HangThread *thread = &g_array_index(hang->threads, HangThread, j);
            finish_stack(&cutter, &thread->stack);
            finish_stack(&cutter, &thread->taken);
            mention(&cutter, thread->tid);
        }
    }
    for (guint i = 0; i < report->thread_waits->len; i++)
        mention(&cutter, g_array_index(report->thread_waits, ThreadShare, i).tid);
    /* A server that starts a thread for each request has more names the longer it is traced. */
    if (g_hash_table_size(report->threads) > g_hash_table_size(tids) + MAX_UNUSED_NAMES)
        g_hash_table_foreach_remove(report->threads, is_unmentioned, tids);
}
