/* Folded stacks, as flame graph tools read them: `outer;inner WEIGHT`, a line for each stack. */
#pragma once

#include "model/stack.h"

typedef struct Folded Folded;

Folded *folded_new(void);
void folded_free(Folded *folded);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Folded, folded_free)

/* Stacks that read the same are summed. `root`, unless NULL, becomes the outermost frame. */
void folded_add(Folded *folded, const char *root, const Stack *stack, gint64 weight);

/* Heaviest first. */
void folded_write(const Folded *folded, GString *out);
