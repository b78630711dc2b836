/* The page's lists of locks, groups and idle waits, with the detail of each row. */
#pragma once

#include "render/html/pagedata.h"

/* Sets "columns" and "lists". */
void pagerows_add(PageData *data, json_t *document);

/* The "Held by" and "Waited in" of the first row in brief, for the finding. */
json_t *pagerows_lead(PageData *data);
