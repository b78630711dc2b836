/* A gzipped pprof profile, with the sample types of Go's mutex and block profiles. */
#pragma once

#include "render/format.h"

void pprof_render(const Report *report, const RenderOptions *options, GString *out);
