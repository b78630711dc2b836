/* Fills a capture from a target that is a core file. A core has no times, so the capture lasts one
 * nanosecond, and each of its sums of waiting counts threads. */
#pragma once

#include "model/capture.h"
#include "symbols/symbols.h"

void core_look(Target *target, Symbols *symbols, Capture *capture);
