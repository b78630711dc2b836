/* Compiles stap/whylock.stp with `stap`, runs it with `staprun`, and steers it through its files.
 */
#pragma once

#include "base/progress.h"
#include "collect/stap/output.h"

typedef struct StapProcess StapProcess;

/* Returns once the module is loaded, which can take minutes. With pid 0 the probes look at every
 * process. All that the script says goes to `output`, which is borrowed. */
StapProcess *stapprocess_start(int pid, gsize buffer_bytes, StapOutput *output,
                               ProgressFunc progress, GError **error);

/* Has staprun unload the module and exit, and waits for that. It may be called twice. */
void stapprocess_stop(StapProcess *process);
void stapprocess_free(StapProcess *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StapProcess, stapprocess_free)

/* Takes in what has been printed, sleeping for timeout_ms at most. Fails if staprun has exited. */
gboolean stapprocess_read(StapProcess *process, int timeout_ms, GError **error);

/* Takes in the tallies, in up to so many small batches. */
gboolean stapprocess_read_tallies(StapProcess *process, guint batches, GError **error);

/* The script has carried the command out when this returns. */
gboolean stapprocess_command(StapProcess *process, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* What staprun has written on stderr. */
const char *stapprocess_messages(const StapProcess *process);
