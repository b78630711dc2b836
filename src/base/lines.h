/* Streams text as people save and paste it, a line at a time, in constant memory. */
#pragma once

#include <glib.h>
#include <stdio.h>

#define LINES_MAX_BYTES 65536

typedef struct Lines Lines;

/* Borrows the stream. `name` is for messages. */
Lines *lines_new(FILE *input, const char *name);
void lines_free(Lines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lines, lines_free)

/* The next line, without its LF, CRLF or CR, a BOM, terminal colours or trailing white space, and
 * with plain spaces for no-break ones. Indentation stays. The caller may change the text, which
 * lasts until the next call and need not be UTF-8.
 *
 * NULL at the end, and on an error: a failed read, a NUL byte (a binary or UTF-16 file), or a line
 * of more than LINES_MAX_BYTES. */
char *lines_next(Lines *lines, GError **error);

/* Of the line last returned, from 1. */
gint64 lines_number(const Lines *lines);

/* Whether the input ended inside the line last returned, which may therefore be cut off. */
gboolean lines_cut(const Lines *lines);
