/* Reads a saved JSON report back into the model. Fields that it does not know are ignored, and
 * those that are missing stay unknown. */
#pragma once

#include "model/report.h"

#include <jansson.h>

/* `name` is the file's, for the message. */
Report *report_reader_read(const char *name, const json_t *document, GError **error);
