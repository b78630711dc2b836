/* Steps through a line of text. A function that fails leaves the cursor where it was. */
#pragma once

#include <glib.h>

void scan_blanks(const char **cursor);

/* These pass over blanks first. */
gboolean scan_text(const char **cursor, const char *text);
gboolean scan_decimal(const char **cursor, gint64 *value);
gboolean scan_hex(const char **cursor, guint64 *value); /* with or without 0x */
gboolean scan_id(const char **cursor, int *id);         /* of a process or thread */

/* Seconds, with or without a fraction after a point or comma, whose digits it counts if asked. */
gboolean scan_seconds(const char **cursor, gint64 *value_ns, int *digits);
