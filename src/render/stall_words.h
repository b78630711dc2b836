/* The sentences about the wait that passed --trigger. */
#pragma once

#include "model/report.h"

/* Adds the wait and its holder to a finding, for a report that has a stall. */
void stall_words_add(const Report *report, GPtrArray *sentences);
