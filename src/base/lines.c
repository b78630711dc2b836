#include "base/lines.h"

#include "base/error.h"

#include <errno.h>

#define BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct Lines {
    FILE *input;
    char *name;
    gint64 number;
    gboolean cut, after_cr;
    char text[LINES_MAX_BYTES + 1];
};

Lines *lines_new(FILE *input, const char *name)
{
    Lines *lines = g_new0(Lines, 1);
    lines->input = input;
    lines->name = g_strdup(name);
    return lines;
}

void lines_free(Lines *lines)
{
    if (!lines)
        return;
    g_free(lines->name);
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

char *lines_next(Lines *lines, GError **error)
{
    int byte = getc_unlocked(lines->input);
    /* A terminal's log of text that already had CRLF ends its lines with CR CR LF. */
    while (lines->after_cr && byte == '\r')
        byte = getc_unlocked(lines->input);
    if (lines->after_cr && byte == '\n')
        byte = getc_unlocked(lines->input);

    gsize length = 0;
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc_unlocked(lines->input)) {
        if (byte == '\0') {
            error_set(error, ERROR_FAILED,
                      "cannot read %s: line %" G_GINT64_FORMAT " holds a NUL byte, so the file is "
                      "binary, compressed or UTF-16; give it as plain UTF-8 text",
                      lines->name, lines->number + 1);
            return NULL;
        }
        if (length == LINES_MAX_BYTES) {
            error_set(error, ERROR_FAILED,
                      "cannot read %s: line %" G_GINT64_FORMAT " is over the limit of %d bytes",
                      lines->name, lines->number + 1, LINES_MAX_BYTES);
            return NULL;
        }
        lines->text[length++] = (char)byte;
    }
    if (byte == EOF && ferror(lines->input)) {
        error_set(error, ERROR_FAILED, "cannot read %s: %s", lines->name, g_strerror(errno));
        return NULL;
    }
    if (byte == EOF && length == 0)
        return NULL;
    lines->text[length] = '\0';
    lines->number++;
    lines->cut = byte == EOF;
    lines->after_cr = byte == '\r';
    return tidy(lines->text);
}

gint64 lines_number(const Lines *lines)
{
    return lines->number;
}

gboolean lines_cut(const Lines *lines)
{
    return lines->cut;
}
