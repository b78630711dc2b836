/* A comparison of two reports, as text and as JSON. */
#pragma once

#include "render/diff/comparison.h"
#include "render/format.h"

void diffview_text(const Comparison *comparison, const RenderOptions *options, GString *out);
void diffview_json(const Comparison *comparison, GString *out);
