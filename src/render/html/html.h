/* The report as one page that works offline: the files of this folder, with the data inside. */
#pragma once

#include "render/format.h"

void html_render(const Report *report, const RenderOptions *options, GString *out);
