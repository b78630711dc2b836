/* Finds deadlocks and other hangs among the waits that outlasted a trace, in the live target. */
#pragma once

#include "model/report.h"
#include "symbols/symbols.h"

/* Adds to Report.hangs, and blames the owner of a lock that was held throughout. */
void hangs_find(Report *report, const Capture *capture, Target *target, Symbols *symbols);
