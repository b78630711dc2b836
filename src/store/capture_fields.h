/* The fields of a capture file. A released key keeps its meaning for good. A new one may be added
 * without a new version if a capture that lacks it still gives a right report. */
#pragma once

#include "model/capture.h"
#include "store/field.h"

/* An entry of Capture.data. */
typedef struct {
    Resource word;
    DataName name;
} NamedWord;

extern const Field capture_fields_whole[], capture_fields_tally[], capture_fields_share[],
    capture_fields_stretch[], capture_fields_word[], capture_fields_watch[], capture_fields_stack[],
    capture_fields_stack_lock[];
