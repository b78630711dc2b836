/* The output of `system`, a row at a time. `values` are as machine_compare gives them. */
#pragma once

#include "tools/system/machine.h"

#include <jansson.h>

extern const char systemview_preface[];

void systemview_header(MachineExtras extras, GString *out);
void systemview_row(MachineExtras extras, GDateTime *time, const double *values, GString *out);
json_t *systemview_json_row(MachineExtras extras, GDateTime *time, gint64 duration_ns,
                            const double *values);
