/* whylock syscalls: the table of `strace -c -f`, and a list of calls, without ptrace. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "model/report.h"
#include "store/json_value.h"
#include "tools/syscalls/view.h"

#include <stdio.h>

/* Text on stdout streams. Anything else is written in one piece, so it is kept until the end. */
#define MAX_KEPT_CALLS 100000

typedef struct {
    GString *line;
    GArray *kept; /* Call; NULL when streaming */
    gint64 calls;
} Listing;

static gboolean list_call(const Call *call, gpointer data)
{
    Listing *listing = data;
    listing->calls++;
    if (listing->kept) {
        if (listing->kept->len < MAX_KEPT_CALLS)
            g_array_append_vals(listing->kept, call, 1);
        return TRUE;
    }
    g_string_truncate(listing->line, 0);
    if (listing->calls == 1)
        calls_view_line_heading(listing->line);
    calls_view_line(call, listing->line);
    return fputs(listing->line->str, stdout) != EOF;
}

static void render(const Reading *reading, const CallTable *table, const Listing *listing,
                   GString *out)
{
    const GArray *kept = listing->kept;
    gint64 unlisted = table->unlisted + (kept ? listing->calls - kept->len : 0);
    if (table->unlisted > 0)
        report_say(reading->window->notes,
                   "%" G_GINT64_FORMAT " calls came too fast to be listed. The table counts them.",
                   table->unlisted);
    if (unlisted > table->unlisted)
        report_say(reading->window->notes,
                   "Only the first %d calls are listed. Text on stdout has no such limit.",
                   MAX_KEPT_CALLS);

    if (reading->format == READING_JSON) {
        json_t *document = calls_view_json(reading->window, table);
        if (kept) {
            json_t *calls = json_array();
            for (guint i = 0; i < kept->len; i++)
                json_array_append_new(calls, calls_view_call_json(&g_array_index(kept, Call, i)));
            json_object_set_new(document, "calls", calls);
            json_object_set_new(document, "unlisted_calls", json_integer(unlisted));
        }
        jsonvalue_write(document, out);
        return;
    }
    if (kept && kept->len > 0)
        calls_view_line_heading(out);
    for (guint i = 0; kept && i < kept->len; i++)
        calls_view_line(&g_array_index(kept, Call, i), out);
    if (listing->calls > 0)
        g_string_append_c(out, '\n');
    calls_view_text(reading->window, table, out);
}

int command_syscalls(int argc, char **argv, GError **error)
{
    g_auto(Reading) reading = {0};
    gboolean trace = FALSE;
    const GOptionEntry entries[] = {
        reading_duration_option(&reading),
        {"trace", 0, 0, G_OPTION_ARG_NONE, &trace, "Also list each call as it returns", NULL},
        reading_format_option(&reading, "text or json"),
        reading_output_option(&reading),
        G_OPTION_ENTRY_NULL,
    };
    const Usage usage = {
        .arguments = "TARGET [-d SECONDS]",
        .summary = "Counts and times a process's syscalls, without stopping it.",
        .examples = "  whylock syscalls -p 4121 -d 5\n"
                    "  whylock syscalls --trace -- ./server --once\n",
        .entries = entries,
        .target = &reading.options,
    };
    if (!options_parse(&usage, argc, argv, error) || !reading_begin(&reading, READING_JSON, error))
        return STATUS_FAILED;

    gboolean streams = trace && reading.format == READING_TEXT && output_is_stdout(reading.path);
    g_autoptr(GString) line = g_string_new(NULL);
    g_autoptr(GArray) kept = trace && !streams ? g_array_new(FALSE, FALSE, sizeof(Call)) : NULL;
    Listing listing = {line, kept, 0};
    if (streams)
        reading.window->progress = NULL;
    g_autoptr(CallTable) table =
        calls_measure(reading.window, trace ? list_call : NULL, &listing, error);
    if (!table)
        return STATUS_FAILED;
    reading_finish(&reading);
    g_autoptr(GString) out = g_string_new(NULL);
    render(&reading, table, &listing, out);
    return reading_write(&reading, out, error);
}
