/* Walks and names the stacks of a target. Stacks are interned as places in files, which are held
 * open, so they can be named after the target has exited or unloaded a library. */
#pragma once

#include "model/snapshot.h"
#include "model/stack.h"
#include "target/target.h"

typedef struct Symbols Symbols;

typedef struct {
    char **debug_dirs;   /* searched besides /usr/lib/debug; may be NULL */
    gboolean debuginfod; /* without it no network is used, whatever DEBUGINFOD_URLS says */
    /* For views that list none of libc's frames: inflating its DWARF would be half of their cost.
     */
    gboolean skip_libc_dwarf;
} SymbolsOptions;

/* Says why the options cannot be met, such as debuginfod without a server. */
gboolean symbols_check_options(const SymbolsOptions *options, GError **error);

/* Borrows the target. With a NULL target it only keeps stacks that are already named. `options` may
 * be NULL. Reads nothing yet. */
Symbols *symbols_new(Target *target, const SymbolsOptions *options);
void symbols_free(Symbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Symbols, symbols_free)

/* Gives a target to symbols that were made without one. */
void symbols_aim(Symbols *symbols, Target *target, const SymbolsOptions *options);

/* Reads a process's mappings again and opens the new files. What is known stays if it has exited.
 * Unwinding does this by itself for a pid or an address that it does not know. */
void symbols_refresh(Symbols *symbols, int pid);

/* Reads no symbols or line tables: cheap enough for a thousand stacks a second. */
StackId symbols_unwind(Symbols *symbols, const Snapshot *snapshot);

/* For a stack that another tool named. Takes its own reference. */
StackId symbols_intern_named(Symbols *symbols, Stack *stack);

/* Whether outer frames are missing. Unlike symbols_name, it loads nothing. */
gboolean symbols_is_cut(const Symbols *symbols, StackId id);

/* The stack with inlined frames and tail callers put back. Borrowed, cached, and never NULL:
 * STACK_NONE gives an empty one. */
Stack *symbols_name(Symbols *symbols, StackId id);

/* What lies at an address in static storage. Strings are interned, and NULL where unknown. */
typedef struct {
    const char *name;     /* "cache.shards[3].mu" from DWARF, or "cache+0x1c8" from a symbol */
    const char *type;     /* of the lock: the path stops there, not at __data.__lock */
    const char *declared; /* "shop.c:12" */
    const char *module;   /* set for any address in a module's data, even with no name */
    guint64 start;        /* of the lock, where the type is known; otherwise the address itself */
} DataName;

/* FALSE for the heap, stacks and other anonymous memory. */
gboolean symbols_name_data(Symbols *symbols, int pid, guint64 address, DataName *name);

/* Fills Frame.source where the source file is at hand. The stack must not be shared yet. */
void symbols_add_source(Symbols *symbols, Stack *stack);

typedef struct {
    const char *path, *build_id; /* interned; build_id may be NULL */
    gboolean readable, has_symtab, has_dwarf;
} ModuleInfo;

/* ModuleInfo for each file that the process runs code from, its executable first. It loads their
 * symbols. The caller frees the array. */
GArray *symbols_modules(Symbols *symbols, int pid);

/* The interned paths of those files, without loading anything. The caller frees the array. */
GPtrArray *symbols_module_paths(Symbols *symbols, int pid);
