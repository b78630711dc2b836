#include "symbols/unwind.h"

#include <sys/ucontext.h>

#define PAGE_BYTES 4096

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

static Step step_frame_pointer(Walk *walk, Registers *registers)
{
    guint64 frame = registers->values[SNAPSHOT_RBP], outer_frame, return_address;
    if (!registers_has(registers, SNAPSHOT_RBP) || frame < registers->values[SNAPSHOT_RSP] ||
        !read_word(walk, frame, &outer_frame) || !read_word(walk, frame + 8, &return_address))
        return STEP_FAILED;
    *registers = (Registers){0};
    registers_set(registers, SNAPSHOT_RBP, outer_frame);
    registers_set(registers, SNAPSHOT_RSP, frame + 16);
    registers_set(registers, SNAPSHOT_RIP, return_address);
    return STEP_DONE;
}

static Step step(Walk *walk, const Place *place, Registers *registers)
{
    EhFrame *table = place->module ? module_ehframe(place->module) : NULL;
    Step result = table ? ehframe_step(table, module_instruction(place), registers, &walk->reader)
                        : STEP_NO_RULE;
    return result == STEP_NO_RULE ? step_frame_pointer(walk, registers) : result;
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
