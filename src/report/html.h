/* The report as one page that works offline: the files of report/html/, with the data inside. */
#pragma once

#include "report/format.h"

void html_render(const Report *report, const RenderOptions *options, GString *out);
