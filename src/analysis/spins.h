/* Decides what each word that was spun on is: a spinlock, or a part of a lock that can also sleep.
 */
#pragma once

#include "analysis/state.h"

/* After kinds_identify. It drops the words that turn out to be no lock's. */
void spins_identify(Analysis *state);
