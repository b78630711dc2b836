/* Reads a JVM's thread dumps, from jstack, `jcmd Thread.print` or SIGQUIT, a line at a time. The
 * threads go to the stacks, and who waits for whose lock to their notes. */
#pragma once

#include "tools/stacks/groups.h"

typedef struct Jstack Jstack;

/* Borrows both. `file` is for notes. */
Jstack *jstack_new(StackGroups *stacks, const char *file);
void jstack_free(Jstack *jstack);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Jstack, jstack_free)

/* Whether the line belongs to such a dump. It may change the line if so. */
gboolean jstack_read_line(Jstack *jstack, char *line);

/* Returns how many threads had frames. */
gint64 jstack_finish(Jstack *jstack);
