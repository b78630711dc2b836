/* Adds up the threads' time, and says from it what holds the whole target back. */
#pragma once

#include "analysis/state.h"
#include "model/report.h"

/* After the verdicts, whose gains it weighs. */
void bound_give(Analysis *state, Report *report);
