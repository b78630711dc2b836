/* Keeps -o from replacing a file that the subcommand reads. */
#pragma once

#include <glib.h>

/* A usage error if `output`, which may be NULL, is one of the inputs under any name. The input
 * "-" is stdin. */
gboolean overwrite_check(const char *output, char *const *inputs, GError **error);
