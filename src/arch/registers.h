/* The processor's registers, as DWARF numbers them. Code outside this folder uses only the names
 * that both processors have. */
#pragma once

#define REGISTER_BIT(number) (1ull << (number))

#if defined(__x86_64__)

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
    SNAPSHOT_SECOND_ARGUMENT = SNAPSHOT_RSI,
    SNAPSHOT_RETURN = SNAPSHOT_RIP,  /* under which unwind tables list the return address */
    SNAPSHOT_SYSCALL = SNAPSHOT_RAX, /* holds its number as a syscall is made */
};

/* Those that a function must give back as it found them. */
#define REGISTERS_PRESERVED                                                                        \
    (REGISTER_BIT(SNAPSHOT_RBX) | REGISTER_BIT(SNAPSHOT_RBP) | REGISTER_BIT(SNAPSHOT_R12) |        \
     REGISTER_BIT(SNAPSHOT_R13) | REGISTER_BIT(SNAPSHOT_R14) | REGISTER_BIT(SNAPSHOT_R15))

#define REGISTERS_CALL_PUSH_BYTES 8 /* what a call instruction puts on the stack */

static inline unsigned long registers_code_address(unsigned long pointer)
{
    return pointer;
}

#elif defined(__aarch64__)

enum {
    SNAPSHOT_FIRST_ARGUMENT = 0,
    SNAPSHOT_SECOND_ARGUMENT,
    SNAPSHOT_SYSCALL = 8,
    SNAPSHOT_FP = 29,
    SNAPSHOT_RETURN, /* the link register */
    SNAPSHOT_SP,
    SNAPSHOT_PC,
    SNAPSHOT_REGISTERS,
};

#define REGISTERS_PRESERVED (REGISTER_BIT(SNAPSHOT_RETURN) - REGISTER_BIT(19))
#define REGISTERS_CALL_PUSH_BYTES 0

/* Pointer authentication keeps a signature in the top bits of a return address. XPACLRI knows which
 * bits, and does nothing on a processor without it, where a core from another may still be read. */
static inline unsigned long registers_code_address(unsigned long pointer)
{
    register unsigned long link __asm__("x30") = pointer;
    __asm__("hint #7" : "+r"(link));
    return link & (REGISTER_BIT(48) - 1);
}

#else
#error "whylock supports x86-64 and arm64"
#endif
