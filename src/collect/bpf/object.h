/* An embedded BPF object that includes scope.bpf.h, loaded into the kernel and aimed at a target.
 */
#pragma once

#include "target/target.h"

#include <bpf/libbpf.h>

typedef struct BpfObject BpfObject;

/* Only parses the object: maps can still be sized and programs switched off. */
BpfObject *bpfobject_open(const char *elf, gsize bytes, GError **error);
void bpfobject_free(BpfObject *object);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BpfObject, bpfobject_free)

/* By name; it must exist. */
struct bpf_map *bpfobject_map(const BpfObject *object, const char *name);
struct bpf_program *bpfobject_program(const BpfObject *object, const char *name);

/* Before loading: uses the maps of a loaded object, globals included, where the names agree. */
void bpfobject_share(BpfObject *object, const BpfObject *loaded);

/* Errors give the remedy. WHYLOCK_DEBUG=1 in the environment shows libbpf's log on stderr. */
gboolean bpfobject_load(BpfObject *object, GError **error);

/* The live variables of a section such as ".bss", valid until the object is freed. */
void *bpfobject_globals(BpfObject *object, const char *section, GError **error);

/* Attaches the tracepoint programs and finds the target: events flow from here on. */
gboolean bpfobject_aim(BpfObject *object, Target *target, GError **error);

/* Takes over a link, to be destroyed with the object. */
void bpfobject_keep(BpfObject *object, struct bpf_link *link);

/* Runs an iterator program, and returns what it wrote. */
GBytes *bpfobject_iterate(BpfObject *object, const char *program, GError **error);

/* How often the kernel skipped one of the programs because another was running on that CPU. */
gint64 bpfobject_missed_runs(const BpfObject *object);
