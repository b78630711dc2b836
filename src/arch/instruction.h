/* A machine instruction, in terms that suit any processor. */
#pragma once

#include "arch/registers.h"

#include <glib.h>

#if defined(__x86_64__)
#define INSTRUCTION_MAX_BYTES 15
#define INSTRUCTION_PAUSE_BYTES 2
#define INSTRUCTION_SYSCALL_BYTES 2
/* The longer forms come first: their bytes are less likely to be there by chance. */
#define INSTRUCTION_CALL_LENGTHS 5, 6, 7, 4, 3, 2
#else
#define INSTRUCTION_MAX_BYTES 20 /* a stub that jumps through a slot counts as one instruction */
#define INSTRUCTION_PAUSE_BYTES 4
#define INSTRUCTION_SYSCALL_BYTES 4
#define INSTRUCTION_CALL_LENGTHS 4
#endif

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
    INSTRUCTION_SAVE,       /* reg and second_reg go to sp + offset; then sp += amount */
    INSTRUCTION_RESTORE,    /* or come from there */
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
    int second_reg;
    gint64 amount, offset;
    guint64 target; /* of a direct call or jump; otherwise 0 */
    guint64 slot;   /* where one through memory at a fixed address finds its target; otherwise 0 */
    guint64 formed; /* an address in the program that it puts in a register; otherwise 0 */
} Instruction;

/* FALSE if the bytes end too soon or are no instruction. */
gboolean instruction_decode(const guint8 *code, gsize bytes, guint64 address,
                            Instruction *instruction);

/* What it does to values, as far as following a lock's code needs. */
typedef enum {
    OPERATION_WORK,  /* what a loop that only waits has no use for: products, floats, vectors */
    OPERATION_PLAIN, /* any other on integers, and all that only move control */
    OPERATION_MOVE,
    OPERATION_ADDRESS, /* to = the address of from */
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_AND,
    OPERATION_SHIFT_LEFT,
    OPERATION_COMPARE, /* SUBTRACT, for the flags alone */
    OPERATION_TEST,    /* AND, likewise */
    OPERATION_EXCHANGE,
    OPERATION_COMPARE_EXCHANGE,
    OPERATION_FETCH_ADD,
    OPERATION_SET_BIT, /* and tell what it was */
    OPERATION_PAUSE,
    OPERATION_SYSCALL,
} Operation;

typedef enum {
    OPERAND_NONE, /* or a register that is not a general one */
    OPERAND_REGISTER,
    OPERAND_CONSTANT,
    OPERAND_MEMORY,       /* at value + reg + index * scale; a register is -1 where there is none */
    OPERAND_THREAD_LOCAL, /* memory too */
} OperandType;

typedef struct {
    OperandType type;
    gint8 reg, index;
    guint8 scale, bytes;
    gint64 value;
} Operand;

typedef enum {
    BRANCH_IF_OTHER,
    BRANCH_IF_ZERO,
    BRANCH_IF_NOT_ZERO,
} BranchCondition;

typedef struct {
    Instruction instruction;
    Operation operation;
    Operand to, from; /* what is pushed, popped, called or jumped to is `to` */
    int expected;     /* the register of a COMPARE_EXCHANGE */
    guint64 changed;  /* a bit for each register that it writes */
    gboolean atomic, stores, reads_flags, sets_flags;
    BranchCondition condition;
} Effect;

gboolean instruction_effect(const guint8 *code, gsize bytes, guint64 address, Effect *effect);
