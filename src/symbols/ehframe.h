/* A module's .eh_frame: the bounds of its functions, and steps through them with libunwind. */
#pragma once

#include "runtimes/step.h"
#include "symbols/elffile.h"
#include "symbols/ranges.h"

typedef struct EhFrame EhFrame;

/* Borrows the file. One without unwind tables gives an EhFrame that covers nothing. */
EhFrame *ehframe_new(const ElfFile *file);
void ehframe_free(EhFrame *table);

/* Needs no symbols. A function's cold part counts as a function. */
gboolean ehframe_function_at(const EhFrame *table, guint64 address, Range *function);

/* `address` is in the file, and inside the instruction that the frame is at. The registers change
 * only with STEP_DONE. */
Step ehframe_step(EhFrame *table, guint64 address, Registers *registers, StackReader *stack);
