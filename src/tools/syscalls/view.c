#include "tools/syscalls/view.h"

#include "arch/syscall_name.h"
#include "base/clock.h"
#include "render/table.h"
#include "render/units.h"
#include "store/json_value.h"
#include "tools/window_view.h"

#define SLOWEST_SHOWN 5
#define MAX_ERRNO 4095
#define THREAD_COLUMNS 15

static const char *name_of(int number)
{
    return number == CALL_INVALID ? "(invalid)" : syscall_name_of(number);
}

/* NULL for a call that succeeded. */
static const char *error_of(gint64 result)
{
    /* The kernel's own codes for a call that a signal cut short. The program never sees them. */
    static const char *const restarts[] = {"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", NULL,
                                           "ERESTART_RESTARTBLOCK"};
    enum {
        FIRST_RESTART = 512
    };
    if (result >= 0 || result < -MAX_ERRNO)
        return NULL;
    guint restart = (guint)(-result - FIRST_RESTART);
    const char *name =
        restart < G_N_ELEMENTS(restarts) ? restarts[restart] : strerrorname_np((int)-result);
    return name ? name : "error";
}

static Figure result_of(const Call *call)
{
    Figure figure;
    if (error_of(call->result))
        g_strlcpy(figure.text, error_of(call->result), sizeof figure.text);
    else /* a large one is an address */
        g_snprintf(figure.text, sizeof figure.text, call->result > G_MAXUINT32 ? "%#llx" : "%lld",
                   (long long)call->result);
    return figure;
}

static double seconds_of(gint64 ns)
{
    return (double)ns / NS_PER_S;
}

static void add_row(Table *text, const CallRow *row, const char *name, gint64 total_ns)
{
    table_cell(text, "%.2f", total_ns ? 100.0 * (double)row->total_ns / (double)total_ns : 0);
    table_cell(text, "%.6f", seconds_of(row->total_ns));
    if (row->calls > 0) {
        table_cell(text, "%.1f", (double)row->total_ns / NS_PER_US / (double)row->calls);
        table_cell(text, "%" G_GINT64_FORMAT, row->calls);
        table_cell(text, "%" G_GINT64_FORMAT, row->errors);
    } else {
        for (int i = 0; i < 3; i++)
            table_cell(text, "-");
    }
    table_cell(text, "%s", name);
}

void calls_view_rows(const CallTable *table, guint most_rows, GString *out)
{
    if (table->rows->len == 0) {
        g_string_append(out, table->sampled ? "No thread was seen asleep in a syscall.\n"
                                            : "No syscall returned.\n");
        return;
    }
    g_autoptr(Table) text =
        table_new(">% TIME", ">SECONDS", ">USECS/CALL", ">CALLS", ">ERRORS", "SYSCALL", NULL);
    CallRow total = {.total_ns = table->total_ns};
    for (guint i = 0; i < table->rows->len; i++) {
        const CallRow *row = &g_array_index(table->rows, CallRow, i);
        total.calls += MAX(row->calls, 0);
        total.errors += MAX(row->errors, 0);
        if (i < most_rows)
            add_row(text, row, name_of(row->number), table->total_ns);
    }
    add_row(text, &total, "total", table->total_ns);
    table_render(text, out);
}

static int by_duration(gconstpointer left, gconstpointer right)
{
    const Call *a = left, *b = right;
    return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

/* One for each syscall, or the waits of an idle pool would fill the list. */
static GArray *slowest_calls(const CallTable *table)
{
    GArray *slowest = g_array_new(FALSE, FALSE, sizeof(Call));
    for (guint i = 0; i < table->rows->len; i++)
        g_array_append_val(slowest, g_array_index(table->rows, CallRow, i).slowest);
    g_array_sort(slowest, by_duration);
    return slowest;
}

static void show_slowest(const CallTable *table, GString *out)
{
    g_autoptr(GArray) slowest = slowest_calls(table);
    g_autoptr(Table) text = table_new(">SLOWEST", "SYSCALL", "THREAD", ">AT", "RESULT", NULL);
    for (guint i = 0; i < MIN(slowest->len, SLOWEST_SHOWN); i++) {
        const Call *call = &g_array_index(slowest, Call, i);
        table_cell(text, "%s%s", call->began_earlier ? ">" : "",
                   units_time(call->duration_ns).text);
        table_cell(text, "%s", name_of(call->number));
        table_cell(text, "%d %s", call->tid, call->thread);
        table_cell(text, "%.3f s", seconds_of(call->start_ns));
        table_cell(text, "%s", result_of(call).text);
    }
    g_string_append_c(out, '\n');
    table_render(text, out);
}

static void show_open(const CallTable *table, GString *out)
{
    g_autoptr(Table) text = table_new("NOT RETURNED YET", ">THREADS", ">LONGEST", NULL);
    for (guint i = 0; i < table->open->len; i++) {
        const OpenCalls *open = &g_array_index(table->open, OpenCalls, i);
        table_cell(text, "%s", name_of(open->number));
        table_cell(text, "%s", units_count(open->threads).text);
        table_cell(text, "%s", units_time(open->longest_ns).text);
    }
    g_string_append_c(out, '\n');
    table_render(text, out);
}

void calls_view_text(const Window *window, const CallTable *table, GString *out)
{
    windowview_heading(window, table->sampled ? "sampled in /proc" : "traced with bpf", out);
    calls_view_rows(table, G_MAXUINT, out);
    if (!table->sampled && table->rows->len > 0)
        show_slowest(table, out);
    if (table->open->len > 0)
        show_open(table, out);
    g_string_append_c(out, '\n');
    windowview_paragraph(out, "Times run from entry to return, summed over threads, so calls in "
                              "which idle threads sleep rank high. Look for many calls, many "
                              "errors, or a slow call that should be quick.");
    windowview_footing(window, &table->quality, out);
}

void calls_view_line_heading(GString *out)
{
    g_string_append_printf(out, "%11s  %7s  %-*s  %-20s  %9s  %s\n", "TIME", "TID", THREAD_COLUMNS,
                           "THREAD", "SYSCALL", "DURATION", "RESULT");
}

void calls_view_line(const Call *call, GString *out)
{
    g_autofree char *thread = units_safe(call->thread);
    Figure duration;
    g_snprintf(duration.text, sizeof duration.text, "%s%s", call->began_earlier ? ">" : "",
               units_time(call->duration_ns).text);
    g_string_append_printf(out, "%11.6f  %7d  %s%*s  %-20s  %9s  %s\n", seconds_of(call->start_ns),
                           call->tid, thread, MAX(THREAD_COLUMNS - (int)units_columns(thread), 0),
                           "", name_of(call->number), duration.text, result_of(call).text);
}

json_t *calls_view_call_json(const Call *call)
{
    return json_pack("{ss si so sI sI sb sI ss?}", "syscall", name_of(call->number), "tid",
                     call->tid, "thread", jsonvalue_text(call->thread), "start_ns",
                     (json_int_t)call->start_ns, "duration_ns", (json_int_t)call->duration_ns,
                     "began_earlier", call->began_earlier, "result", (json_int_t)call->result,
                     "error", error_of(call->result));
}

json_t *calls_view_rows_json(const CallTable *table)
{
    json_t *rows = json_array();
    for (guint i = 0; i < table->rows->len; i++) {
        const CallRow *row = &g_array_index(table->rows, CallRow, i);
        json_array_append_new(rows, json_pack("{ss so so sI}", "name", name_of(row->number),
                                              "calls", jsonvalue_figure(row->calls), "errors",
                                              jsonvalue_figure(row->errors), "time_ns",
                                              (json_int_t)row->total_ns));
    }
    return rows;
}

static json_t *slowest_json(const CallTable *table)
{
    g_autoptr(GArray) slowest = slowest_calls(table);
    json_t *calls = json_array();
    for (guint i = 0; i < slowest->len; i++)
        json_array_append_new(calls, calls_view_call_json(&g_array_index(slowest, Call, i)));
    return calls;
}

static json_t *open_json(const CallTable *table)
{
    json_t *rows = json_array();
    for (guint i = 0; i < table->open->len; i++) {
        const OpenCalls *open = &g_array_index(table->open, OpenCalls, i);
        json_array_append_new(rows, json_pack("{ss sI sI}", "name", name_of(open->number),
                                              "threads", (json_int_t)open->threads, "longest_ns",
                                              (json_int_t)open->longest_ns));
    }
    return rows;
}

json_t *calls_view_json(const Window *window, const CallTable *table)
{
    json_t *document = windowview_json(window, &table->quality);
    json_object_set_new(document, "source", json_string(table->sampled ? "proc" : "bpf"));
    json_object_set_new(document, "syscalls", calls_view_rows_json(table));
    json_object_set_new(document, "slowest", table->sampled ? json_null() : slowest_json(table));
    json_object_set_new(document, "unfinished", table->sampled ? json_null() : open_json(table));
    return document;
}
