/* Holds the instruction decoder and the inference of frames against all of libc, whose unwind
 * tables know the answers. */
#include "unit.h"

#include "symbols/codewalk.h"
#include "symbols/ehframe.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>

typedef struct {
    guint asked, answered, wrong;
} Score;

typedef struct {
    ElfFile *file;
    Dwarf_CFI *cfi;
    guint functions, misread;
    Score to_return, from_entry;
} Survey;

static void score(Score *score, gboolean answered, const UnwindRule *rule, const UnwindRule *truth)
{
    score->asked++;
    score->answered += answered;
    /* Where one counts from rbp and the other from rsp, they cannot be compared. */
    score->wrong += answered && rule->caller_sp.base == truth->caller_sp.base &&
                    rule->caller_sp.offset != truth->caller_sp.offset;
}

static void survey_function(Survey *survey, Range function)
{
    UnwindRule truth, rule;
    /* A cold part begins with its function's frame in place. */
    gboolean is_entry = unwind_rule_from_cfi(survey->cfi, function.start, &truth) &&
                        truth.caller_sp.base == SNAPSHOT_RSP && truth.caller_sp.offset == 8;
    Instruction instruction, call;
    guint64 at = function.start;
    while (at < function.end && codewalk_decode(survey->file, at, &instruction)) {
        at += instruction.length;
        if (instruction.kind != INSTRUCTION_CALL || !is_entry || at >= function.end ||
            !unwind_rule_from_cfi(survey->cfi, at - 1, &truth))
            continue;
        assert_true(codewalk_call_before(survey->file, at, &call));
        score(&survey->to_return, codewalk_to_return(survey->file, at, TRUE, &rule), &rule, &truth);
        score(&survey->from_entry, codewalk_from_entry(survey->file, function.start, at, &rule),
              &rule, &truth);
    }
    survey->functions++;
    survey->misread += at != function.end;
}

static void test_libc(G_GNUC_UNUSED void **state)
{
    Dl_info libc;
    assert_true(dladdr(gnu_get_libc_version(), &libc));
    g_autoptr(ElfFile) file = elffile_open(open(libc.dli_fname, O_RDONLY | O_CLOEXEC));
    Survey survey = {.file = file, .cfi = dwarf_getcfi_elf(file->elf)};
    EhFrame *table = ehframe_new(file);
    GElf_Shdr text;
    assert_non_null(elffile_section(file, ".text", &text));
    for (guint64 at = text.sh_addr; at < text.sh_addr + text.sh_size; at++) {
        Range function;
        if (ehframe_function_at(table, at, &function)) {
            survey_function(&survey, function);
            at = function.end - 1;
        }
    }
    ehframe_free(table);
    dwarf_cfi_end(survey.cfi);
    print_message(
        "%u functions, %u misread; to return %u/%u, %u wrong; from entry %u/%u, %u wrong\n",
        survey.functions, survey.misread, survey.to_return.answered, survey.to_return.asked,
        survey.to_return.wrong, survey.from_entry.answered, survey.from_entry.asked,
        survey.from_entry.wrong);
    assert_true(survey.functions > 1000);
    /* The signal trampoline's entry begins a byte early on purpose. */
    assert_in_range(survey.misread, 0, 1);
    const Score *scores[] = {&survey.to_return, &survey.from_entry};
    for (gsize i = 0; i < G_N_ELEMENTS(scores); i++) {
        assert_in_range(scores[i]->answered, scores[i]->asked * 8 / 10, scores[i]->asked);
        /* Nearly all of these are calls that abort, after which there is no code to follow. */
        assert_in_range(scores[i]->wrong, 0, scores[i]->asked * 3 / 100);
    }
}

static void test_instructions(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *bytes;
        Instruction expected;
    } cases[] = {
        {"\x41\x54", {INSTRUCTION_PUSH, 2, SNAPSHOT_R12, .amount = 0, 0, 0, 0}},
        {"\x5b", {INSTRUCTION_POP, 1, SNAPSHOT_RBX, .amount = 0, 0, 0, 0}},
        {"\x48\x83\xec\x18", {INSTRUCTION_ADD_SP, 4, -1, .amount = -0x18, 0, 0, 0}},
        {"\x48\x83\xc4\x80", {INSTRUCTION_ADD_SP, 4, -1, .amount = -0x80, 0, 0, 0}},
        {"\x49\x83\xec\x18", {INSTRUCTION_OTHER, 4, -1, .amount = 0, 0, 0, 0}}, /* r12, not rsp */
        {"\x48\x8d\x65\xd8", {INSTRUCTION_SP_FROM_FP, 4, -1, .amount = -0x28, 0, 0, 0}},
        {"\x48\x89\xe5", {INSTRUCTION_FP_FROM_SP, 3, -1, .amount = 0, 0, 0, 0}},
        {"\x48\x29\xc4", {INSTRUCTION_LOSE_SP, 3, -1, .amount = 0, 0, 0, 0}},
        {"\xe8\xfb\xfe\xff\xff", {INSTRUCTION_CALL, 5, -1, .amount = 0, 0, 0xf00, 0}},
        {"\xf2\xff\x25\x09\x01\x00\x00", {INSTRUCTION_JUMP, 7, -1, .amount = 0, 0, 0, 0x1110}},
        {"\x75\xfe", {INSTRUCTION_BRANCH, 2, -1, .amount = 0, 0, 0x1000, 0}},
        {"\xf3\xc3", {INSTRUCTION_RETURN, 2, -1, .amount = 0, 0, 0, 0}},
        {"\xc5\xf8\x77", {INSTRUCTION_OTHER, 3, -1, .amount = 0, 0, 0, 0}},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        const Instruction *expected = &cases[i].expected;
        const guint8 *code = (const guint8 *)cases[i].bytes;
        Instruction found;
        assert_false(instruction_decode(code, expected->length - 1, 0x1000, &found));
        assert_true(instruction_decode(code, expected->length, 0x1000, &found));
        assert_int_equal(found.kind, expected->kind);
        assert_int_equal(found.length, expected->length);
        assert_int_equal(found.reg, expected->reg);
        assert_int_equal(found.amount, expected->amount);
        assert_int_equal(found.target, expected->target);
        assert_int_equal(found.slot, expected->slot);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_instructions),
        cmocka_unit_test(test_libc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
