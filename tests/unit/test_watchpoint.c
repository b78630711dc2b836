#include "arch/watchpoint.h"
#include "model/snapshot.h"
#include "unit.h"

#define LOCK 0x5000
#define PC 0x4000
#define ZERO_FLAG 0x40
#define CODE(text) text, sizeof(text) - 1

/* rdi and r8 point at the lock, and the last instruction of `before` has just touched it. */
static const struct {
    const char *what, *before;
    gsize before_bytes;
    const char *after;
    gsize after_bytes;
    guint64 rax, flags;
    Access access;
} cases[] = {
    {"movl $1,(%rdi)", CODE("\xc7\x07\x01\x00\x00\x00"), CODE("\xc3"), .access = ACCESS_RELEASE},
    {"movb $0,lock(%rip)", CODE("\xc6\x05\x00\x10\x00\x00\x00"), CODE("\x75\x02"),
     .access = ACCESS_RELEASE},
    {"mov %ax,(%r8)", CODE("\x66\x41\x89\x00"), CODE("\xc3"), .access = ACCESS_RELEASE},
    {"lock incl (%rdi); test; jne", CODE("\xf0\xff\x07"), CODE("\x85\xdb\x75\x02"),
     .access = ACCESS_RELEASE},
    {"lock decl (%rdi); jne", CODE("\xf0\xff\x0f"), CODE("\x75\x02"), .access = ACCESS_OTHER},
    {"lock btsl $0,(%rdi); jb", CODE("\xf0\x0f\xba\x2f\x00"), CODE("\x72\x02"),
     .access = ACCESS_OTHER},
    {"xchg %al,(%rdi); test; jne", CODE("\x86\x07"), CODE("\x84\xc0\x75\x02"), 1,
     .access = ACCESS_OTHER},
    {"xchg %al,(%rdi); xor %eax,%eax", CODE("\x86\x07"), CODE("\x31\xc0\xc3"), 1,
     .access = ACCESS_RELEASE},
    {"xchg %al,(%rdi) of a free lock", CODE("\x86\x07"), CODE("\xc3"), 0x100,
     .access = ACCESS_OTHER},
    {"lock xadd %eax,(%rdi); cmp", CODE("\xf0\x0f\xc1\x07"), CODE("\x39\xc2"),
     .access = ACCESS_OTHER},
    {"a cmpxchg that succeeds", CODE("\xf0\x0f\xb1\x17"), CODE("\x75\x02"), 0, ZERO_FLAG,
     ACCESS_OTHER},
    {"a cmpxchg that fails", CODE("\xf0\x0f\xb1\x17"), CODE("\x75\x02"), .access = ACCESS_READ},
    {"mov (%rdi),%eax", CODE("\x8b\x07"), CODE("\x85\xc0"), .access = ACCESS_READ},
    {"mov (%rax),%eax", CODE("\x8b\x00"), CODE("\x85\xc0"), 1, .access = ACCESS_READ},
    {"cmpl $0,(%rdi)", CODE("\x83\x3f\x00"), CODE("\x75\x02"), .access = ACCESS_READ},
    {"a store somewhere else", CODE("\x89\x06"), CODE("\xc3"), .access = ACCESS_OTHER},
};

static void accesses_are_told_from_the_code(G_GNUC_UNUSED void **state)
{
    for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
        guint8 code[2 * WATCHPOINT_CODE_BYTES];
        memset(code, 0x90, sizeof code);
        memcpy(code + WATCHPOINT_CODE_BYTES - cases[i].before_bytes, cases[i].before,
               cases[i].before_bytes);
        memcpy(code + WATCHPOINT_CODE_BYTES, cases[i].after, cases[i].after_bytes);
        Snapshot snapshot = {.registers = {[SNAPSHOT_RAX] = cases[i].rax,
                                           [SNAPSHOT_RDI] = LOCK,
                                           [SNAPSHOT_R8] = LOCK,
                                           [SNAPSHOT_RIP] = PC}};
        Access access = watchpoint_access(code, snapshot.registers, cases[i].flags, LOCK);
        if (access != cases[i].access)
            fail_msg("%s gives %d", cases[i].what, access);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(accesses_are_told_from_the_code)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
