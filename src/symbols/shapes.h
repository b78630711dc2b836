/* What a function's machine code says of its part in locking. analysis/wrappers.h draws the
 * conclusions. */
#pragma once

#include "symbols/module.h"

/* Sets `shape` and `indirect` in the frames of a place. `extents` has, for each inlined one, an
 * array of the Range of its code. */
void shapes_describe(const Place *place, const GPtrArray *extents, GArray *frames);
