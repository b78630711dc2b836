/* Finds who lets go of a Go lock. A release that wakes a waiter writes to the word that it waits
 * on, so each thread gets a perf breakpoint there, good for one sample. No code is changed. */
#pragma once

#include "runtimes/go/layout.h"

typedef struct Unlockers Unlockers;

/* Borrows both. */
Unlockers *unlockers_new(const Process *process, const GoLayout *layout);
void unlockers_free(Unlockers *unlockers);

/* Charges the next release of the word with `weight_ns` of the lock's waiting. */
void unlockers_expect(Unlockers *unlockers, Resource lock, guint64 word, gint64 weight_ns,
                      const RuntimePoll *poll);

/* Adds the releases that have happened. */
void unlockers_collect(Unlockers *unlockers, const RuntimePoll *poll);

/* Gives up on a word whose waiters have gone. */
void unlockers_forget(Unlockers *unlockers, guint64 word);
