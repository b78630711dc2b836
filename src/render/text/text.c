#include "render/text/text.h"

#include "base/intern.h"
#include "render/soundness.h"
#include "render/table.h"
#include "render/text/lock_detail.h"
#include "render/units.h"
#include "render/view.h"
#include "render/wording.h"

#define MAX_HANG_THREADS 8
#define MAX_SAMPLE_ROWS 30
#define RANKING_COLUMNS 45 /* all but the name and the quantiles, at their widest */
#define QUANTILE_COLUMNS 9
#define WANTED_NAME_COLUMNS 32
#define SAMPLES_COLUMNS 23 /* all but the entry, the thread and the function */

static void say_indented(Page *page, const char *indent, Style style, const char *sentence)
{
    page_put(page, STYLE_PLAIN, "%s", indent);
    page_say(page, style, "%s", sentence);
}

static void render_hang(Page *page, const Report *report, const Hang *hang)
{
    page_end_line(page);
    page_put(page, STYLE_ALARM, hang->kind == HANG_LONG_HOLD ? "LONG HOLD  " : "DEADLOCK  ");
    page_say(page, STYLE_STRONG, "%s", hang->summary ? hang->summary : "");
    for (guint i = 0; i < MIN(hang->threads->len, MAX_HANG_THREADS); i++) {
        const HangThread *thread = &g_array_index(hang->threads, HangThread, i);
        say_indented(page, "   ", STYLE_PLAIN, view_hang_thread(report, thread));
        if (thread->stack && thread->stack->depth_frames) {
            page_put(page, STYLE_PLAIN, "      ");
            g_autoptr(Stack) outline = view_outline(thread->stack);
            page_chain(page, outline, G_MAXUINT, G_MAXUINT);
        }
    }
    if (hang->threads->len > MAX_HANG_THREADS) {
        page_put(page, STYLE_PLAIN, "   ");
        page_say(page, STYLE_FAINT, "and %u more, listed in the JSON report",
                 hang->threads->len - MAX_HANG_THREADS);
    }
}

static void render_hangs(Page *page, const Report *report, gboolean long_holds)
{
    for (guint i = 0; i < report->hangs->len; i++) {
        const Hang *hang = report->hangs->pdata[i];
        if ((hang->kind == HANG_LONG_HOLD) == long_holds)
            render_hang(page, report, hang);
    }
}

static char *row_name(const RankingRow *row, guint max_columns)
{
    const char *marks = view_name_marks(row->lock);
    g_autofree char *name =
        units_shorten(view_lock_name(row->lock), max_columns - MIN(max_columns, strlen(marks)));
    return g_strconcat(name, marks, NULL);
}

static void render_ranking(Page *page, const Report *report, const GArray *rows, gint64 total_ns)
{
    if (!rows->len)
        return;
    /* On a narrow terminal, names matter more than quantiles. */
    guint wanted_columns = 0;
    for (guint i = 0; i < rows->len; i++) {
        g_autofree char *name = row_name(&g_array_index(rows, RankingRow, i), WANTED_NAME_COLUMNS);
        wanted_columns = MAX(wanted_columns, units_columns(name));
    }
    guint name_columns = page->width_columns - RANKING_COLUMNS - !!report->totals_estimated;
    guint dropped = 2;
    for (; dropped && name_columns >= wanted_columns + QUANTILE_COLUMNS; dropped--)
        name_columns -= QUANTILE_COLUMNS;
    const char *times[] = {">P50", ">P99", ">MAX", NULL, NULL};
    g_autoptr(Table) table = table_new(
        "> #", g_array_index(rows, RankingRow, 0).idle ? "IDLE WAIT" : "LOCK", "KIND", ">WAITED",
        ">SHARE", ">WAITS", times[dropped], times[dropped + 1], times[dropped + 2], NULL);
    const char *about = report->totals_estimated ? "~" : "";
    for (guint i = 0; i < rows->len; i++) {
        const RankingRow *row = &g_array_index(rows, RankingRow, i);
        const Lock *lock = row->lock;
        g_autofree char *name = row_name(row, name_columns);
        table_cell(table, "%s", row->label + (row->label[0] == '#'));
        table_cell(table, "%s", name);
        table_cell(table, "%s", lock_kind_name(lock->kind));
        table_cell(table, "%s%s", about, units_time(lock->wait_ns).text);
        table_cell(table, "%s", units_share(lock->wait_ns, total_ns).text);
        table_cell(table, "%s", units_count(lock->waits).text);
        const gint64 times_ns[] = {lock->p50_ns, lock->p99_ns, lock->max_wait_ns};
        for (guint j = dropped; j < G_N_ELEMENTS(times_ns); j++)
            table_cell(table, "%s", units_time(times_ns[j]).text);
    }
    page_table(page, table);
}

static void render_legend(Page *page, const Report *report, const GArray *rows)
{
    const char *legend = ranking_legend(report, rows);
    if (legend)
        say_indented(page, "    ", STYLE_FAINT, legend);
}

static void render_unlisted(Page *page, const Report *report, const char *indent)
{
    const char *unlisted = ranking_unlisted(report, page->options);
    if (unlisted)
        say_indented(page, indent, STYLE_PLAIN, unlisted);

    if (!report->idle->len || page->options->idle)
        return;
    gboolean all_condvars = TRUE;
    for (guint i = 0; i < report->idle->len; i++)
        all_condvars &= ((const Lock *)report->idle->pdata[i])->kind == KIND_CONDVAR;
    page_put(page, STYLE_PLAIN, "%s", indent);
    if (report->idle_threads > 0)
        page_say(page, STYLE_PLAIN, "%s idle thread%s slept%s (--idle lists them)",
                 units_count(report->idle_threads).text, units_plural(report->idle_threads),
                 all_condvars ? " on condition variables" : ", but not on locks");
    else
        page_say(page, STYLE_PLAIN, "%u idle wait%s left out (--idle lists them)",
                 report->idle->len, units_plural(report->idle->len));
}

static void render_sections(Page *page, const Report *report, const GArray *rows)
{
    for (guint i = 0; i < rows->len; i++)
        textlock_render(page, report, &g_array_index(rows, RankingRow, i));
}

static void render_idle(Page *page, const Report *report)
{
    g_autoptr(GArray) rows = ranking_idle_rows(report, page->options);
    gint64 total_ns = 0;
    for (guint i = 0; i < report->idle->len; i++)
        total_ns += ((const Lock *)report->idle->pdata[i])->wait_ns;
    if (!rows->len) {
        page_end_line(page);
        page_say(page, STYLE_PLAIN, "No idle waits were seen.");
    }
    render_ranking(page, report, rows, total_ns);
    if (rows->len < report->idle->len) {
        page_put(page, STYLE_PLAIN, "    ");
        page_say(page, STYLE_PLAIN, "%u more (-m lists more)", report->idle->len - rows->len);
    }
    render_legend(page, report, rows);
    render_sections(page, report, rows);
}

static int compare_by_count(gconstpointer left, gconstpointer right)
{
    const SampleRow *a = left, *b = right;
    return (a->count < b->count) - (a->count > b->count);
}

static gboolean same_entry(const SampleRow *a, const SampleRow *b)
{
    return a->entry == b->entry;
}

static gboolean same_thread(const SampleRow *a, const SampleRow *b)
{
    return a->entry == b->entry && a->tid == b->tid;
}

/* Moves each row up behind the last earlier one that it belongs with. */
static void gather(GArray *rows, gboolean (*belong)(const SampleRow *, const SampleRow *))
{
    for (guint i = 1; i < rows->len; i++) {
        SampleRow row = g_array_index(rows, SampleRow, i);
        guint place = i;
        while (place && !belong(&g_array_index(rows, SampleRow, place - 1), &row))
            place--;
        if (place) {
            g_array_remove_index(rows, i);
            g_array_insert_val(rows, place, row);
        }
    }
}

static const char *thread_of(const SampleRow *row)
{
    return intern_printf("%d %s", row->tid, row->thread ? row->thread : "");
}

static void render_samples(Page *page, const Report *report)
{
    if (!report->samples->len)
        return;
    g_autoptr(GArray) rows = g_array_copy(report->samples);
    g_array_sort(rows, compare_by_count);
    gint64 unlisted = 0;
    for (guint i = MAX_SAMPLE_ROWS; i < rows->len; i++)
        unlisted += g_array_index(rows, SampleRow, i).count;
    g_array_set_size(rows, MIN(rows->len, MAX_SAMPLE_ROWS));
    gather(rows, same_entry);
    gather(rows, same_thread);

    guint thread_columns = 0, entry_columns = 0;
    for (guint i = 0; i < rows->len; i++) {
        const SampleRow *row = &g_array_index(rows, SampleRow, i);
        thread_columns = MAX(thread_columns, units_columns(thread_of(row)));
        entry_columns = MAX(entry_columns, units_columns(row->entry ? row->entry : "ENTRY"));
    }
    guint room_columns = page->width_columns - SAMPLES_COLUMNS;
    room_columns -= MIN(thread_columns, room_columns);
    entry_columns = MIN(entry_columns, room_columns * 9 / 20);
    g_autoptr(Table) table = table_new("ENTRY", "THREAD", "FUNCTION", ">SAMPLES", ">WAITED", NULL);
    for (guint i = 0; i < rows->len; i++) {
        const SampleRow *row = &g_array_index(rows, SampleRow, i);
        g_autofree char *entry = units_shorten(row->entry ? row->entry : "?", entry_columns);
        g_autofree char *function =
            units_shorten(row->function ? row->function : "?", room_columns - entry_columns);
        table_cell(table, "%s", i && same_entry(row, row - 1) ? "" : entry);
        table_cell(table, "%s", i && same_thread(row, row - 1) ? "" : thread_of(row));
        table_cell(table, "%s", function);
        table_cell(table, "%" G_GINT64_FORMAT, row->count);
        table_cell(table, "%s%s", report->totals_estimated && row->wait_ns > 0 ? "~" : "",
                   units_time(row->wait_ns).text);
    }
    if (rows->len < report->samples->len) {
        table_cell(table, "%s", "");
        table_cell(table, "%s", "");
        table_cell(table, "(%u more rows)", report->samples->len - rows->len);
        table_cell(table, "%" G_GINT64_FORMAT, unlisted);
    }
    page_table(page, table);
    page_say(page, STYLE_FAINT, "SAMPLES counts %s.",
             report->samples_are_hits ? "watchpoint hits" : "the tracer's stack samples");
}

static void render_soundness(Page *page, const Report *report, const char *indent)
{
    g_autoptr(GString) text = g_string_new(NULL);
    soundness_describe(&report->quality, text);
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    for (char **line = lines; *line && **line; line++)
        say_indented(page, indent, STYLE_ADVICE, *line);
}

void text_render(const Report *report, const RenderOptions *options, GString *out)
{
    Page page = page_start(options, out);
    page_say(&page, STYLE_STRONG, "%s", view_heading(report));
    render_hangs(&page, report, FALSE);
    render_hangs(&page, report, TRUE);
    if (report->hangs->len)
        page_end_line(&page);
    page_say(&page, STYLE_PLAIN, "%s", view_total(report));
    render_soundness(&page, report, "Warning: ");
    g_autoptr(GPtrArray) hints = wording_hints(report);
    for (guint i = 0; i < hints->len; i++)
        say_indented(&page, "Hint: ", STYLE_ADVICE, hints->pdata[i]);

    g_autoptr(GArray) rows = ranking_rows(report, options);
    render_ranking(&page, report, rows, report_wait_ns(report));
    render_unlisted(&page, report, rows->len ? "    " : "");
    render_legend(&page, report, rows);
    render_sections(&page, report, rows);
    if (options->idle)
        render_idle(&page, report);
    render_samples(&page, report);

    if (report->notes->len)
        page_end_line(&page);
    for (guint i = 0; i < report->notes->len; i++)
        say_indented(&page, "Note: ", STYLE_PLAIN, report->notes->pdata[i]);
}
