/* instruction.h for x86-64, on Capstone. */
#include "arch/instruction.h"

#include <capstone/capstone.h>

static csh decoder(void)
{
    static gsize shared;
    if (g_once_init_enter(&shared)) {
        csh handle;
        if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle) != CS_ERR_OK)
            g_error("this Capstone was built without x86");
        cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
        g_once_init_leave(&shared, handle);
    }
    return shared;
}

#define LEGACY(x) X86_REG_R##x, X86_REG_E##x, X86_REG_##x
#define NUMBERED(n) X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B

/* DWARF's number for a general register of any width, or -1. */
static int number_of(x86_reg reg)
{
    static const x86_reg widths[][4] = {{LEGACY(AX), X86_REG_AL},
                                        {LEGACY(DX), X86_REG_DL},
                                        {LEGACY(CX), X86_REG_CL},
                                        {LEGACY(BX), X86_REG_BL},
                                        {LEGACY(SI), X86_REG_SIL},
                                        {LEGACY(DI), X86_REG_DIL},
                                        {LEGACY(BP), X86_REG_BPL},
                                        {LEGACY(SP), X86_REG_SPL},
                                        {NUMBERED(8)},
                                        {NUMBERED(9)},
                                        {NUMBERED(10)},
                                        {NUMBERED(11)},
                                        {NUMBERED(12)},
                                        {NUMBERED(13)},
                                        {NUMBERED(14)},
                                        {NUMBERED(15)}};
    for (guint i = 0; i < 4 * G_N_ELEMENTS(widths); i++)
        if (widths[i / 4][i % 4] == reg)
            return (int)i / 4;
    return -1;
}

/* Capstone 4 lacks much of AVX-512, and the shadow stack's instructions. None of them moves control
 * or the stack pointer, and their operands are as long as those of a `mov`. Returns 0 for others.
 */
static guint length_of_unknown(const guint8 *code, gsize bytes)
{
    guint8 copy[2 * INSTRUCTION_MAX_BYTES] = {0};
    memcpy(copy, code, MIN(bytes, INSTRUCTION_MAX_BYTES));
    guint at = copy[0] == 0xf3 || copy[0] == 0x67;
    at += (copy[at] & 0xf0) == 0x40;
    guint escape = copy[at], map = escape == 0x62 || escape == 0xc4 ? copy[at + 1] & 7 : 1;
    if (escape != 0x62 && escape != 0xc4 && escape != 0xc5 && escape != 0x0f)
        return 0;
    at += escape == 0x62 ? 4 : escape == 0xc4 ? 3 : escape == 0xc5 ? 2 : 1;
    gboolean has_immediate = map == 3 || (map == 1 && (copy[at] & 0xfc) == 0x70);
    copy[at] = 0x8b;
    const guint8 *mov = copy + at;
    gsize left = INSTRUCTION_MAX_BYTES;
    cs_detail detail;
    cs_insn decoded;
    decoded.detail = &detail;
    cs_disasm_iter(decoder(), &mov, &left, &(guint64){0}, &decoded);
    return at + decoded.size + has_immediate;
}

static InstructionKind kind_of_move(const cs_insn *decoded, Instruction *instruction)
{
    const cs_x86_op *to = &decoded->detail->x86.operands[0], *from = to + 1;
    if (to->type != X86_OP_REG || (to->reg != X86_REG_RSP && to->reg != X86_REG_RBP))
        return INSTRUCTION_OTHER;
    x86_reg source = X86_REG_INVALID;
    if (decoded->id == X86_INS_MOV && from->type == X86_OP_REG) {
        source = from->reg;
    } else if (decoded->id == X86_INS_LEA && !from->mem.index) {
        source = from->mem.base;
        instruction->amount = from->mem.disp;
    } else if ((decoded->id == X86_INS_ADD || decoded->id == X86_INS_SUB) &&
               from->type == X86_OP_IMM) {
        source = to->reg;
        instruction->amount = decoded->id == X86_INS_SUB ? -from->imm : from->imm;
    }
    if (to->reg == X86_REG_RBP)
        return source == X86_REG_RSP ? INSTRUCTION_FP_FROM_SP : INSTRUCTION_OTHER;
    return source == X86_REG_RSP   ? INSTRUCTION_ADD_SP
           : source == X86_REG_RBP ? INSTRUCTION_SP_FROM_FP
                                   : INSTRUCTION_LOSE_SP;
}

static InstructionKind kind_of(const cs_insn *decoded, Instruction *instruction)
{
    const cs_x86_op *first = &decoded->detail->x86.operands[0];
    if (decoded->id == X86_INS_CALL || cs_insn_group(decoder(), decoded, X86_GRP_JUMP)) {
        if (first->type == X86_OP_IMM)
            instruction->target = first->imm;
        else if (first->type == X86_OP_MEM && first->mem.base == X86_REG_RIP)
            instruction->slot = decoded->address + decoded->size + first->mem.disp;
        return decoded->id == X86_INS_CALL                                 ? INSTRUCTION_CALL
               : decoded->id == X86_INS_JMP || decoded->id == X86_INS_LJMP ? INSTRUCTION_JUMP
                                                                           : INSTRUCTION_BRANCH;
    }
    if (decoded->id == X86_INS_LEA && first[1].mem.base == X86_REG_RIP)
        instruction->formed = decoded->address + decoded->size + first[1].mem.disp;
    switch (decoded->id) {
    case X86_INS_PUSH:
    case X86_INS_POP:
        instruction->reg = first->type == X86_OP_REG ? number_of(first->reg) : -1;
        return decoded->id == X86_INS_PUSH ? INSTRUCTION_PUSH : INSTRUCTION_POP;
    case X86_INS_PUSHFQ:
        return INSTRUCTION_PUSH;
    case X86_INS_POPFQ:
        return INSTRUCTION_POP;
    case X86_INS_RET:
        return INSTRUCTION_RETURN;
    case X86_INS_LEAVE:
        return INSTRUCTION_LEAVE;
    case X86_INS_INT3:
    case X86_INS_HLT:
    case X86_INS_UD2:
        return INSTRUCTION_TRAP;
    case X86_INS_ENDBR64:
        return INSTRUCTION_LANDING;
    case X86_INS_MOV:
    case X86_INS_LEA:
    case X86_INS_ADD:
    case X86_INS_SUB:
    case X86_INS_AND:
        return kind_of_move(decoded, instruction);
    default:
        return INSTRUCTION_OTHER;
    }
}

/* Leaves X86_INS_INVALID in `decoded` for one of which only the length is known. */
static gboolean decode(const guint8 *code, gsize bytes, guint64 address, cs_insn *decoded,
                       Instruction *instruction)
{
    *instruction = (Instruction){.reg = -1};
    bytes = MIN(bytes, INSTRUCTION_MAX_BYTES);
    if (!cs_disasm_iter(decoder(), &code, &bytes, &address, decoded)) {
        decoded->id = X86_INS_INVALID;
        instruction->length = length_of_unknown(code, bytes);
        return instruction->length > 0 && instruction->length <= bytes;
    }
    instruction->length = decoded->size;
    instruction->kind = kind_of(decoded, instruction);
    return TRUE;
}

gboolean instruction_decode(const guint8 *code, gsize bytes, guint64 address,
                            Instruction *instruction)
{
    cs_detail detail;
    cs_insn decoded;
    decoded.detail = &detail;
    return decode(code, bytes, address, &decoded, instruction);
}

static Operand operand_of(const cs_insn *decoded, guint position)
{
    const cs_x86_op *given = &decoded->detail->x86.operands[position];
    if (position >= decoded->detail->x86.op_count)
        return (Operand){0};
    if (given->type == X86_OP_IMM)
        return (Operand){.type = OPERAND_CONSTANT, .bytes = given->size, .value = given->imm};
    if (given->type == X86_OP_REG) {
        int reg = number_of(given->reg);
        return (Operand){.type = reg < 0 ? OPERAND_NONE : OPERAND_REGISTER,
                         .reg = (gint8)reg,
                         .bytes = given->size};
    }
    const x86_op_mem *memory = &given->mem;
    gboolean local = memory->segment == X86_REG_FS || memory->segment == X86_REG_GS;
    guint64 pc = memory->base == X86_REG_RIP ? decoded->address + decoded->size : 0;
    return (Operand){.type = local ? OPERAND_THREAD_LOCAL : OPERAND_MEMORY,
                     .reg = (gint8)number_of(memory->base),
                     .index = (gint8)number_of(memory->index),
                     .scale = memory->scale,
                     .bytes = given->size,
                     .value = (gint64)(pc + memory->disp)};
}

static Operation operation_of(const cs_insn *decoded, const Effect *effect)
{
    static const struct {
        Operation operation;
        const char *names;
    } operations[] = {
        {OPERATION_MOVE, " mov movabs movzx movsx movsxd "},
        {OPERATION_ADDRESS, " lea "},
        {OPERATION_ADD, " add inc "},
        {OPERATION_SUBTRACT, " sub dec "},
        {OPERATION_AND, " and "},
        {OPERATION_SHIFT_LEFT, " shl sal "},
        {OPERATION_COMPARE, " cmp "},
        {OPERATION_TEST, " test "},
        {OPERATION_EXCHANGE, " xchg "},
        {OPERATION_COMPARE_EXCHANGE, " cmpxchg "},
        {OPERATION_FETCH_ADD, " xadd "},
        {OPERATION_SET_BIT, " bts "},
        {OPERATION_PAUSE, " pause "},
        {OPERATION_SYSCALL, " syscall "},
        {OPERATION_PLAIN, " or xor not neg shr sar bt btr sbb cdqe cdq nop rdtsc rdtscp lfence "
                          "mfence sfence prefetchw prefetcht0 "},
    };
    const char *name = cs_insn_name(decoder(), decoded->id);
    char word[CS_MNEMONIC_SIZE + 2];
    g_snprintf(word, sizeof word, " %s ", name);
    for (guint i = 0; i < G_N_ELEMENTS(operations); i++)
        if (strstr(operations[i].names, word))
            return operations[i].operation;
    gboolean plain = effect->instruction.kind != INSTRUCTION_OTHER ||
                     g_str_has_prefix(name, "set") || g_str_has_prefix(name, "cmov");
    return plain ? OPERATION_PLAIN : OPERATION_WORK;
}

static void find_changes(const cs_insn *decoded, Effect *effect)
{
    cs_regs read, written;
    guint8 read_count = 0, written_count = 0;
    cs_regs_access(decoder(), decoded, read, &read_count, written, &written_count);
    for (guint i = 0; i < read_count; i++)
        effect->reads_flags |= read[i] == X86_REG_EFLAGS;
    for (guint i = 0; i < written_count; i++) {
        int reg = number_of(written[i]);
        effect->changed |= reg < 0 ? 0 : 1u << reg;
        effect->sets_flags |= written[i] == X86_REG_EFLAGS;
    }
    /* Capstone 4 is often wrong on whether memory is written, so this goes by the operation. */
    gboolean only_reads =
        effect->operation == OPERATION_COMPARE || effect->operation == OPERATION_TEST ||
        effect->instruction.kind != INSTRUCTION_OTHER || decoded->id == X86_INS_NOP ||
        decoded->id == X86_INS_BT || g_str_has_prefix(decoded->mnemonic, "prefetch");
    effect->stores = effect->to.type >= OPERAND_MEMORY && !only_reads;
}

/* Rewrites x86's idioms as what they mean. */
static void simplify(const cs_insn *decoded, Effect *effect)
{
    Operand *to = &effect->to, *from = &effect->from;
    if (decoded->id == X86_INS_INC || decoded->id == X86_INS_DEC) {
        *from = (Operand){.type = OPERAND_CONSTANT, .value = 1};
    } else if (decoded->id == X86_INS_XOR && from->type == OPERAND_REGISTER &&
               to->type == OPERAND_REGISTER && to->reg == from->reg) {
        effect->operation = OPERATION_MOVE;
        *from = (Operand){.type = OPERAND_CONSTANT};
    } else if (decoded->id == X86_INS_CDQE) {
        effect->operation = OPERATION_MOVE;
        *to = *from = (Operand){.type = OPERAND_REGISTER, .reg = SNAPSHOT_RAX, .bytes = 4};
    } else if (decoded->id == X86_INS_NOP) {
        *to = *from = (Operand){0};
    } else if (decoded->id == X86_INS_XCHG && from->type == OPERAND_MEMORY) {
        Operand memory = *from;
        *from = *to;
        *to = memory;
    }
}

gboolean instruction_effect(const guint8 *code, gsize bytes, guint64 address, Effect *effect)
{
    cs_detail detail;
    cs_insn decoded;
    decoded.detail = &detail;
    *effect = (Effect){.expected = SNAPSHOT_RAX};
    if (!decode(code, bytes, address, &decoded, &effect->instruction))
        return FALSE;
    if (decoded.id == X86_INS_INVALID)
        return TRUE;
    effect->to = operand_of(&decoded, 0);
    effect->from = operand_of(&decoded, 1);
    effect->operation = operation_of(&decoded, effect);
    simplify(&decoded, effect);
    find_changes(&decoded, effect);
    if (decoded.id == X86_INS_SYSCALL)
        effect->changed = 1u << SNAPSHOT_RAX | 1u << SNAPSHOT_RCX | 1u << SNAPSHOT_R11;
    effect->atomic =
        effect->stores && (detail.x86.prefix[0] == X86_PREFIX_LOCK || decoded.id == X86_INS_XCHG);
    effect->condition = decoded.id == X86_INS_JE    ? BRANCH_IF_ZERO
                        : decoded.id == X86_INS_JNE ? BRANCH_IF_NOT_ZERO
                                                    : BRANCH_IF_OTHER;
    return TRUE;
}
