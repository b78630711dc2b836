/* Opens files with the rights of a process instead of whylock's own. The kernel decides, so
 * directories and access control lists count. */
#pragma once

#include <glib.h>

typedef struct AccessRights AccessRights;

/* The process's present user, groups and capabilities. Borrows its root. NULL if it has gone. */
AccessRights *access_rights_new(int pid, int root_fd);
void access_rights_free(AccessRights *rights);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AccessRights, access_rights_free)

/* Either may be NULL. */
gboolean access_rights_equal(const AccessRights *a, const AccessRights *b);

/* Opens a regular file that the rights, which may be NULL, could read under its root, or else one
 * that everyone can read, there or on the host. -1 if there is none. */
int access_rights_open(const AccessRights *rights, const char *path);
