/* Finds the functions that only take or release a lock for their callers, and the holders that left
 * the stack by a tail call after they were called through a pointer. */
#pragma once

#include "model/capture.h"
#include "runtimes/rules.h"

typedef struct Wrappers Wrappers;

/* Borrows the capture. */
Wrappers *wrappers_find(const Capture *capture, RuleCache *rules);
void wrappers_free(Wrappers *wrappers);

/* A new reference to the stack, or to a copy with Frame.wrapper set. */
Stack *wrappers_mark(const Wrappers *wrappers, Stack *stack);

/* The same for one of the capture's stacks, with a lost holder put back. */
Stack *wrappers_stack(const Wrappers *wrappers, StackId id);
