/* Reads the stacks that pstack, gdb, eu-stack and jstack print. Whatever else is in the text is
 * skipped. */
#pragma once

#include "base/input.h"
#include "tools/stacks/groups.h"

#define DUMP_MAX_FRAMES 4096 /* a deeper stack is cut */
#define DUMP_CUT_NOTE                                                                              \
    "%s breaks off inside a frame: that stack is cut short, and threads may be missing."

/* Streams every thread into the stacks. Text without a single frame is an error. */
gboolean dump_read(Input *input, StackGroups *stacks, GError **error);
