#include "store/saved.h"

#include "base/error.h"
#include "base/lines.h"
#include "store/capture_file.h"
#include "store/report_reader.h"

static gboolean explain_syntax(const char *name, const char *text, gsize bytes,
                               const json_error_t *syntax, GError **error)
{
    gsize start = 0;
    while (start < bytes && g_ascii_isspace(text[start]))
        start++;
    if (start == bytes)
        return error_set(error, ERROR_FAILED, "%s is empty", name);
    if (text[start] != '{')
        return error_set(error, ERROR_FAILED,
                         "%s is not a JSON report; save one with 'whylock -o FILE.json'", name);
    /* A cut may fall within a token, which jansson then calls invalid. */
    if (json_error_code(syntax) == json_error_premature_end_of_input ||
        ((gsize)syntax->position >= bytes && text[bytes - 1] != '}' &&
         json_error_code(syntax) != json_error_end_of_input_expected))
        return error_set(error, ERROR_FAILED, "%s is truncated: it ends at line %d, unfinished",
                         name, syntax->line);
    return error_set(error, ERROR_FAILED, "%s is not valid JSON: line %d: %s", name, syntax->line,
                     syntax->text);
}

void saved_clear(Saved *saved)
{
    g_clear_pointer(&saved->report, report_free);
    g_clear_pointer(&saved->capture, capture_free);
}

/* A pasted document without what comes before it and its lines, which keep their numbers. */
static GString *unwrap(const char *text, gsize bytes)
{
    g_autoptr(Input) input = input_from_bytes("", text, bytes);
    g_autoptr(Lines) lines = lines_new(input, bytes);
    g_autoptr(GString) clean = g_string_new(NULL);
    g_autoptr(GError) binary = NULL;
    gboolean begun = FALSE;
    for (const char *line; (line = lines_next(lines, &binary));) {
        begun |= line[0] == '{';
        g_string_append(clean, begun ? line : "");
        g_string_append(clean, lines_cut(lines) ? "" : "\n");
    }
    return begun && !binary ? g_steal_pointer(&clean) : NULL;
}

gboolean saved_parse(const char *name, const char *text, gsize bytes, Saved *saved, GError **error)
{
    json_error_t syntax;
    json_auto_t *document = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &syntax);
    g_autoptr(GString) clean = document ? NULL : unwrap(text, bytes);
    if (clean) {
        text = clean->str;
        bytes = clean->len;
        document = json_loadb(text, bytes, JSON_REJECT_DUPLICATES, &syntax);
    }
    /* A prompt or a signature may follow, but no more JSON. */
    if (clean && !document && json_error_code(&syntax) == json_error_end_of_input_expected)
        document = json_loadb(text, strrchr(text, '}') + 1 - text, JSON_REJECT_DUPLICATES, NULL);
    if (!document)
        return explain_syntax(name, text, bytes, &syntax, error);
    if (capture_file_matches(document))
        saved->capture = capture_file_read(name, document, error);
    else
        saved->report = report_reader_read(name, document, error);
    return saved->capture || saved->report;
}

gboolean saved_load(const char *path, Saved *saved, GError **error)
{
    g_autoptr(Input) input = input_open(path, error);
    g_autoptr(GString) text = input ? input_read_all(input, SAVED_MAX_MIB, error) : NULL;
    return text && saved_parse(input_name(input), text->str, text->len, saved, error);
}
