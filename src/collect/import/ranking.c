/* The three tools that print `NAME[ID] lock ADDRESS contended N times, AVERAGE avg UNIT`. They
 * differ in the unit, and in what the id means. */
#include "base/clock.h"
#include "base/intern.h"
#include "collect/import/import.h"
#include "collect/import/scan.h"
#include "symbols/demangle.h"

typedef struct {
    const char *word;
    gint64 ns;
    const SavedForm *form;
} Unit;

/* A word comes before any that it begins with. */
static const Unit units[] = {
    {"usecs", NS_PER_US, &saved_futexctn},
    {"msecs", NS_PER_MS, &saved_futexctn},
    {"us", NS_PER_US, &saved_futexes_stp},
    {"ns", 1, &saved_futex_contention},
};

typedef struct {
    Import *import;
    const SavedForm *form;
    gboolean in_milliseconds;
    gboolean has_row; /* which waits for the stack that may follow it */
    ImportRow row;
    Stack *stack; /* while between the two dashes */
} Ranking;

static const Unit *scan_unit(const char **cursor)
{
    for (guint i = 0; i < G_N_ELEMENTS(units); i++)
        if (scan_text(cursor, units[i].word))
            return g_ascii_isalpha(**cursor) ? NULL : &units[i];
    return NULL;
}

static gint64 product(gint64 a, gint64 b)
{
    gint64 result;
    return __builtin_mul_overflow(a, b, &result) ? G_MAXINT64 : result;
}

/* From the bracket on. */
static const Unit *scan_row(const char *at, ImportRow *row)
{
    gint64 average, max;
    if (!scan_text(&at, "[") || !scan_id(&at, &row->tid) || row->tid == 0 || !scan_text(&at, "]") ||
        !scan_text(&at, "lock") || !scan_hex(&at, &row->address) || !scan_text(&at, "contended") ||
        !scan_decimal(&at, &row->waits) || !scan_text(&at, "times") || !scan_text(&at, ",") ||
        !scan_decimal(&at, &average) || !scan_text(&at, "avg"))
        return NULL;
    const Unit *unit = scan_unit(&at);
    if (!unit)
        return NULL;
    row->wait_ns = product(row->waits, product(average, unit->ns));
    row->max_wait_ns = UNKNOWN;
    if (scan_text(&at, "[max:") && scan_decimal(&at, &max) && scan_unit(&at))
        row->max_wait_ns = product(max, unit->ns);
    return unit;
}

static void flush_row(Ranking *ranking)
{
    g_autoptr(Stack) stack = g_steal_pointer(&ranking->stack);
    if (!ranking->has_row)
        return;
    if (stack && stack->depth_frames > 0)
        ranking->row.stack = symbols_intern_named(import_symbols(ranking->import), stack);
    import_add_row(ranking->import, &ranking->row);
    ranking->has_row = FALSE;
}

static LineResult read_row(gpointer state, const char *line, G_GNUC_UNUSED gboolean cut)
{
    Ranking *ranking = state;
    /* A name may hold brackets of its own. */
    for (const char *bracket = strchr(line, '['); bracket; bracket = strchr(bracket + 1, '[')) {
        ImportRow row = {0};
        const Unit *unit = scan_row(bracket, &row);
        if (!unit || unit->form != ranking->form)
            continue;
        g_autofree char *name = g_strndup(line, bracket - line);
        row.name = intern_text(name);
        if (ranking->form == &saved_futexes_stp) {
            row.pid = row.tid;
            row.tid = 0;
        }
        flush_row(ranking);
        ranking->row = row;
        ranking->has_row = TRUE;
        ranking->in_milliseconds |= unit->ns == NS_PER_MS;
        return LINE_RECORD;
    }
    return LINE_FOREIGN;
}

/* `SYMBOL`, or with -v `#0 0xADDRESS SYMBOL+0xOFFSET (MODULE+0xOFFSET)`. */
static void add_frame(Stack *stack, const char *line)
{
    Frame frame = {0};
    const char *at = line;
    gint64 number;
    gboolean verbose =
        scan_text(&at, "#") && scan_decimal(&at, &number) && scan_hex(&at, &frame.offset);
    g_autofree char *symbol = g_strchug(g_strdup(verbose ? at : line));
    char *module = verbose ? strrchr(symbol, '(') : NULL;
    const char *offset = module ? g_strrstr(module, "+0x") : NULL;
    if (offset) {
        g_autofree char *path = g_strndup(module + 1, offset++ - module - 1);
        frame.module = intern_text(path);
        scan_hex(&offset, &frame.offset);
        *module = '\0';
    }
    char *suffix = g_strrstr(symbol, "+0x");
    if (suffix)
        *suffix = '\0';
    if (*g_strchomp(symbol) && strcmp(symbol, "[unknown]") != 0)
        frame.function = demangle_short(symbol);
    if (stack->depth_frames < IMPORT_MAX_FRAMES)
        stack_append(stack, &frame);
}

static gboolean is_histogram(const char *at)
{
    gint64 low;
    return (scan_decimal(&at, &low) && scan_text(&at, "->")) ||
           (scan_unit(&at) && scan_text(&at, ":") && scan_text(&at, "count"));
}

static LineResult read_futexctn(gpointer state, const char *line, gboolean cut)
{
    Ranking *ranking = state;
    if (read_row(ranking, line, cut) == LINE_RECORD)
        return LINE_RECORD;
    if (is_histogram(line) || (ranking->stack && strcmp(line, "-") == 0)) {
        /* With -s no stack comes between a row and its histogram, and the id is the process's. */
        if (ranking->has_row && !ranking->stack) {
            ranking->row.pid = ranking->row.tid;
            ranking->row.tid = 0;
        }
        flush_row(ranking);
    } else if (ranking->has_row && strcmp(line, "-") == 0) {
        ranking->stack = stack_new();
        ranking->stack->cut = TRUE; /* it follows frame pointers, which libc seldom has */
    } else if (ranking->stack && !cut && !strstr(line, ": ")) {
        add_frame(ranking->stack, line);
    } else {
        return LINE_FOREIGN;
    }
    return LINE_PASSED;
}

static void finish(gpointer state)
{
    Ranking *ranking = state;
    flush_row(ranking);
    Capture *result = import_result(ranking->import);
    if (ranking->form != &saved_futexes_stp)
        capture_note(result, "That tool records only FUTEX_WAIT, so rwlocks, timed locks and "
                             "priority-inheritance mutexes are missing.");
    if (ranking->form == &saved_futex_contention) {
        result->totals_estimated = TRUE;
        capture_note(result, "perf's futex-contention script gives a running average that favours "
                             "the last waits, not a mean, so these totals are rough.");
    } else if (ranking->in_milliseconds) {
        result->totals_estimated = TRUE;
        capture_note(result, "futexctn rounded its averages down to whole milliseconds, so these "
                             "totals are too low. Run it without -m.");
    }
}

static gpointer create(Import *import, const SavedForm *form)
{
    return g_memdup2(&(Ranking){.import = import, .form = form}, sizeof(Ranking));
}

static gpointer create_futexes_stp(Import *import)
{
    return create(import, &saved_futexes_stp);
}

static gpointer create_futex_contention(Import *import)
{
    return create(import, &saved_futex_contention);
}

static gpointer create_futexctn(Import *import)
{
    return create(import, &saved_futexctn);
}

static void free_ranking(gpointer state)
{
    Ranking *ranking = state;
    stack_unref(ranking->stack);
    g_free(ranking);
}

const SavedForm saved_futexes_stp = {"SystemTap's futexes.stp", create_futexes_stp, read_row,
                                     finish, free_ranking};
const SavedForm saved_futex_contention = {"perf's futex-contention script", create_futex_contention,
                                          read_row, finish, free_ranking};
const SavedForm saved_futexctn = {"bcc's futexctn", create_futexctn, read_futexctn, finish,
                                  free_ranking};
