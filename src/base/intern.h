/* Every `const char *` in the model is interned: valid UTF-8, never freed, comparable by pointer.
 * It may still hold control characters, which each format escapes in its own way. */
#pragma once

#include <glib.h>

/* NULL stays NULL. */
const char *intern_text(const char *text);
const char *intern_printf(const char *format, ...) G_GNUC_PRINTF(1, 2);
