/* The output of `system`, a row at a time. `values` are as machine_compare gives them. */
#pragma once

#include "tools/system/machine.h"

#include <jansson.h>

extern const char system_view_preface[];

void system_view_header(MachineExtras extras, GString *out);
void system_view_row(MachineExtras extras, GDateTime *time, const double *values, GString *out);
json_t *system_view_json_row(MachineExtras extras, GDateTime *time, gint64 duration_ns,
                             const double *values);
