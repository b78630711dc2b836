/* Copies into a capture all that the analysis needs from the target's files: named stacks, the
 * names of locks in static storage, and the files themselves by path and build id. */
#pragma once

#include "model/capture.h"
#include "symbols/symbols.h"

/* Names what is new since the last call. */
void naming_fill(Capture *capture, Symbols *symbols);
