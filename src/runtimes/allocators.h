/* Tells whose malloc a stack is in. Every allocator has the same entry points, and in a stripped
 * file nothing else has a name. */
#pragma once

#include "model/binary.h"
#include "runtimes/rules.h"

/* The allocator in a file that defines malloc, by the messages among its constants; or NULL. */
const char *allocators_in(const void *constants, gsize bytes);

/* How many of a stack's innermost frames are an allocator's, its entry point included. */
guint allocators_depth(const Stack *stack);

/* The rule for a stack whose frames below the call site matched `named`, which may be NULL. */
const LockRule *allocators_refine(const LockRule *named, const Stack *stack, int callsite,
                                  const GArray *binaries);
