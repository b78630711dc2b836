#include "cli/series.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "cli/options.h"
#include "cli/output.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define ROWS_PER_HEADER 20
#define JSON_FLAGS (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

gboolean series_choose_format(const char *format, gboolean *json, GError **error)
{
    return options_choice("--format", format, (const char *const[]){"text", "json", NULL}, json,
                          error);
}

/* Returns FALSE if the series ended first: by an interrupt, the target's exit, or the reader's. */
static gboolean sleep_until(gint64 until_ns, const Target *target)
{
    struct pollfd ends[] = {{.fd = target ? target_pidfd(target) : -1, .events = POLLIN},
                            {.fd = STDOUT_FILENO}};
    for (gint64 left_ns = MAX(until_ns - clock_now_ns(), 0); !interrupt_pending();) {
        /* A signal that comes just before the call is noticed a second later at worst. */
        gint64 nap_ns = MIN(left_ns, NS_PER_S - 1);
        if (ppoll(ends, G_N_ELEMENTS(ends), &(struct timespec){.tv_nsec = nap_ns}, NULL) > 0)
            return FALSE;
        left_ns = until_ns - clock_now_ns();
        if (left_ns <= 0)
            return TRUE;
    }
    return FALSE;
}

static void append_json(GString *out, json_t *value, size_t flags)
{
    char *text = json_dumps(value, JSON_FLAGS | flags);
    g_string_append(out, text);
    free(text);
    json_decref(value);
}

static void append_row(const Series *series, guint64 index, gint64 duration_ns, GString *out)
{
    if (index > 0 && index % ROWS_PER_HEADER == 0)
        series->header(series->data, out);
    json_auto_t *row = series->row(series->data, duration_ns, out);
    if (series->document)
        append_json(g_string_assign(out, index ? ",\n " : "\n "), json_incref(row), 0);
}

gboolean series_run(const Series *series, GError **error)
{
    g_autoptr(GString) out = g_string_new(series->document ? "{" : series->preface);
    if (series->document) {
        append_json(out, series->document, JSON_EMBED);
        g_string_append(out, ", \"intervals\": [");
    } else {
        series->header(series->data, out);
    }
    gint64 start_ns = clock_now_ns(), last_ns = start_ns, due_ns = start_ns;
    gint64 left_ns = series->duration_ns ? series->duration_ns : G_MAXINT64;
    gboolean going = TRUE;
    for (guint64 index = 0; going && left_ns > 0; index++) {
        if (!output_write(NULL, out, error))
            return FALSE;
        gint64 step_ns = MIN(series->interval_ns, left_ns);
        left_ns -= step_ns;
        /* After a delay, rows of next to no time would not make up for it. */
        due_ns = (last_ns - due_ns > step_ns / 2 ? last_ns : due_ns) + step_ns;
        going = sleep_until(due_ns, series->target);
        gint64 now_ns = clock_now_ns();
        append_row(series, index, now_ns - last_ns, g_string_truncate(out, 0));
        last_ns = now_ns;
    }
    if (series->document)
        g_string_append(out, "\n]}\n");
    return output_write(NULL, out, error);
}
