#include "render/top/table.h"

#include "base/clock.h"
#include "render/units.h"
#include "render/view.h"

#define MIN_NAME_COLUMNS 20
#define MAX_NAME_COLUMNS 56
#define MIN_TREND_COLUMNS 10
#define MIN_HOLDER_COLUMNS 20
#define GAP_COLUMNS 2
#define LEVELS 8

typedef enum {
    COLUMN_ADDRESS,
    COLUMN_KIND,
    COLUMN_WAITING,
    COLUMN_SHARE,
    COLUMN_WAITS,
    COLUMN_TOTAL,
    COLUMN_P99,
    COLUMN_MAX,
    COLUMN_COUNT,
} ColumnId;

static const struct {
    const char *heading;
    int columns;            /* negative to align left */
    guint shown_in_columns; /* of the terminal */
    int sort;
} figures[COLUMN_COUNT] = {
    [COLUMN_ADDRESS] = {"ADDRESS", -14, 150, -1},
    [COLUMN_KIND] = {"KIND", -9, 100, -1},
    [COLUMN_WAITING] = {"WAITING", 8, 0, SORT_WAITING},
    [COLUMN_SHARE] = {"SHARE", 5, 110, -1},
    [COLUMN_WAITS] = {"WAITS/s", 8, 0, SORT_WAITS},
    [COLUMN_TOTAL] = {"TOTAL", 8, 0, SORT_TOTAL},
    [COLUMN_P99] = {"P99", 7, 120, -1},
    [COLUMN_MAX] = {"MAX", 7, 72, SORT_MAX},
};

typedef struct {
    guint name_columns, trend_columns, holder_columns;
} Widths;

static int compare_rows(gconstpointer left, gconstpointer right, gpointer data)
{
    const Trend *a = *(Trend *const *)left, *b = *(Trend *const *)right;
    const gint64 x[] = {a->wait_ns_per_s[0], a->waits_per_s, a->lock->wait_ns,
                        a->lock->max_wait_ns};
    const gint64 y[] = {b->wait_ns_per_s[0], b->waits_per_s, b->lock->wait_ns,
                        b->lock->max_wait_ns};
    TopSort sort = GPOINTER_TO_INT(data);
    return x[sort] != y[sort] ? (x[sort] < y[sort] ? 1 : -1) : (int)a->rank - (int)b->rank;
}

GPtrArray *toptable_sorted(const TopTable *table)
{
    GPtrArray *rows = g_ptr_array_new();
    g_ptr_array_extend(rows, table->trends->lists[table->list], NULL, NULL);
    g_ptr_array_sort_with_data(rows, compare_rows, GINT_TO_POINTER(table->sort));
    return rows;
}

char *toptable_sparkline(const TopTable *table, const Trend *trend, guint columns)
{
    guint points = MIN(columns, table->trends->points);
    gint64 highest = 1;
    for (guint i = 0; i < points; i++)
        highest = MAX(highest, trend->wait_ns_per_s[i]);
    GString *line = g_string_new(NULL);
    for (guint i = points; i-- > 0;) {
        gint64 value = trend->wait_ns_per_s[i];
        int level = (int)((double)MAX(value, 0) / (double)highest * (LEVELS - 1) + 0.5);
        if (value <= 0)
            g_string_append_c(line, ' ');
        else
            g_string_append_unichar(line, table->unicode ? 0x2581 + level : "_.:-=+*#"[level]);
    }
    return g_string_free(line, FALSE);
}

static Widths fit(const GPtrArray *rows, guint width_columns)
{
    guint used = 1 + GAP_COLUMNS + MIN_TREND_COLUMNS, longest = MIN_NAME_COLUMNS;
    for (int id = 0; id < COLUMN_COUNT; id++)
        if (width_columns >= figures[id].shown_in_columns)
            used += GAP_COLUMNS + ABS(figures[id].columns);
    for (guint i = 0; i < rows->len; i++)
        longest = MAX(longest, strlen(view_lock_name(((Trend *)rows->pdata[i])->lock)));
    guint room = width_columns - MIN(used, width_columns);
    Widths widths = {.name_columns = MIN(MIN(longest, MAX_NAME_COLUMNS), room)};
    room -= widths.name_columns;
    if (room * 2 / 3 >= MIN_HOLDER_COLUMNS + GAP_COLUMNS) {
        widths.holder_columns = room * 2 / 3 - GAP_COLUMNS;
        room -= room * 2 / 3;
    }
    widths.trend_columns = MIN(MIN_TREND_COLUMNS + room, TRENDS_POINTS);
    return widths;
}

static void put_left(Page *page, const char *text, guint columns)
{
    g_autofree char *shown = units_shorten(text, columns);
    page_put(page, STYLE_PLAIN, "%s%*s", shown, (int)(columns - MIN(columns, units_columns(shown))),
             "");
}

static Figure waiting_figure(const TopTable *table, const Lock *lock, gint64 wait_ns)
{
    Figure figure;
    g_snprintf(figure.text, sizeof figure.text, "%s%s",
               wait_ns > 0 ? view_about(table->trends->report, lock) : "",
               units_time(wait_ns).text);
    return figure;
}

static Figure figure_of(const TopTable *table, const Trend *trend, ColumnId id)
{
    const Lock *lock = trend->lock;
    gint64 whole = table->trends->wait_ns_per_s;
    Figure figure = {"-"};
    switch (id) {
    case COLUMN_ADDRESS:
        if (lock->address)
            g_snprintf(figure.text, sizeof figure.text, "0x%" G_GINT64_MODIFIER "x", lock->address);
        return figure;
    case COLUMN_KIND:
        g_strlcpy(figure.text, lock_kind_name(lock->kind), sizeof figure.text);
        return figure;
    case COLUMN_WAITING:
        return waiting_figure(table, lock, trend->wait_ns_per_s[0]);
    case COLUMN_SHARE:
        return table->list == LIST_IDLE || whole <= 0 || trend->wait_ns_per_s[0] < 0
                   ? figure
                   : units_share((double)MIN(trend->wait_ns_per_s[0], whole), (double)whole);
    case COLUMN_WAITS:
        return units_count(trend->waits_per_s);
    case COLUMN_TOTAL:
        return waiting_figure(table, lock, lock->wait_ns);
    case COLUMN_P99:
        return units_time(lock->p99_ns);
    default:
        return units_time(lock->max_wait_ns);
    }
}

static const char *top_holder(const Lock *lock)
{
    const Frame *holder = view_site(lock, SIDE_HOLDERS);
    return holder ? stack_frame_label(holder) : "-";
}

/* Without a trend, the headings. */
static void render_row(const TopTable *table, const Widths *widths, const Trend *trend, Page *page)
{
    static const char *const titles[LIST_COUNT] = {"LOCK", "IDLE WAIT", "GROUP OF LOCKS"};
    page_put(page, STYLE_PLAIN, " ");
    put_left(page, trend ? view_lock_name(trend->lock) : titles[table->list], widths->name_columns);
    for (ColumnId id = 0; id < COLUMN_COUNT; id++) {
        if (page->width_columns < figures[id].shown_in_columns)
            continue;
        g_autofree char *heading =
            g_strconcat(figures[id].sort == (int)table->sort ? "*" : "", figures[id].heading, NULL);
        page_put(page, STYLE_PLAIN, "  %*s", figures[id].columns,
                 trend ? figure_of(table, trend, id).text : heading);
    }
    g_autofree char *line =
        trend ? toptable_sparkline(table, trend, widths->trend_columns) : g_strdup("TREND");
    page_put(page, STYLE_PLAIN, "  ");
    put_left(page, line, widths->trend_columns);
    if (widths->holder_columns) {
        const char *heading = table->list == LIST_IDLE ? "MOSTLY WOKEN BY" : "MOSTLY HELD BY";
        page_put(page, STYLE_PLAIN, "  ");
        put_left(page, trend ? top_holder(trend->lock) : heading, widths->holder_columns);
    }
    page_end_line(page);
}

void toptable_render(const TopTable *table, const GPtrArray *rows, guint first, guint count,
                     Page *page)
{
    Widths widths = fit(rows, page->width_columns);
    render_row(table, &widths, NULL, page);
    for (guint i = first; i < rows->len && i - first < count; i++)
        render_row(table, &widths, rows->pdata[i], page);
}
