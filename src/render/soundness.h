/* Says what is wrong with a trace, and what to change. */
#pragma once

#include "model/quality.h"

/* Appends a line for each kind of fault, and nothing for a sound trace. */
void soundness_describe(const Quality *quality, GString *out);
