/* Samples the queues in which goroutines wait for sync.Mutex and sync.RWMutex. Such a wait never
 * reaches the kernel. Channels, sync.Cond and the netpoller have other queues, which are not read.
 */
#pragma once

#include "runtimes/go/layout.h"

typedef struct Queues Queues;

/* Borrows both. */
Queues *queues_new(const Process *process, const GoLayout *layout);
void queues_free(Queues *queues);

/* Takes a sample if one is due. Returns when the next one is. */
gint64 queues_poll(Queues *queues, const RuntimePoll *poll);
