/* Every `const char *` in the model is interned: valid UTF-8, never freed, comparable by pointer.
 * It may still hold control characters, which each format escapes in its own way. */
#pragma once

#include <glib.h>

/* NULL stays NULL. */
const char *intern_text(const char *text);

/* A server may give each of countless threads a name of its own. Past some thousands, a new name
 * keeps only what comes before its first digit, as in "request-*". */
const char *intern_thread(const char *name);

const char *intern_printf(const char *format, ...) G_GNUC_PRINTF(1, 2);
