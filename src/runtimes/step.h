/* What every way of stepping from a frame to its caller works on. */
#pragma once

#include "model/snapshot.h"

typedef struct {
    guint64 values[SNAPSHOT_REGISTERS];
    guint64 known; /* a bit per register */
} Registers;

static inline gboolean registers_has(const Registers *registers, guint number)
{
    return number < SNAPSHOT_REGISTERS && (registers->known >> number & 1);
}

static inline void registers_set(Registers *registers, guint number, guint64 value)
{
    registers->values[number] = number == SNAPSHOT_PC ? registers_code_address(value) : value;
    registers->known |= REGISTER_BIT(number);
}

/* Reads a word of the thread's stack. */
typedef struct StackReader {
    gboolean (*read)(struct StackReader *reader, guint64 address, guint64 *word);
} StackReader;

typedef enum {
    STEP_DONE,      /* the registers are now the caller's */
    STEP_OUTERMOST, /* there is no caller */
    STEP_NO_RULE,   /* this method knows nothing of the address */
    STEP_FAILED,    /* a register or a word of the stack is missing */
} Step;
