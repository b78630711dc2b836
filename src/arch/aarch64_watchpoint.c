#include "arch/watchpoint.h"

#include "arch/register_filter.h"

#include <asm/perf_regs.h>
#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#define MOST_REGISTERS 16

const char watchpoint_gdb_architecture[] = "aarch64";
const guint64 watchpoint_perf_flags = REGISTER_BIT(PERF_REG_ARM64_PC); /* perf offers no flags */

GdbRegisters watchpoint_to_gdb(const guint64 *registers, G_GNUC_UNUSED guint64 flags)
{
    GdbRegisters packet = {0};
    memcpy(&packet, registers, sizeof packet.general);
    return packet;
}

void watchpoint_from_gdb(const GdbRegisters *packet, guint64 *registers)
{
    memcpy(registers, packet, sizeof packet->general);
}

/* struct user_hwdebug_state, whose header clashes with the C library's. */
typedef struct {
    guint32 info, padding;
    struct {
        guint64 address;
        guint32 control, padding;
    } registers[MOST_REGISTERS];
} DebugState;

static gboolean transfer(enum __ptrace_request request, int tid, DebugState *state, int count)
{
    struct iovec part = {state, offsetof(DebugState, registers) + count * sizeof *state->registers};
    return ptrace(request, tid, NT_ARM_HW_WATCH, &part) == 0 || errno == ESRCH;
}

/* Writing to a register reserves it, so only those that are armed or wanted are written to. */
int watchpoint_reserve(int tid, int count)
{
    DebugState state = {.info = count}, cleared = {0};
    transfer(PTRACE_GETREGSET, tid, &state, MOST_REGISTERS);
    int armed = MOST_REGISTERS;
    while (armed && !(state.registers[armed - 1].control & 1))
        armed--;
    transfer(PTRACE_SETREGSET, tid, &cleared, armed);
    count = MIN(count, (guint8)state.info);
    while (count && !transfer(PTRACE_SETREGSET, tid, &cleared, count))
        count--;
    return count;
}

/* The trap comes before the instruction, which says in its bits whether it acquires or releases. */
Access watchpoint_access(const guint8 *code, G_GNUC_UNUSED const guint64 *registers,
                         G_GNUC_UNUSED guint64 flags, G_GNUC_UNUSED guint64 address)
{
    guint32 word;
    memcpy(&word, code + WATCHPOINT_CODE_BYTES, sizeof word);
    gboolean bit22 = word >> 22 & 1, bit23 = word >> 23 & 1, bit15 = word >> 15 & 1;
    if ((word & 0x3f200c00) == 0x38200000) /* swp, ldadd and their kin; ldapr is among them */
        return (word >> 12 & 15) == 12 ? ACCESS_READ
               : bit22 && !bit23       ? ACCESS_RELEASE
                                       : ACCESS_OTHER;
    if ((word & 0x3fa07c00) == 0x08a07c00) /* cas */
        return bit15 && !bit22 ? ACCESS_RELEASE : ACCESS_OTHER;
    if ((word & 0x3fc00000) == 0x08000000) /* stxr, stlxr */
        return bit15 ? ACCESS_RELEASE : ACCESS_OTHER;
    gboolean extends_sign = (word & 0x3c000000) == 0x38000000 && bit23;
    return bit22 || extends_sign ? ACCESS_READ : ACCESS_RELEASE;
}

gboolean register_filter_raise(G_GNUC_UNUSED GError **error)
{
    return TRUE;
}
