/* A machine instruction, in terms that suit any processor. */
#pragma once

#include "arch/registers.h"

#include <glib.h>

#define INSTRUCTION_MAX_BYTES 15

/* What it does to control and to the stack pointer. */
typedef enum {
    INSTRUCTION_OTHER,
    INSTRUCTION_CALL,
    INSTRUCTION_JUMP,
    INSTRUCTION_BRANCH, /* conditional */
    INSTRUCTION_RETURN,
    INSTRUCTION_TRAP,
    INSTRUCTION_PUSH,
    INSTRUCTION_POP,
    INSTRUCTION_LEAVE,
    INSTRUCTION_ADD_SP,     /* sp += amount */
    INSTRUCTION_SP_FROM_FP, /* sp = fp + amount */
    INSTRUCTION_FP_FROM_SP, /* fp = sp + amount */
    INSTRUCTION_LOSE_SP,    /* sp gets a value that the code alone does not tell */
    INSTRUCTION_LANDING,    /* marks where an indirect jump may arrive */
} InstructionKind;

typedef struct {
    InstructionKind kind;
    guint length;
    int reg; /* pushed or popped; otherwise -1 */
    gint64 amount;
    guint64 target; /* of a direct call or jump; otherwise 0 */
    guint64 slot;   /* where one through memory at a fixed address finds its target; otherwise 0 */
} Instruction;

/* FALSE if the bytes end too soon or are no instruction. */
gboolean instruction_decode(const guint8 *code, gsize bytes, guint64 address,
                            Instruction *instruction);
