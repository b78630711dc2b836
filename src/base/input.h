/* The one way to open what the user gives: a file or stdin, gzipped or not. UTF-16 that starts with
 * a BOM comes out as UTF-8, and other bytes as they are. For text, go on with base/lines.h. */
#pragma once

#include <glib.h>

typedef struct Input Input;

/* The path "-" is stdin. */
Input *input_open(const char *path, GError **error);

/* Borrows the bytes, and takes them as they are. `name` is for messages. */
Input *input_from_bytes(const char *name, const void *bytes, gsize count);

void input_free(Input *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Input, input_free)

/* For messages: the path, or "stdin". */
const char *input_name(const Input *input);

/* Shows the next bytes without taking them; a magic number at the start is never split. They last
 * until the next call. Returns how many: 0 at the end, -1 on an error. */
gssize input_peek(Input *input, const char **bytes, GError **error);

/* Takes that many of the bytes last shown. */
void input_skip(Input *input, gsize count);

/* All that is left, or NULL. More than `limit_mib`, once unpacked, is an error. */
GString *input_read_all(Input *input, guint limit_mib, GError **error);
