/* One gdb, driven over MI3, and the guard that stands between it and one process. */
#pragma once

#include "collect/watch/guard.h"
#include "collect/watch/mi.h"
#include "symbols/symbols.h"

typedef struct Session Session;

/* Starts both, and connects them. `watchpoints` is how many are wanted at once. */
Session *session_start(int pid, int pidfd, int watchpoints, gint64 max_pause_ns,
                       const SymbolsOptions *options, GError **error);

/* Ends gdb, and waits for the guard to let the target go. The board stays readable. */
gboolean session_end(Session *session, GError **error);
void session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

const GuardBoard *session_board(const Session *session);

/* Sends a command and returns its result. It fails if gdb answers with an error, has gone or hangs,
 * and at an interrupt. The command must hold no text from the target. */
MiRecord *session_ask(Session *session, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Allows for the time that reading a large program's symbols takes, or no longer. */
void session_be_patient(Session *session, gboolean patient);

/* What gdb printed for the last command. */
const char *session_console(const Session *session);

/* Continues, and returns the record of the next stop, which it forces after `timeout_ns`. */
MiRecord *session_continue(Session *session, gint64 timeout_ns, GError **error);
