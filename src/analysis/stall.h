/* Finds the wait that --trigger asks for, its holder, and what that did during that very hold. */
#pragma once

#include "analysis/state.h"
#include "model/report.h"

/* Sets Report.stall from the first such wait among the rows that have their Lock. */
void stall_find(Analysis *state, const GPtrArray *ranked, Report *report);
