/* Any bytes as the code of a function. */
#include "symbols/codewalk.h"

#define START 0x1000

int LLVMFuzzerTestOneInput(const guint8 *data, gsize bytes)
{
    GElf_Phdr text = {.p_type = PT_LOAD, .p_vaddr = START, .p_filesz = bytes, .p_memsz = bytes};
    g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof text);
    g_array_append_val(segments, text);
    ElfFile file = {.contents = data, .bytes = bytes, .segments = segments};
    Instruction instruction;
    if (codewalk_decode(&file, START, &instruction))
        g_assert(instruction.length >= 1 &&
                 instruction.length <= MIN(bytes, INSTRUCTION_MAX_BYTES));
    codewalk_call_before(&file, START + bytes, &instruction);
    UnwindRule rule;
    codewalk_to_return(&file, START, TRUE, &rule);
    codewalk_from_entry(&file, START, START + bytes / 2, &rule);
    return 0;
}
