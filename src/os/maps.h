/* A process's memory mappings, and the files behind them. */
#pragma once

#include <glib.h>

typedef struct {
    guint64 start, end, file_offset;
    guint64 device, inode;
    gboolean executable, shared, deleted;
    char *path; /* raw bytes, as in the process's mount namespace; "[vdso]" and the like; or "" */
} Mapping;

/* Mapping, in address order. The array owns the paths. */
GArray *maps_read(int pid, GError **error);

/* NULL if the address is not mapped. */
const Mapping *maps_find(const GArray *maps, guint64 address);

/* Opens the very file that is mapped, even if it was deleted or lives in a container. Returns -1
 * rather than a file that has taken its place. */
int maps_open(int pid, const Mapping *mapping);
