/* The text report. Its first screen holds the answer: hangs, the ranking, and the top lock. */
#pragma once

#include "render/format.h"

void text_render(const Report *report, const RenderOptions *options, GString *out);
