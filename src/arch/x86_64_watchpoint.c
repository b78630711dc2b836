#include "arch/watchpoint.h"

#include <asm/perf_regs.h>
#include <capstone/capstone.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#define CONTROL_REGISTER 7
#define ZERO_FLAG 0x40
#define LONGEST_INSTRUCTION_BYTES 15

const char watchpoint_gdb_architecture[] = "i386:x86-64";
const guint64 watchpoint_perf_flags = 1 << PERF_REG_X86_FLAGS;

/* In gdb's order: DWARF's number, and Capstone's names for the whole and its low parts. */
#define PLAIN(x)                                                                                   \
    {                                                                                              \
        X86_REG_R##x##X, X86_REG_E##x##X, X86_REG_##x##X, X86_REG_##x##L                           \
    }
#define INDEX(x)                                                                                   \
    {                                                                                              \
        X86_REG_R##x, X86_REG_E##x, X86_REG_##x, X86_REG_##x##L                                    \
    }
#define NUMBERED(n)                                                                                \
    {                                                                                              \
        X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B                            \
    }
static const struct {
    int dwarf;
    x86_reg names[4];
} general[SNAPSHOT_REGISTERS] = {
    {SNAPSHOT_RAX, PLAIN(A)},     {SNAPSHOT_RBX, PLAIN(B)},      {SNAPSHOT_RCX, PLAIN(C)},
    {SNAPSHOT_RDX, PLAIN(D)},     {SNAPSHOT_RSI, INDEX(SI)},     {SNAPSHOT_RDI, INDEX(DI)},
    {SNAPSHOT_RBP, INDEX(BP)},    {SNAPSHOT_RSP, INDEX(SP)},     {SNAPSHOT_R8, NUMBERED(8)},
    {SNAPSHOT_R9, NUMBERED(9)},   {SNAPSHOT_R10, NUMBERED(10)},  {SNAPSHOT_R11, NUMBERED(11)},
    {SNAPSHOT_R12, NUMBERED(12)}, {SNAPSHOT_R13, NUMBERED(13)},  {SNAPSHOT_R14, NUMBERED(14)},
    {SNAPSHOT_R15, NUMBERED(15)}, {SNAPSHOT_RIP, {X86_REG_RIP}},
};

GdbRegisters watchpoint_to_gdb(const guint64 *registers, guint64 flags)
{
    GdbRegisters packet = {.flags = (guint32)flags};
    for (int i = 0; i < SNAPSHOT_REGISTERS; i++)
        packet.general[i] = registers[general[i].dwarf];
    return packet;
}

void watchpoint_from_gdb(const GdbRegisters *packet, guint64 *registers)
{
    for (int i = 0; i < SNAPSHOT_REGISTERS; i++)
        registers[general[i].dwarf] = packet->general[i];
}

static gboolean clear_register(int tid, int number)
{
    long offset = (long)(offsetof(struct user, u_debugreg) + number * sizeof(long));
    return ptrace(PTRACE_POKEUSER, tid, offset, 0L) == 0 || errno == ESRCH;
}

int watchpoint_reserve(int tid, int count)
{
    clear_register(tid, CONTROL_REGISTER);
    int reserved = 0;
    while (reserved < count && clear_register(tid, reserved))
        reserved++;
    return reserved;
}

/* -1 for no register, or one that is not general. */
static int dwarf_number(unsigned name)
{
    for (int i = 0; name != X86_REG_INVALID && i < SNAPSHOT_REGISTERS; i++)
        for (guint part = 0; part < G_N_ELEMENTS(general[i].names); part++)
            if (general[i].names[part] == name)
                return general[i].dwarf;
    return -1;
}

static guint64 value_of(const guint64 *registers, unsigned name)
{
    int number = dwarf_number(name);
    return number < 0 ? 0 : registers[number];
}

/* The operand that covers the address, or NULL. A load may have overwritten its own base. */
static const cs_x86_op *find_operand(const cs_insn *instruction, const guint64 *registers,
                                     guint64 address)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    for (const cs_x86_op *operand = x86->operands; operand < x86->operands + x86->op_count;
         operand++) {
        if (operand->type != X86_OP_MEM)
            continue;
        const x86_op_mem *memory = &operand->mem;
        guint64 start = value_of(registers, memory->base) +
                        value_of(registers, memory->index) * memory->scale + memory->disp;
        gboolean overwritten = operand > x86->operands && x86->operands[0].type == X86_OP_REG &&
                               dwarf_number(x86->operands[0].reg) == dwarf_number(memory->base);
        if (address - start < operand->size || overwritten)
            return operand;
    }
    return NULL;
}

static gboolean lists(const cs_regs names, guint8 count, int wanted)
{
    for (guint8 i = 0; i < count; i++)
        if (wanted < 0 ? names[i] == X86_REG_EFLAGS : dwarf_number(names[i]) == wanted)
            return TRUE;
    return FALSE;
}

/* Whether the code goes on to read a register, or for -1 the flags, before it sets them anew. */
static gboolean is_consulted(csh decoder, cs_insn *next, const guint8 *code, int wanted)
{
    size_t bytes = WATCHPOINT_CODE_BYTES;
    for (guint64 at = 0; cs_disasm_iter(decoder, &code, &bytes, &at, next);) {
        cs_regs read, written;
        guint8 reads = 0, writes = 0;
        cs_regs_access(decoder, next, read, &reads, written, &writes);
        const cs_x86_op *operands = next->detail->x86.operands;
        gboolean zeroes = next->id == X86_INS_XOR && operands[0].type == X86_OP_REG &&
                          operands[1].type == X86_OP_REG && operands[0].reg == operands[1].reg;
        if (!zeroes && next->id != X86_INS_NOP && lists(read, reads, wanted))
            return TRUE;
        if (lists(written, writes, wanted) || next->id == X86_INS_JMP || next->id == X86_INS_CALL ||
            next->id == X86_INS_RET)
            break;
    }
    return FALSE;
}

static Access classify(csh decoder, cs_insn *instruction, const cs_x86_op *operand,
                       const guint8 *after, const guint64 *registers, guint64 flags)
{
    const cs_x86_op *operands = instruction->detail->x86.operands;
    const cs_x86_op *other = operand == operands ? operands + 1 : operands;
    switch (instruction->id) {
    case X86_INS_CMP:
    case X86_INS_TEST:
    case X86_INS_BT:
        return ACCESS_READ;
    case X86_INS_CMPXCHG:
        return flags & ZERO_FLAG ? ACCESS_OTHER : ACCESS_READ;
    case X86_INS_XCHG: /* a sequentially consistent store is one too */
        if (!(value_of(registers, other->reg) << (64 - 8 * other->size)))
            return ACCESS_OTHER; /* it found the lock free */
        G_GNUC_FALLTHROUGH;
    case X86_INS_XADD:
        return is_consulted(decoder, instruction, after, dwarf_number(other->reg)) ? ACCESS_OTHER
                                                                                   : ACCESS_RELEASE;
    default:
        if (operand != operands)
            return ACCESS_READ;
        return instruction->id != X86_INS_MOV && is_consulted(decoder, instruction, after, -1)
                   ? ACCESS_OTHER
                   : ACCESS_RELEASE;
    }
}

/* A watchpoint traps after its instruction, and x86 cannot be decoded backwards. So each length is
 * tried, shortest first, for an instruction that ends here and reaches the address. */
Access watchpoint_access(const guint8 *code, const guint64 *registers, guint64 flags,
                         guint64 address)
{
    csh decoder;
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
        return ACCESS_OTHER;
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
    cs_insn *instruction = cs_malloc(decoder);
    const guint8 *after = code + WATCHPOINT_CODE_BYTES;
    gsize found_bytes = 0;
    Access access = ACCESS_OTHER;
    for (gsize length = 2; length <= LONGEST_INSTRUCTION_BYTES; length++) {
        const guint8 *from = after - length;
        /* The tail of an instruction may pass for a whole one, but only prefixes and the escape to
         * two-byte opcodes change its meaning. */
        if (found_bytes && (length > found_bytes + 1 || (*from != 0x0f && *from >> 4 != 4)))
            break;
        size_t left = length;
        guint64 at = 0;
        if (!cs_disasm_iter(decoder, &from, &left, &at, instruction) || left)
            continue;
        const cs_x86_op *operand = find_operand(instruction, registers, address);
        if (!operand)
            continue;
        found_bytes = length;
        access = classify(decoder, instruction, operand, after, registers, flags);
    }
    cs_free(instruction, 1);
    cs_close(&decoder);
    return access;
}
