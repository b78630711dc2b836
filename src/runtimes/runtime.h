/* What whylock knows of one lock implementation or language. Each has a file in this folder, and a
 * place in runtime_table. All but the reader goes by names alone, so it also serves saved captures
 * and other tools' stacks. */
#pragma once

#include "runtimes/rules.h"

typedef struct {
    const char *name;
    /* The first match wins, so what is built on another lock stands above it. A rule lists both the
     * waiting and the waking functions. Ends with an empty one; may be NULL. */
    const LockRule *rules;
    const char *modules; /* globs of the names of files that show it, separated by '|'; or NULL */
    const char *caveat;  /* what a trace cannot show of it, or NULL */

    /* The rest is for languages, and NULL otherwise. */
    const char *language; /* of its frames */
    /* Whether a frame of a stack with such frames is the language's own, not the program's. */
    gboolean (*is_machinery)(const Stack *stack, const Frame *frame);
    const struct RuntimeReader *reader; /* reads it in a process: reader.h */
} Runtime;

/* In the order in which their rules are tried, then NULL. */
extern const Runtime *const runtime_table[];

gboolean runtime_has_module(const Runtime *runtime, const char *path);

#define LOCKS(patterns, owner, ...)                                                                \
    {                                                                                              \
        .functions = patterns, .runtime = owner, .kind = __VA_ARGS__                               \
    }
#define PER_THREAD .scope = SCOPE_THREAD
