/* Names a file or kernel lock, from what the BPF program found that it belongs to. */
#pragma once

#include "collect/bpf/tracer_abi.h"

/* Interned. */
const char *places_name(const struct record_place *place);
