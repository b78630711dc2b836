/* A spinlock's holders, from the releases that its watchpoint caught. CPU samples find a holder
 * only where they can follow its code as far as the release. */
#pragma once

#include "model/capture.h"

/* Whether the lock spins, and the trace left much of its waiting without a holder. */
gboolean spin_blame_is_wanted(const Capture *capture, const WatchedLock *lock);

/* `holders` are Shares, whose samples count the rounds that found them with the lock. They take the
 * place of the trace's if they explain more. */
void spin_blame_give(Capture *capture, const WatchedLock *lock, const GArray *holders,
                     gint64 rounds);
