/* The processor's registers, as DWARF numbers them. Code that is not about one processor uses only
 * the names at the end. */
#pragma once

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
    SNAPSHOT_PC = SNAPSHOT_RIP,
    SNAPSHOT_SP = SNAPSHOT_RSP,
    SNAPSHOT_FP = SNAPSHOT_RBP,
    SNAPSHOT_FIRST_ARGUMENT = SNAPSHOT_RDI,
    SNAPSHOT_SYSCALL = SNAPSHOT_RAX, /* holds its number as a syscall is made */
};

/* Those that a function must give back as it found them. */
#define REGISTERS_PRESERVED                                                                        \
    (1u << SNAPSHOT_RBX | 1u << SNAPSHOT_RBP | 1u << SNAPSHOT_R12 | 1u << SNAPSHOT_R13 |           \
     1u << SNAPSHOT_R14 | 1u << SNAPSHOT_R15)
