/* A thread's registers and stack at one moment: what the unwinder walks. */
#pragma once

#include <glib.h>

/* DWARF's numbering for x86-64. */
enum {
    SNAPSHOT_RAX,
    SNAPSHOT_RDX,
    SNAPSHOT_RCX,
    SNAPSHOT_RBX,
    SNAPSHOT_RSI,
    SNAPSHOT_RDI,
    SNAPSHOT_RBP,
    SNAPSHOT_RSP,
    SNAPSHOT_R8,
    SNAPSHOT_R9,
    SNAPSHOT_R10,
    SNAPSHOT_R11,
    SNAPSHOT_R12,
    SNAPSHOT_R13,
    SNAPSHOT_R14,
    SNAPSHOT_R15,
    SNAPSHOT_RIP,
    SNAPSHOT_REGISTERS,
};
#define SNAPSHOT_ALL_KNOWN ((1u << SNAPSHOT_REGISTERS) - 1)

typedef struct {
    int pid; /* whose address space */
    guint64 registers[SNAPSHOT_REGISTERS];
    guint32 known;       /* a bit per register; RSP and RIP at least */
    const guint8 *stack; /* borrowed copy of memory from RSP up; NULL to read the live process */
    gsize stack_bytes;
} Snapshot;

/* An interned stack of addresses, which symbols/ hands out and later names. */
typedef guint32 StackId;
#define STACK_NONE 0
