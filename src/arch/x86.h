/* Decodes x86-64 instructions just far enough to follow control and the stack pointer. */
#pragma once

#include <glib.h>

#define X86_MAX_BYTES 15

typedef enum {
    X86_OTHER,
    X86_CALL,
    X86_JUMP,
    X86_BRANCH, /* conditional */
    X86_RETURN,
    X86_TRAP,
    X86_PUSH,
    X86_POP,
    X86_LEAVE,
    X86_ADD_SP,     /* rsp += amount */
    X86_SP_FROM_FP, /* rsp = rbp + amount */
    X86_FP_FROM_SP, /* rbp = rsp + amount */
    X86_LOSE_SP,    /* rsp gets a value that the code alone does not tell */
} X86Kind;

typedef struct {
    X86Kind kind;
    guint length;
    int reg; /* pushed or popped, as DWARF numbers it; otherwise -1 */
    gint64 amount;
    guint64 target; /* of a direct call or jump; otherwise 0 */
    guint64 slot;   /* where one through memory at a fixed address finds its target; otherwise 0 */
} X86Instruction;

/* FALSE if the bytes end too soon or are no instruction. */
gboolean x86_decode(const guint8 *code, gsize bytes, guint64 address, X86Instruction *instruction);
