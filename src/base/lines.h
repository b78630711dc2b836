/* Streams text as people save and paste it, a line at a time, in constant memory. */
#pragma once

#include "base/input.h"

#define LINES_MAX_BYTES 65536 /* for other tools' output */

typedef struct Lines Lines;

/* Borrows the input. */
Lines *lines_new(Input *input, gsize max_line_bytes);
void lines_free(Lines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lines, lines_free)

/* The next line as its tool printed it: without its LF, CRLF or CR, a BOM, terminal colours, white
 * space at either end, a log's prefix, a mail's quoting or Markdown's backticks, and with plain
 * spaces for no-break ones. A code fence is an empty line. The caller may change the text, which
 * lasts until the next call and need not be UTF-8.
 *
 * NULL at the end, and on an error: a failed read, a NUL byte (a binary file), or too long a line.
 */
char *lines_next(Lines *lines, GError **error);

/* Of the line last returned, from 1. */
gint64 lines_number(const Lines *lines);

/* Whether the input ended inside the line last returned, which may therefore be cut off. */
gboolean lines_cut(const Lines *lines);
