/* Lines of source files, for showing beside frames. */
#pragma once

#include "symbols/viewer.h"

typedef struct Sources Sources;

Sources *sources_new(void);
void sources_free(Sources *sources);

/* The line without its indentation, interned. NULL unless viewer_open gives the file. `path` is
 * interned, and `viewer` is NULL or lasts as long as the Sources. */
const char *sources_line(Sources *sources, const Viewer *viewer, const char *path, int line);
