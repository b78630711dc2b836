/* Corrects blame for a lock whose waiters sleep on several words. A tracer charges a wake with all
 * the waiting on that one word. So a thread that was itself queued, and then passes the lock on, is
 * charged with the hold that kept them both waiting. */
#pragma once

#include "analysis/state.h"

/* Whether a wait on the word, by one of the row's holders, was a wait for the row's own lock. */
gboolean relay_is_same_lock(Analysis *state, Row *row, const Word *word);

/* The part of a waker's blame that is its own, from 0 to 1. */
double relay_own_share(Analysis *state, Row *row, StackId waker);
