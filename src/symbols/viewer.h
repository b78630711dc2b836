/* Opens files with the rights of a process instead of whylock's own. The kernel decides, so
 * directories and access control lists count. */
#pragma once

#include <glib.h>

typedef struct Viewer Viewer;

/* The process's present user, groups and capabilities. Borrows its root. NULL if it has gone. */
Viewer *viewer_new(int pid, int root_fd);
void viewer_free(Viewer *viewer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Viewer, viewer_free)

/* Either may be NULL. */
gboolean viewer_equal(const Viewer *a, const Viewer *b);

/* Opens a regular file that the viewer, which may be NULL, could read under its root, or else one
 * that everyone can read, there or on the host. -1 if there is none. */
int viewer_open(const Viewer *viewer, const char *path);
