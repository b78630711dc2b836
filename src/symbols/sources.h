/* Lines of source files, for showing beside frames. */
#pragma once

#include <glib.h>

typedef struct Sources Sources;

Sources *sources_new(void);
void sources_free(Sources *sources);

/* The line without its indentation, interned. NULL if the file is not at hand. It is looked for
 * under `root_fd`, unless that is -1, and then on the host. */
const char *sources_line(Sources *sources, int root_fd, const char *path, int line);
