#include "arch/x86.h"

#include "model/snapshot.h"

/* What follows each opcode, sixteen to a row:
 *   .  nothing            m  ModRM               x  invalid in 64-bit mode, or a prefix
 *   b  8-bit immediate    B  ModRM and b         w  16 bits       e  24 bits    q  an address
 *   z  16 or 32 bits      Z  ModRM and z         d  32 bits       v  16, 32 or 64 bits
 *   t  ModRM, and b if it is `test`              T  ModRM, and z if it is `test` */
static const char one_byte[] = "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "xxxxxxxxxxxxxxxx"
                               "................"
                               "xxxmxxxxzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "BZxBmmmmmmmmmmmm"
                               "..........x....."
                               "qqqq....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.xxBZe.w..bx."
                               "mmmmxxx.mmmmmmmm"
                               "bbbbbbbbddxb...."
                               "x.xx..tT......mm";

/* After 0x0f. */
static const char two_byte[] = "mmmmx.....x.xm.B"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmxxxxmmmmmmmm"
                               "......x.xxxxxxxx"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.mmxxmmmm"
                               "dddddddddddddddd"
                               "mmmmmmmmmmmmmmmm"
                               "...mBmxx...mBmmm"
                               "mmmmmmmmmmBmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

/* As instructions number the registers. */
enum {
    SP = 4,
    FP = 5,
    NO_BASE = -1,
    PC_BASE = -2,
};

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
};

typedef struct {
    const guint8 *code;
    gsize bytes, at; /* `at` may pass `bytes`, and then reads zeros */
    guint rex, map, opcode;
    gboolean short_operand, short_address, vector;
    int reg, base;   /* from ModRM */
    gboolean direct; /* the operand is `base` itself, not memory */
    gint64 displacement, immediate;
} Parts;

static guint peek(const Parts *parts)
{
    return parts->at < parts->bytes ? parts->code[parts->at] : 0;
}

static guint take(Parts *parts)
{
    guint byte = peek(parts);
    parts->at++;
    return byte;
}

static gint64 take_signed(Parts *parts, guint bytes)
{
    guint64 value = 0;
    for (guint i = 0; i < bytes; i++)
        value |= (guint64)take(parts) << 8 * i;
    guint64 sign = bytes ? G_GUINT64_CONSTANT(1) << (8 * bytes - 1) : 0;
    return (gint64)((value ^ sign) - sign);
}

static void take_prefixes(Parts *parts)
{
    for (guint byte; (byte = peek(parts)); parts->at++) {
        if ((byte & 0xf0) != 0x40 && !strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte))
            return;
        parts->rex = (byte & 0xf0) == 0x40 ? byte : 0;
        parts->short_operand |= byte == 0x66;
        parts->short_address |= byte == 0x67;
    }
}

/* Returns the letter for its operands. */
static char take_opcode(Parts *parts)
{
    guint byte = take(parts);
    parts->vector = byte == 0xc5 || byte == 0xc4 || byte == 0x62;
    if (parts->vector) {
        parts->map = byte == 0xc5 ? 1 : peek(parts) & 7;
        parts->at += byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3;
    } else if (byte == 0x0f) {
        parts->map = peek(parts) == 0x38 ? 2 : peek(parts) == 0x3a ? 3 : 1;
        parts->at += parts->map > 1;
    } else {
        parts->opcode = byte;
        return one_byte[byte];
    }
    parts->opcode = take(parts);
    if (parts->map != 1)
        return parts->map == 3 ? 'B' : 'm';
    char form = two_byte[parts->opcode];
    return parts->vector && form == 'x' ? 'm' : form;
}

static void take_modrm(Parts *parts)
{
    guint modrm = take(parts), mode = modrm >> 6, low = modrm & 7;
    parts->reg = (int)((modrm >> 3 & 7) | (parts->rex & REX_R ? 8 : 0));
    parts->direct = mode == 3;
    gboolean has_sib = !parts->direct && low == SP, indexed = FALSE;
    if (has_sib) {
        guint sib = take(parts);
        indexed = (sib >> 3 & 7) != SP || (parts->rex & REX_X);
        low = sib & 7;
    }
    parts->base = indexed ? NO_BASE : (int)(low | (parts->rex & REX_B ? 8 : 0));
    if (mode == 0 && low == FP) {
        parts->base = has_sib ? NO_BASE : PC_BASE;
        parts->displacement = take_signed(parts, 4);
    } else if (mode == 1 || mode == 2) {
        parts->displacement = take_signed(parts, mode == 1 ? 1 : 4);
    }
}

static guint immediate_bytes(const Parts *parts, char form)
{
    guint operand = parts->short_operand && !(parts->rex & REX_W) ? 2 : 4;
    gboolean is_test = (parts->reg & 7) < 2;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return operand;
    case 'v':
        return parts->rex & REX_W ? 8 : operand;
    case 'q':
        return parts->short_address ? 4 : 8;
    case 't':
        return is_test ? 1 : 0;
    case 'T':
        return is_test ? operand : 0;
    default:
        return 0;
    }
}

static X86Kind kind_of_move(int to, int from, gint64 amount, X86Instruction *instruction)
{
    instruction->amount = amount;
    if (to == SP)
        return from == SP ? X86_ADD_SP : from == FP ? X86_SP_FROM_FP : X86_LOSE_SP;
    return to == FP && from == SP ? X86_FP_FROM_SP : X86_OTHER;
}

static X86Kind kind_of_arithmetic(const Parts *parts, X86Instruction *instruction)
{
    enum {
        ADD = 0,
        SUB = 5,
        CMP = 7
    };
    int operand = parts->direct ? parts->base : NO_BASE, operation = parts->reg & 7;
    switch (parts->opcode) {
    case 0x81:
    case 0x83:
        if (operand != SP || operation == CMP)
            return X86_OTHER;
        instruction->amount = operation == SUB ? -parts->immediate : parts->immediate;
        return operation == ADD || operation == SUB ? X86_ADD_SP : X86_LOSE_SP;
    case 0x89:
        return kind_of_move(operand, parts->reg, 0, instruction);
    case 0x8b:
        return kind_of_move(parts->reg, operand, 0, instruction);
    case 0x8d:
        return kind_of_move(parts->reg, parts->base, parts->displacement, instruction);
    case 0x01: /* add, and, sub */
    case 0x21:
    case 0x29:
        return operand == SP ? X86_LOSE_SP : X86_OTHER;
    case 0x03:
    case 0x23:
    case 0x2b:
        return parts->reg == SP ? X86_LOSE_SP : X86_OTHER;
    default:
        return X86_OTHER;
    }
}

static X86Kind kind_of(const Parts *parts, guint64 next, X86Instruction *instruction)
{
    static const int dwarf_numbers[] = {SNAPSHOT_RAX, SNAPSHOT_RCX, SNAPSHOT_RDX, SNAPSHOT_RBX,
                                        SNAPSHOT_RSP, SNAPSHOT_RBP, SNAPSHOT_RSI, SNAPSHOT_RDI};
    guint opcode = parts->opcode;
    if (parts->vector || parts->map > 1)
        return X86_OTHER;
    if ((opcode & 0xf0) == (parts->map ? 0x80 : 0x70)) {
        instruction->target = next + parts->immediate;
        return X86_BRANCH;
    }
    if (parts->map)
        return opcode == 0x0b ? X86_TRAP : X86_OTHER;
    if ((opcode & 0xf0) == 0x50) {
        instruction->reg =
            parts->rex & REX_B ? SNAPSHOT_R8 + (int)(opcode & 7) : dwarf_numbers[opcode & 7];
        return opcode & 8 ? X86_POP : X86_PUSH;
    }
    switch (opcode) {
    case 0xe8:
    case 0xe9:
    case 0xeb:
        instruction->target = next + parts->immediate;
        return opcode == 0xe8 ? X86_CALL : X86_JUMP;
    case 0xff: {
        static const X86Kind kinds[8] = {[2] = X86_CALL, [4] = X86_JUMP, [6] = X86_PUSH};
        instruction->slot = parts->base == PC_BASE ? next + parts->displacement : 0;
        return kinds[parts->reg & 7];
    }
    case 0x68:
    case 0x6a:
    case 0x9c:
        return X86_PUSH;
    case 0x8f:
    case 0x9d:
        return X86_POP;
    case 0xc3:
        return X86_RETURN;
    case 0xc9:
        return X86_LEAVE;
    case 0xcc:
    case 0xf4:
        return X86_TRAP;
    default:
        return parts->rex & REX_W ? kind_of_arithmetic(parts, instruction) : X86_OTHER;
    }
}

gboolean x86_decode(const guint8 *code, gsize bytes, guint64 address, X86Instruction *instruction)
{
    Parts parts = {.code = code, .bytes = MIN(bytes, X86_MAX_BYTES), .base = NO_BASE};
    take_prefixes(&parts);
    char form = take_opcode(&parts);
    if (strchr("mBZtT", form))
        take_modrm(&parts);
    parts.immediate = take_signed(&parts, immediate_bytes(&parts, form));
    if (form == 'x' || parts.at > parts.bytes)
        return FALSE;
    *instruction = (X86Instruction){.length = parts.at, .reg = -1};
    instruction->kind = kind_of(&parts, address + parts.at, instruction);
    return TRUE;
}
