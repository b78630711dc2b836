/* The text report's tables by thread: each one's total, and its counts by function. */
#pragma once

#include "render/text/page.h"

void textthreads_render(Page *page, const Report *report);
