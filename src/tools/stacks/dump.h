/* Reads the stacks that pstack, gdb and eu-stack print. Whatever else is in the text is skipped. */
#pragma once

#include "tools/stacks/groups.h"

#include <stdio.h>

#define DUMP_MAX_FRAMES 4096 /* a deeper stack is cut */

/* Streams every thread into the stacks. Text without a single frame is an error. `name` is for
 * messages. */
gboolean dump_read(FILE *input, const char *name, StackGroups *stacks, GError **error);
