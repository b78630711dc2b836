#include "symbols/unwind.h"

#include "arch/context.h"
#include "base/clock.h"
#include "symbols/codewalk.h"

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
} Unwinder;

static gboolean read_copy(StackReader *reader, guint64 address, guint64 *word)
{
    const Snapshot *snapshot = ((Unwinder *)reader)->snapshot;
    guint64 offset = address - snapshot->registers[SNAPSHOT_SP];
    if (offset >= snapshot->stack_bytes || snapshot->stack_bytes - offset < sizeof *word)
        return FALSE;
    memcpy(word, snapshot->stack + offset, sizeof *word);
    return TRUE;
}

static gboolean read_live(StackReader *reader, guint64 address, guint64 *word)
{
    Unwinder *unwinder = (Unwinder *)reader;
    guint64 offset = address % PAGE_BYTES, page = address - offset;
    if (!page || offset % sizeof *word)
        return FALSE;
    if (page != unwinder->page_address) {
        gboolean read = target_read(unwinder->target, unwinder->snapshot->pid, page, unwinder->page,
                                    PAGE_BYTES);
        unwinder->page_address = read ? page : 0;
        if (!read)
            return FALSE;
    }
    memcpy(word, unwinder->page + offset, sizeof *word);
    return TRUE;
}

static gboolean read_word(Unwinder *unwinder, guint64 address, guint64 *word)
{
    return unwinder->reader.read(&unwinder->reader, address, word);
}

static gboolean has_code(const ElfFile *file, guint64 address, const KnownCode *code)
{
    const guint8 *found = file ? elffile_at(file, address, code->length) : NULL;
    return found && memcmp(found, code->bytes, code->length) == 0;
}

static gboolean is_signal_return(const Place *place)
{
    return place->module &&
           has_code(module_file(place->module), place->address, &context_signal_return);
}

static Step step_signal(Unwinder *unwinder, Registers *registers)
{
    guint64 sp = registers->values[SNAPSHOT_SP];
    for (guint number = 0; number < SNAPSHOT_REGISTERS; number++)
        if (!read_word(unwinder, sp + context_signal_offset(number), &registers->values[number]))
            return STEP_FAILED;
    registers->known = SNAPSHOT_ALL_KNOWN;
    return STEP_DONE;
}

/* Whatever was inferred rather than read from a table must pass this. */
static gboolean is_return_address(Unwinder *unwinder, guint64 address, Place *place)
{
    *place = (Place){0};
    if (!spaces_find_code(unwinder->spaces, unwinder->snapshot->pid, address, place))
        return FALSE;
    const ElfFile *file = place->module ? module_file(place->module) : NULL;
    Instruction call;
    return !file || codewalk_call_before(file, place->address, &call) || is_signal_return(place);
}

static Step accept_if_plausible(Unwinder *unwinder, Step result, const Registers *caller,
                                Registers *registers)
{
    Place place;
    if (result != STEP_DONE || !is_return_address(unwinder, caller->values[SNAPSHOT_PC], &place))
        return STEP_FAILED;
    *registers = *caller;
    return STEP_DONE;
}

static Step step_rule(Unwinder *unwinder, const UnwindRule *rule, Registers *registers)
{
    if (rule->from_table)
        return unwind_rule_step(rule, registers, &unwinder->reader);
    Registers caller = *registers;
    return accept_if_plausible(unwinder, unwind_rule_step(rule, &caller, &unwinder->reader),
                               &caller, registers);
}

static Step step_frame_pointer(Unwinder *unwinder, Registers *registers)
{
    static const UnwindRule chain = {.caller_sp = {TRUE, SNAPSHOT_FP, 16},
                                     .saved[SNAPSHOT_FP] = {TRUE, SNAPSHOT_FP, 0},
                                     .saved[SNAPSHOT_RETURN] = {TRUE, SNAPSHOT_FP, 8}};
    if (registers->values[SNAPSHOT_FP] < registers->values[SNAPSHOT_SP])
        return STEP_FAILED;
    /* Nothing says where such a frame keeps the other registers. */
    registers->known &=
        REGISTER_BIT(SNAPSHOT_FP) | REGISTER_BIT(SNAPSHOT_SP) | REGISTER_BIT(SNAPSHOT_PC);
    return step_rule(unwinder, &chain, registers);
}

/* /proc gives only sp and pc, but the tables of code with frame pointers count from that. */
static Step step_without_fp(Unwinder *unwinder, const Place *place, Registers *registers)
{
    const UnwindRule *rule = module_rule(place);
    if (!rule || !rule->frame_pointer.known)
        return STEP_FAILED;
    Registers caller = *registers;
    registers_set(&caller, SNAPSHOT_FP, caller.values[SNAPSHOT_SP] + rule->frame_pointer.offset);
    Step result = ehframe_step(module_ehframe(place->module), module_instruction(place), &caller,
                               &unwinder->reader);
    return accept_if_plausible(unwinder, result, &caller, registers);
}

/* Where musl, which has no tables to say so, starts the process and its threads. */
static gboolean is_thread_start(const Place *place)
{
    const ElfFile *file = place->module ? module_file(place->module) : NULL;
    if (!file)
        return FALSE;
    GElf_Ehdr header;
    return has_code(file, place->address - context_thread_call.length, &context_thread_call) ||
           (gelf_getehdr(file->elf, &header) && header.e_entry &&
            place->address - header.e_entry < ENTRY_CODE_BYTES);
}

/* What those call never returns, and may have no symbol, so that its code tells nothing. */
static Step step_to_thread_start(Unwinder *unwinder, Registers *registers)
{
    guint64 slot = registers->values[SNAPSHOT_SP], word;
    for (int i = 0; i < START_FRAME_WORDS && read_word(unwinder, slot, &word); i++, slot += 8) {
        Place place;
        if (!is_return_address(unwinder, word, &place))
            continue;
        if (!is_thread_start(&place))
            break;
        registers_set(registers, SNAPSHOT_PC, word);
        registers_set(registers, SNAPSHOT_SP, slot + 8);
        return STEP_DONE;
    }
    return STEP_FAILED;
}

static Step step(Unwinder *unwinder, const Place *place, Registers *registers)
{
    EhFrame *table = place->module ? module_ehframe(place->module) : NULL;
    if (!table)
        return step_frame_pointer(unwinder, registers);
    Step result = ehframe_step(table, module_instruction(place), registers, &unwinder->reader);
    if (result == STEP_FAILED && !registers_has(registers, SNAPSHOT_FP))
        return step_without_fp(unwinder, place, registers);
    if (result != STEP_NO_RULE)
        return result;
    if (is_thread_start(place))
        return STEP_OUTERMOST;
    const UnwindRule *rule = module_rule(place);
    result = rule ? step_rule(unwinder, rule, registers) : STEP_FAILED;
    if (result == STEP_FAILED)
        result = step_to_thread_start(unwinder, registers);
    return result == STEP_FAILED ? step_frame_pointer(unwinder, registers) : result;
}

static Step step_native(Unwinder *unwinder, Walk *walk, guint depth, Registers *registers,
                        gboolean *exact)
{
    Place place = {.exact = *exact};
    gboolean found = spaces_find_code(unwinder->spaces, walk->snapshot->pid,
                                      registers->values[SNAPSHOT_PC], &place);
    if (!found && !*exact) /* a return address that leads to no code is not one */
        return STEP_FAILED;
    *exact = found && is_signal_return(&place);
    place.exact |= *exact;
    walk->frames[walk->count++] =
        (WalkFrame){.frame = {.module = place.module ? module_path(place.module) : NULL,
                              .offset = place.address,
                              .exact = place.exact},
                    .registers = *registers,
                    .module = place.module,
                    .depth = depth};
    if (!found)
        return STEP_FAILED;
    return *exact ? step_signal(unwinder, registers) : step(unwinder, &place, registers);
}

static Step step_hosted(const GArray *hosted, Walk *walk, Registers *registers, gboolean *exact)
{
    for (guint i = 0; i < hosted->len; i++) {
        const Hosted *each = &g_array_index(hosted, Hosted, i);
        Step result = each->reader->step ? each->reader->step(each->state, walk, registers, *exact)
                                         : STEP_NO_RULE;
        if (result != STEP_NO_RULE) {
            *exact = FALSE;
            return result;
        }
    }
    return STEP_NO_RULE;
}

void unwind_walk(Spaces *spaces, Hosts *hosts, Target *target, const Snapshot *snapshot, Walk *walk)
{
    Unwinder unwinder;
    unwinder.reader.read = snapshot->stack ? read_copy : read_live;
    unwinder.spaces = spaces;
    unwinder.target = target;
    unwinder.snapshot = snapshot;
    unwinder.page_address = 0;
    walk->snapshot = snapshot;
    walk->reader = &unwinder.reader;
    walk->count = 0;
    walk->lock = (StackLock){0};
    Registers registers = {.known = snapshot->known};
    memcpy(registers.values, snapshot->registers, sizeof registers.values);

    gint64 outer_ns = target_reuse_reads(target, snapshot->taken_ns ?: clock_now_ns());
    const GArray *hosted = hosts_of(hosts, snapshot->pid);
    Step result = STEP_DONE;
    gboolean exact = TRUE;
    for (guint depth = 0; result == STEP_DONE && MAX(depth, walk->count) < WALK_MAX_FRAMES;
         depth++) {
        guint64 least_sp = registers.values[SNAPSHOT_SP] + !exact;
        result = step_hosted(hosted, walk, &registers, &exact);
        if (result == STEP_NO_RULE)
            result = step_native(&unwinder, walk, depth, &registers, &exact);
        /* Only a signal's own stack may lie above the one that it interrupted. */
        if (result == STEP_DONE && !exact && registers.values[SNAPSHOT_SP] < least_sp)
            result = STEP_FAILED;
    }
    walk->cut = result != STEP_OUTERMOST;

    hosted = hosts_of(hosts, snapshot->pid); /* the walk may have come upon new code */
    for (guint i = 0; i < hosted->len; i++) {
        const Hosted *each = &g_array_index(hosted, Hosted, i);
        if (each->reader->finish)
            each->reader->finish(each->state, walk);
    }
    walk->reader = NULL;
    target_reuse_reads(target, outer_ns);
}
