/* Where the target's threads spent a stretch of time, for the main report. */
#pragma once

#include "model/report.h"
#include "target/target.h"

typedef struct TimeSplit TimeSplit;

TimeSplit *timesplit_begin(Target *target);
void timesplit_free(TimeSplit *split);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TimeSplit, timesplit_free)

/* Takes the second reading. */
void timesplit_end(TimeSplit *split);

/* Sets Report.time and, when locks explain little, hints at the subcommand to run next. */
void timesplit_explain(const TimeSplit *split, Report *report);

/* The hint alone, from Report.time. `pid` goes into the suggested command, unless it is 0. */
void timesplit_hint(Report *report, int pid);
