/* Turns a capture into a report: kinds, names, ranking, blame and verdicts. */
#pragma once

#include "model/report.h"
#include "symbols/symbols.h"

/* Changes nothing in the capture and needs no live target, so it can run again as a trace goes
 * on. The stacks are whole. */
Report *analysis_run(const Capture *capture, Symbols *symbols);

/* The last step, after any watch: builds the table of samples, cuts stacks to depth_frames and
 * merges those that become equal, and adds source lines. */
void analysis_finish(Report *report, Symbols *symbols, guint depth_frames);
