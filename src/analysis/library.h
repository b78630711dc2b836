/* Finds how the program comes to a lock that is inside a library. Its reader is more likely to
 * change the calls than the library. */
#pragma once

#include "analysis/state.h"

/* Fills in the finding's `library`, if the lock is one's. */
void library_find(const Analysis *state, Lock *lock);
