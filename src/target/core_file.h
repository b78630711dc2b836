/* Opens a core file for reading at any offset, whether it is plain, compressed or a pipe. */
#pragma once

#include <glib.h>

/* Returns a descriptor, or -1. What cannot be read in place is unpacked into a temporary file that
 * has no name and takes no room for pages of zeros. "-" is stdin. */
int core_file_open(const char *path, GError **error);
