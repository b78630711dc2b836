#include "symbols/unwind.h"

#include "symbols/codewalk.h"

#include <sys/ucontext.h>

#define PAGE_BYTES 4096
#define ENTRY_CODE_BYTES 32  /* of a _start that only aligns the stack and calls on */
#define START_FRAME_WORDS 16 /* at most, in the function that libc starts a thread with */

typedef struct {
    StackReader reader;
    Spaces *spaces;
    Target *target;
    const Snapshot *snapshot;
    guint64 page_address; /* of the page last read from a live stack; 0 if none */
    guint8 page[PAGE_BYTES];
} Walk;

static gboolean read_copy(StackReader *reader, guint64 address, guint64 *word)
{
    const Snapshot *snapshot = ((Walk *)reader)->snapshot;
    guint64 offset = address - snapshot->registers[SNAPSHOT_RSP];
    if (offset >= snapshot->stack_bytes || snapshot->stack_bytes - offset < sizeof *word)
        return FALSE;
    memcpy(word, snapshot->stack + offset, sizeof *word);
    return TRUE;
}

static gboolean read_live(StackReader *reader, guint64 address, guint64 *word)
{
    Walk *walk = (Walk *)reader;
    guint64 offset = address % PAGE_BYTES, page = address - offset;
    if (!page || offset % sizeof *word)
        return FALSE;
    if (page != walk->page_address) {
        gboolean read =
            target_read(walk->target, walk->snapshot->pid, page, walk->page, PAGE_BYTES);
        walk->page_address = read ? page : 0;
        if (!read)
            return FALSE;
    }
    memcpy(word, walk->page + offset, sizeof *word);
    return TRUE;
}

static gboolean read_word(Walk *walk, guint64 address, guint64 *word)
{
    return walk->reader.read(&walk->reader, address, word);
}

/* A signal handler returns to `mov $SYS_rt_sigreturn, %rax; syscall`, in glibc, musl and Go. */
static gboolean is_signal_return(const Place *place)
{
    static const guint8 code[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    const ElfFile *file = place->module ? module_file(place->module) : NULL;
    const guint8 *found = file ? elffile_at(file, place->address, sizeof code) : NULL;
    return found && memcmp(found, code, sizeof code) == 0;
}

static Step step_signal(Walk *walk, Registers *registers)
{
    static const int slots[SNAPSHOT_REGISTERS] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    guint64 saved = registers->values[SNAPSHOT_RSP] + offsetof(ucontext_t, uc_mcontext.gregs);
    for (guint number = 0; number < SNAPSHOT_REGISTERS; number++)
        if (!read_word(walk, saved + slots[number] * sizeof(greg_t), &registers->values[number]))
            return STEP_FAILED;
    registers->known = SNAPSHOT_ALL_KNOWN;
    return STEP_DONE;
}

/* Whatever was inferred rather than read from a table must pass this. */
static gboolean is_return_address(Walk *walk, guint64 address, Place *place)
{
    *place = (Place){0};
    if (!spaces_find_code(walk->spaces, walk->snapshot->pid, address, place))
        return FALSE;
    const ElfFile *file = place->module ? module_file(place->module) : NULL;
    Instruction call;
    return !file || codewalk_call_before(file, place->address, &call) || is_signal_return(place);
}

static Step accept_if_plausible(Walk *walk, Step result, const Registers *caller,
                                Registers *registers)
{
    Place place;
    if (result != STEP_DONE || !is_return_address(walk, caller->values[SNAPSHOT_RIP], &place))
        return STEP_FAILED;
    *registers = *caller;
    return STEP_DONE;
}

static Step step_rule(Walk *walk, const UnwindRule *rule, Registers *registers)
{
    if (rule->from_table)
        return unwind_rule_step(rule, registers, &walk->reader);
    Registers caller = *registers;
    return accept_if_plausible(walk, unwind_rule_step(rule, &caller, &walk->reader), &caller,
                               registers);
}

static Step step_frame_pointer(Walk *walk, Registers *registers)
{
    static const UnwindRule chain = {.caller_sp = {TRUE, SNAPSHOT_RBP, 16},
                                     .saved[SNAPSHOT_RBP] = {TRUE, SNAPSHOT_RBP, 0}};
    if (registers->values[SNAPSHOT_RBP] < registers->values[SNAPSHOT_RSP])
        return STEP_FAILED;
    /* Nothing says where such a frame keeps the other registers. */
    registers->known &= 1u << SNAPSHOT_RBP | 1u << SNAPSHOT_RSP | 1u << SNAPSHOT_RIP;
    return step_rule(walk, &chain, registers);
}

/* /proc gives only sp and pc, but the tables of code with frame pointers count from rbp. */
static Step step_without_rbp(Walk *walk, const Place *place, Registers *registers)
{
    const UnwindRule *rule = module_rule(place);
    if (!rule || !rule->frame_pointer.known)
        return STEP_FAILED;
    Registers caller = *registers;
    registers_set(&caller, SNAPSHOT_RBP, caller.values[SNAPSHOT_RSP] + rule->frame_pointer.offset);
    Step result = ehframe_step(module_ehframe(place->module), module_instruction(place), &caller,
                               &walk->reader);
    return accept_if_plausible(walk, result, &caller, registers);
}

/* Where musl, which has no tables to say so, starts the process and its threads. */
static gboolean is_thread_start(const Place *place)
{
    static const guint8 in_clone[] = {0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1}; /* xor; pop; call */
    const ElfFile *file = place->module ? module_file(place->module) : NULL;
    if (!file)
        return FALSE;
    const guint8 *code = elffile_at(file, place->address - sizeof in_clone, sizeof in_clone);
    GElf_Ehdr header;
    return (code && memcmp(code, in_clone, sizeof in_clone) == 0) ||
           (gelf_getehdr(file->elf, &header) && header.e_entry &&
            place->address - header.e_entry < ENTRY_CODE_BYTES);
}

/* What those call never returns, and may have no symbol, so that its code tells nothing. */
static Step step_to_thread_start(Walk *walk, Registers *registers)
{
    guint64 slot = registers->values[SNAPSHOT_RSP], word;
    for (int i = 0; i < START_FRAME_WORDS && read_word(walk, slot, &word); i++, slot += 8) {
        Place place;
        if (!is_return_address(walk, word, &place))
            continue;
        if (!is_thread_start(&place))
            break;
        registers_set(registers, SNAPSHOT_RIP, word);
        registers_set(registers, SNAPSHOT_RSP, slot + 8);
        return STEP_DONE;
    }
    return STEP_FAILED;
}

static Step step(Walk *walk, const Place *place, Registers *registers)
{
    EhFrame *table = place->module ? module_ehframe(place->module) : NULL;
    if (!table)
        return step_frame_pointer(walk, registers);
    Step result = ehframe_step(table, module_instruction(place), registers, &walk->reader);
    if (result == STEP_FAILED && !registers_has(registers, SNAPSHOT_RBP))
        return step_without_rbp(walk, place, registers);
    if (result != STEP_NO_RULE)
        return result;
    if (is_thread_start(place))
        return STEP_OUTERMOST;
    const UnwindRule *rule = module_rule(place);
    result = rule ? step_rule(walk, rule, registers) : STEP_FAILED;
    if (result == STEP_FAILED)
        result = step_to_thread_start(walk, registers);
    return result == STEP_FAILED ? step_frame_pointer(walk, registers) : result;
}

guint unwind_walk(Spaces *spaces, Target *target, const Snapshot *snapshot, Place *places,
                  gboolean *cut)
{
    Walk walk;
    walk.reader.read = snapshot->stack ? read_copy : read_live;
    walk.spaces = spaces;
    walk.target = target;
    walk.snapshot = snapshot;
    walk.page_address = 0;
    Registers registers = {.known = snapshot->known};
    memcpy(registers.values, snapshot->registers, sizeof registers.values);

    Step result = STEP_DONE;
    guint count = 0;
    for (gboolean exact = TRUE; result == STEP_DONE && count < UNWIND_MAX_FRAMES;) {
        Place *place = &places[count];
        place->exact = exact;
        if (!spaces_find_code(spaces, snapshot->pid, registers.values[SNAPSHOT_RIP], place)) {
            count += exact; /* a return address that leads to no code is not one */
            break;
        }
        count++;
        guint64 sp = registers.values[SNAPSHOT_RSP];
        exact = is_signal_return(place);
        place->exact |= exact;
        result = exact ? step_signal(&walk, &registers) : step(&walk, place, &registers);
        /* Only a signal's own stack may lie above the one that it interrupted. */
        if (result == STEP_DONE && !exact && registers.values[SNAPSHOT_RSP] < sp + !place->exact)
            result = STEP_FAILED;
    }
    *cut = result != STEP_OUTERMOST;
    return count;
}
