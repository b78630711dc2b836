/* Finds the idle waits that are producers', for room in a full queue. */
#pragma once

#include "model/report.h"

/* Gives each such row CAUSE_FULL_QUEUE, and returns the one with the most waiting, or NULL. */
const Lock *queues_find_full(Report *report);
