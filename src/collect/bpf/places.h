/* Names a file or kernel lock, from what the BPF program found that it belongs to. */
#pragma once

#include "collect/bpf/tracer_abi.h"

#include <glib.h>

/* Interned. */
const char *places_name(const struct record_place *place);
const char *places_name_at(const struct record_place *place, const char *path);
const char *places_semaphore(guint64 id); /* of a RESOURCE_SYSV */
