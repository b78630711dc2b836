/* Tells the probes of runtime.bpf.h what whylock knows of the target's languages, and keeps the
 * frames that they copy until the stack that goes with them arrives. */
#pragma once

#include "collect/bpf/tracer_abi.h"
#include "symbols/symbols.h"

typedef struct Runtimes Runtimes;

/* Borrows all. */
Runtimes *runtimes_new(struct languages *told, Symbols *symbols);
void runtimes_free(Runtimes *runtimes);

/* Gives the probes a process's recipe, or takes it from them for NULL. */
void runtimes_tell(struct languages *told, int pid, const struct chain_recipe *recipe);

/* Cheap unless the process's runtime has changed. */
void runtimes_look(Runtimes *runtimes, int pid);

/* Given the stack of a sleep at that site. */
void runtimes_judge_site(Runtimes *runtimes, guint64 site, StackId stack);

void runtimes_add_chain(Runtimes *runtimes, const struct record_chain *record);

/* The chain that was copied with that stack, or NULL. The caller frees it. */
struct record_chain *runtimes_take_chain(Runtimes *runtimes, const struct record_stack *stack);
