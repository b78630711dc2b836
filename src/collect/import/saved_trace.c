#include "collect/import/saved_trace.h"

#include "base/error.h"
#include "base/intern.h"
#include "base/lines.h"
#include "collect/import/import.h"
#include "collect/import/scan.h"

#define MAX_LINES_BEFORE_RECORD 1000000
#define MAX_WARNINGS 5
#define MAX_WARNING_BYTES 200

static const SavedForm *const forms[] = {&saved_futexes_stp, &saved_futex_contention,
                                         &saved_futexctn, &saved_perf_script, &saved_strace};
#define FORMS G_N_ELEMENTS(forms)

typedef struct {
    Import *import;
    gpointer states[FORMS];
    int chosen; /* the form of the first record, or -1 */
    gint64 chosen_line, skipped, first_skipped, lost_chunks;
    guint warnings;
    gboolean skipped_cut_line;
} Reader;

/* Passes on what the tool itself said about missing data. */
static gboolean read_warning(Reader *reader, const char *line)
{
    const char *skipped = strstr(line, "skipped probes:"), *lost = strstr(line, "events and lost");
    gint64 count;
    if (lost && scan_text(&lost, "events and lost") && scan_decimal(&lost, &count)) {
        reader->lost_chunks = count;
        return TRUE;
    }
    Capture *result = import_result(reader->import);
    if (skipped && scan_text(&skipped, "skipped probes:") && scan_decimal(&skipped, &count)) {
        if (count > 0 && reader->warnings++ < MAX_WARNINGS)
            capture_note(result,
                         "SystemTap skipped %" G_GINT64_FORMAT
                         " probes, so waits may be missing or run together.",
                         count);
        return TRUE;
    }
    if (!g_str_has_prefix(line, "ERROR: Array overflow") &&
        !g_str_has_prefix(line, "ERROR: probe overhead") && !strstr(line, "transport failures"))
        return FALSE;
    if (reader->warnings++ < MAX_WARNINGS)
        capture_note(result, "SystemTap's data is incomplete. It said: %.*s", MAX_WARNING_BYTES,
                     line);
    return TRUE;
}

static LineResult offer(Reader *reader, const char *line, const Lines *lines)
{
    gboolean cut = lines_cut(lines);
    LineResult best = LINE_FOREIGN;
    if (reader->chosen >= 0)
        best = forms[reader->chosen]->read(reader->states[reader->chosen], line, cut);
    /* A line that is cut off can look like another form: "avg us" for "avg usecs". */
    if (best != LINE_FOREIGN || (cut && reader->chosen >= 0))
        return best;
    for (int i = 0; i < (int)FORMS; i++) {
        if (i == reader->chosen)
            continue;
        LineResult result = forms[i]->read(reader->states[i], line, cut);
        if (result == LINE_PASSED && reader->chosen < 0)
            best = result;
        if (result != LINE_RECORD)
            continue;
        if (reader->chosen >= 0)
            import_refuse(reader->import,
                          "line %" G_GINT64_FORMAT " is from %s, but line %" G_GINT64_FORMAT
                          " from %s; give one tool's output at a time",
                          reader->chosen_line, forms[reader->chosen]->name, lines_number(lines),
                          forms[i]->name);
        reader->chosen = i;
        reader->chosen_line = lines_number(lines);
        return result;
    }
    return best;
}

static void refuse_as_unknown(Reader *reader, gint64 line_count)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < FORMS; i++)
        g_string_append_printf(names, "%s%s",
                               i == 0          ? ""
                               : i + 1 < FORMS ? ", "
                                               : " or ",
                               forms[i]->name);
    import_refuse(reader->import,
                  "no futex record in %" G_GINT64_FORMAT " line%s; expected the output of %s",
                  line_count, line_count == 1 ? "" : "s", names->str);
}

static void note_omissions(const Reader *reader)
{
    Capture *result = import_result(reader->import);
    if (reader->skipped_cut_line)
        capture_note(result, "Skipped the last line: it has no newline, so it may be cut off. "
                             "If it is a whole record, add one.");
    if (reader->skipped == 1)
        capture_note(result, "Skipped 1 line that is no record: line %" G_GINT64_FORMAT ".",
                     reader->first_skipped);
    else if (reader->skipped > 1)
        capture_note(result,
                     "Skipped %" G_GINT64_FORMAT " lines that are no records; the first is "
                     "line %" G_GINT64_FORMAT ".",
                     reader->skipped, reader->first_skipped);
    if (reader->lost_chunks > 0 && result->quality.lost_events == 0) {
        result->quality.lost_events = reader->lost_chunks;
        result->totals_estimated = TRUE;
        capture_note(result, "perf lost events, and the file does not say where, so two waits may "
                             "show as one long one. Run 'perf script --show-lost-events'.");
    }
}

static gboolean read_all(Reader *reader, Lines *lines, GError **error)
{
    g_autoptr(GError) failure = NULL;
    const char *line;
    while (!import_refusal(reader->import) && (line = lines_next(lines, &failure))) {
        if (!*line || read_warning(reader, line) || offer(reader, line, lines) != LINE_FOREIGN)
            continue;
        if (lines_cut(lines))
            reader->skipped_cut_line = TRUE;
        else if (reader->skipped++ == 0)
            reader->first_skipped = lines_number(lines);
        if (reader->chosen < 0 && reader->skipped >= MAX_LINES_BEFORE_RECORD)
            break;
    }
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    if (reader->chosen < 0)
        refuse_as_unknown(reader, lines_number(lines));
    if (!import_refusal(reader->import))
        forms[reader->chosen]->finish(reader->states[reader->chosen]);
    import_finish(reader->import);
    note_omissions(reader);
    return TRUE;
}

gboolean saved_trace_read(Input *input, int pid, Symbols *symbols, Capture *capture, GError **error)
{
    g_autoptr(Lines) lines = lines_new(input, LINES_MAX_BYTES);
    g_autoptr(Import) import = import_new(pid, symbols, capture);
    Reader reader = {.import = import, .chosen = -1};
    for (guint i = 0; i < FORMS; i++)
        reader.states[i] = forms[i]->create(import);
    gboolean read = read_all(&reader, lines, error);
    for (guint i = 0; i < FORMS; i++)
        forms[i]->free(reader.states[i]);
    if (read && import_refusal(import))
        return error_set(error, ERROR_FAILED, "cannot use %s: %s", input_name(input),
                         import_refusal(import));
    capture->tracer = intern_text("file");
    return read;
}
