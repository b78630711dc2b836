/* Steps from every instruction of libc with libunwind, and holds the result against libdw's. */
#include "unit.h"

#include "symbols/codewalk.h"
#include "symbols/ehframe.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>

/* Each word of this stack tells where it was read from. */
static gboolean read_marked(G_GNUC_UNUSED StackReader *reader, guint64 address, guint64 *word)
{
    *word = address + 1;
    return TRUE;
}

static gboolean steps_agree(EhFrame *table, guint64 address, const UnwindRule *rule)
{
    StackReader stack = {read_marked};
    Registers expected = {0};
    for (guint number = 0; number < SNAPSHOT_REGISTERS; number++)
        registers_set(&expected, number, 0x70000000);
    registers_set(&expected, SNAPSHOT_RBP, 0x70100000);
    Registers found = expected;
    Step step = unwind_rule_step(rule, &expected, &stack);
    return ehframe_step(table, address, &found, &stack) == step &&
           found.values[SNAPSHOT_RSP] == expected.values[SNAPSHOT_RSP] &&
           found.values[SNAPSHOT_RIP] == expected.values[SNAPSHOT_RIP];
}

static void test_libc(G_GNUC_UNUSED void **state)
{
    Dl_info libc;
    assert_true(dladdr(gnu_get_libc_version(), &libc));
    g_autoptr(ElfFile) file = elffile_open(open(libc.dli_fname, O_RDONLY | O_CLOEXEC));
    Dwarf_CFI *cfi = dwarf_getcfi_elf(file->elf);
    EhFrame *table = ehframe_new(file);
    GElf_Shdr text;
    assert_non_null(elffile_section(file, ".text", &text));
    guint asked = 0, wrong = 0;
    Instruction instruction;
    for (guint64 at = text.sh_addr; at < text.sh_addr + text.sh_size;
         at += codewalk_decode(file, at, &instruction) ? instruction.length : 1) {
        UnwindRule rule;
        /* A UnwindRule cannot say that the return address is in a register, as in longjmp and
         * vfork. */
        if (!unwind_rule_from_cfi(cfi, at, &rule) ||
            !(rule.outermost || (rule.saved[SNAPSHOT_RIP].known &&
                                 rule.saved[SNAPSHOT_RIP].offset == rule.caller_sp.offset - 8)))
            continue;
        asked++;
        for (int pass = 0; pass < 2; pass++) /* the second is answered from the cache */
            if (!steps_agree(table, at, &rule) && wrong++ < 20)
                print_message("they differ at %#lx\n", at);
    }
    ehframe_free(table);
    dwarf_cfi_end(cfi);
    assert_true(asked > 100000);
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_libc)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
