/* Chrome trace JSON, for Perfetto: the longest waits, the holds behind them with an arrow from each
 * holder to its waiter, and a counter of waiting threads for each of the top locks. */
#pragma once

#include "render/format.h"

void perfetto_render(const Report *report, const RenderOptions *options, GString *out);
