/* Makes sense of what `stap -v` writes on stderr: its progress, its losses and its failures. */
#pragma once

#include <glib.h>

/* What stap is busy with, given all that it has said so far. */
const char *stapmessages_stage(const char *messages);

/* Each is 0 where stap reported none. It reports them only as it exits. */
gint64 stapmessages_skipped_probes(const char *messages);
gint64 stapmessages_transport_failures(const char *messages);

/* Sets the error to the cause of stap's failure and its remedy, and returns FALSE. `release` is the
 * running kernel's. */
gboolean stapmessages_explain(const char *messages, const char *release, GError **error);
