/* Reads a saved JSON report back into the model. Fields that it does not know are ignored, and
 * those that are missing stay unknown. */
#pragma once

#include "model/report.h"

#define JSONREADER_MAX_MIB 256

/* Each gives NULL, with an error that names the file and the cause. The path "-" is stdin. */
Report *jsonreader_load(const char *path, GError **error);
Report *jsonreader_parse(const char *name, const char *text, gsize bytes, GError **error);
