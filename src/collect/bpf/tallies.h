/* Reads the BPF tracer's map of tallies, and keeps room in it. */
#pragma once

#include "collect/bpf/futex_abi.h"
#include "model/capture.h"

/* Sets the capture's counts to those in the map or the quick slots. Adds the events behind them
 * to *events. */
gboolean bpftallies_read(int map_fd, Capture *capture, gint64 *events, GError **error);

/* Moves the smaller half into Capture.other, so that a lock that starts late finds room. Returns
 * how many it removed, and adds the events behind them to *events. */
guint bpftallies_sweep(int map_fd, Capture *capture, gint64 *events);

Resource bpftallies_key(struct futex_name name);
FutexCall bpftallies_call(guint32 op, guint32 value);
