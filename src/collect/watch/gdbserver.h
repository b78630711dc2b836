/* The guard's side of a gdbserver that is attached in non-stop mode. It lets every thread go as
 * soon as it can, and passes the target's signals on. A failure is kept, and makes later calls do
 * nothing. */
#pragma once

#include "collect/watch/feed.h"

typedef struct Gdbserver Gdbserver;

/* Called while the thread is stopped. It may read registers, and arm or disarm. */
typedef void (*GdbserverHitFunc)(gpointer data, int tid, guint64 address);

/* Starts a gdbserver, which attaches to nothing yet. It raises `*longest_pause_ns` from then on. */
Gdbserver *gdbserver_new(int pid, int pidfd, gint64 *longest_pause_ns, GdbserverHitFunc on_hit,
                         gpointer data);
void gdbserver_attach(Gdbserver *server);

/* Disarms, detaches and frees. It sets the error to gdbserver_ending(), if there is one. */
void gdbserver_release(Gdbserver *server, GError **error);

/* Threads have stopped when the descriptor is readable or the server is busy. */
int gdbserver_fd(const Gdbserver *server);
gboolean gdbserver_busy(const Gdbserver *server);

/* Deals with them, and resumes them. */
void gdbserver_serve(Gdbserver *server);

/* Sets or removes a watchpoint, unless that is so already. */
void gdbserver_arm(Gdbserver *server, Watchpoint watchpoint, gboolean armed);

gboolean gdbserver_registers(Gdbserver *server, int tid, GdbRegisters *registers);

/* Why the watch cannot go on (the target exited, exec'd or was stopped; gdbserver failed), or NULL.
 */
const GError *gdbserver_ending(const Gdbserver *server);
