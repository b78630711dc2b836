/* Lines of source files, for showing beside frames. */
#pragma once

#include "symbols/access_rights.h"

typedef struct Sources Sources;

Sources *sources_new(void);
void sources_free(Sources *sources);

/* The line without its indentation, interned. NULL unless access_rights_open gives the file. `path`
 * is interned, and `rights` is NULL or lasts as long as the Sources. */
const char *sources_line(Sources *sources, const AccessRights *rights, const char *path, int line);
