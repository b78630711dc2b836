/* Runs a command as a child that waits before exec. Only target.c uses it. */
#pragma once

#include <glib.h>

typedef struct Launch Launch;

Launch *launch_new(char **argv, const char *user, gboolean stdout_to_stderr, GError **error);
void launch_free(Launch *launch);

int launch_pid(const Launch *launch);
gboolean launch_released(const Launch *launch);

/* As target_release. */
gboolean launch_release(Launch *launch, GError **error);

/* As target_finish; it may be called again. A command that outlasts SIGTERM by ten seconds is
 * killed. `pidfd` may be -1 for a child that was never released. */
int launch_finish(Launch *launch, int pidfd);
