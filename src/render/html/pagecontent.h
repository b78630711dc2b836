/* All that the page shows, as the data that its script lays out. The words and figures come from
 * the functions that the text report uses. */
#pragma once

#include "render/format.h"

#include <jansson.h>

json_t *pagecontent_new(const Report *report, const RenderOptions *options);
