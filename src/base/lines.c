#include "base/lines.h"

#include "base/error.h"

#define BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* The times that journalctl, syslog, ts, container runtimes and CI logs put before a line. Each has
 * a date or brackets, which tells it from strace's own. */
#define CLOCK "\\d\\d:\\d\\d:\\d\\d(?:[.,]\\d+)?"
#define DATED                                                                                      \
    "(?:[^\\s\\d]{3,8} +\\d\\d? " CLOCK "|(?:[A-Z][a-z]{2} )?\\d{4}[-/]\\d\\d[-/]\\d\\d[T ]" CLOCK \
    "(?:Z| ?[-+]\\d\\d:?\\d\\d)?)"
/* "HOST UNIT[PID]:". Without a pid, it must not be the start of a sentence or "TID 12:". */
#define SENDER                                                                                     \
    "(?: [A-Z]{3,5}| [-+]\\d\\d)? (?:[\\w.-]+ [^\\s:]+\\[\\d+\\]|[a-z\\d][\\w.-]* "                \
    "[a-zA-Z][\\w@.-]*):"
#define LOG_PREFIX                                                                                 \
    "(?:" DATED "(?:" SENDER "| std(?:out|err) [FP])?|\\[(?:" DATED "|" CLOCK ")\\]"               \
    "|(?:\\[ *\\d+\\.\\d+\\]|\\d{10}\\.\\d+)" SENDER "|\\[pod/[^\\s\\]]+\\]|[\\w.-]+ +\\|)(?= |$)"
#define FENCE "(?:(?:```+|~~~+)[\\w+-]*|\\{(?:code|noformat)[:\\w]*\\})$"
/* rsyslog writes a tab as #011, and a terminal echoes Ctrl-C as ^C. */
#define WRAPPING "^(?:" FENCE "|[ \\t>`]|\\^C|#011(?! )|" LOG_PREFIX ")++"

struct Lines {
    Input *input;
    gsize max_line_bytes;
    GRegex *wrapping;
    GString *text;
    gint64 number;
    gboolean cut, after_cr;
};

Lines *lines_new(Input *input, gsize max_line_bytes)
{
    Lines *lines = g_new(Lines, 1);
    *lines = (Lines){.input = input,
                     .max_line_bytes = max_line_bytes,
                     .wrapping = g_regex_new(WRAPPING, G_REGEX_RAW, 0, NULL),
                     .text = g_string_new(NULL)};
    return lines;
}

void lines_free(Lines *lines)
{
    if (!lines)
        return;
    g_regex_unref(lines->wrapping);
    g_string_free(lines->text, TRUE);
    g_free(lines);
}

/* A BOM may open any line, as files get joined with cat. */
static char *tidy(char *text)
{
    char *to = text;
    for (const char *from = text; *from;) {
        if (from[0] == BOM[0] && g_str_has_prefix(from, BOM)) {
            from += strlen(BOM);
        } else if (from[0] == NO_BREAK_SPACE[0] && from[1] == NO_BREAK_SPACE[1]) {
            *to++ = ' ';
            from += strlen(NO_BREAK_SPACE);
        } else if (from[0] == '\033' && from[1] == '[') {
            from += 2 + strspn(from + 2, "0123456789;?");
            from += g_ascii_isalpha(*from);
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    return g_strchomp(text);
}

static char *unwrap(Lines *lines, char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    if (g_regex_match(lines->wrapping, text, 0, &match))
        g_match_info_fetch_pos(match, 0, NULL, &start);
    text += start;
    for (char *end = text + strlen(text); end > text && end[-1] == '`'; lines->cut = FALSE)
        *--end = '\0';
    return g_strchomp(text);
}

/* Returns the byte that ends the line, 0 at the end of the input, or -1 on an error. */
static int gather(Lines *lines, GError **error)
{
    const char *bytes;
    gssize count;
    while ((count = input_peek(lines->input, &bytes, error)) > 0) {
        /* A terminal's log of text that already had CRLF ends its lines with CR CR LF. */
        if (lines->after_cr && (*bytes == '\r' || *bytes == '\n')) {
            lines->after_cr = *bytes == '\r';
            input_skip(lines->input, 1);
            continue;
        }
        gssize length = 0;
        while (length < count && bytes[length] && bytes[length] != '\n' && bytes[length] != '\r')
            length++;
        const char *name = input_name(lines->input);
        if (length < count && !bytes[length]) {
            error_set(error, ERROR_FAILED,
                      "cannot read %s: line %" G_GINT64_FORMAT " holds a NUL byte, so the file is "
                      "binary; give it as text, plain or gzipped",
                      name, lines->number + 1);
            return -1;
        }
        if (lines->text->len + length > lines->max_line_bytes) {
            error_set(error, ERROR_FAILED,
                      "cannot read %s: line %" G_GINT64_FORMAT " is over the limit of %zu bytes",
                      name, lines->number + 1, lines->max_line_bytes);
            return -1;
        }
        g_string_append_len(lines->text, bytes, length);
        input_skip(lines->input, MIN(length + 1, count));
        lines->after_cr = length < count && bytes[length] == '\r';
        if (length < count)
            return bytes[length];
    }
    return (int)count;
}

char *lines_next(Lines *lines, GError **error)
{
    g_string_truncate(lines->text, 0);
    int ending = gather(lines, error);
    if (ending < 0 || (ending == 0 && lines->text->len == 0))
        return NULL;
    lines->number++;
    lines->cut = ending == 0;
    return unwrap(lines, tidy(lines->text->str));
}

gint64 lines_number(const Lines *lines)
{
    return lines->number;
}

gboolean lines_cut(const Lines *lines)
{
    return lines->cut;
}
