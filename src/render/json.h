/* The JSON report, which is also the saved form of an investigation: docs/report.schema.json. */
#pragma once

#include "render/format.h"

#include <jansson.h>

/* A new reference. */
json_t *jsonwriter_document(const Report *report);

/* Writes the whole report, whatever the options. */
void jsonwriter_render(const Report *report, const RenderOptions *options, GString *out);
