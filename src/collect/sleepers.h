/* The threads that are asleep on a futex right now, from /proc: the waits that began before a trace
 * or outlast it. No thread is stopped. */
#pragma once

#include "model/capture.h"
#include "symbols/symbols.h"

/* OpenWait, with start_ns UNKNOWN. With NULL symbols they have no stacks. The caller frees it. */
GArray *sleepers_read(Target *target, Symbols *symbols);

/* capture_tally, with the memory around a futex word. */
Tally *sleepers_tally(Target *target, Capture *capture, Resource key);
