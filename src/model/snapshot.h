/* A thread's registers and stack at one moment: what the unwinder walks. */
#pragma once

#include "arch/registers.h"

#include "model/chain_abi.h"

#include <glib.h>

#define SNAPSHOT_ALL_KNOWN (REGISTER_BIT(SNAPSHOT_REGISTERS) - 1)

typedef struct {
    int pid;         /* whose address space */
    gint64 taken_ns; /* or 0 */
    guint64 registers[SNAPSHOT_REGISTERS];
    guint64 known;       /* a bit per register; SP and PC at least */
    const guint8 *stack; /* borrowed copy of memory from SP up; NULL to read the live process */
    gsize stack_bytes;
    const struct chain_copy *chain; /* borrowed: an interpreter's frames, copied with the stack */
    gboolean still;                 /* the thread has not run since the copy was made */
} Snapshot;

/* An interned stack of addresses, which symbols/ hands out and later names. */
typedef guint32 StackId;
#define STACK_NONE 0
