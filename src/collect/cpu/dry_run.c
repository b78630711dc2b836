#include "collect/cpu/dry_run.h"

#include "model/resource.h"

#define PAGE_BYTES 4096
#define MAX_CACHED_EFFECTS 32768
#define LOWEST_ADDRESS 4096
#define STACK_BELOW_BYTES (16 << 10) /* of the sampled stack pointer */
#define STACK_ABOVE_BYTES (64 << 10)
#define HELD_BYTES 16 /* a lock's word, and the owner and counts that change with it */
#define WORD_BYTES 8

typedef struct {
    Resource key;
    gboolean valid;
    Effect effect;
} Decoded;

struct DryRunCache {
    Target *target;
    GHashTable *effects; /* set of Decoded */
};

DryRunCache *dry_run_new_cache(Target *target)
{
    DryRunCache *cache = g_new(DryRunCache, 1);
    *cache =
        (DryRunCache){target, g_hash_table_new_full(resource_hash, resource_equal, g_free, NULL)};
    return cache;
}

void dry_run_free_cache(DryRunCache *cache)
{
    g_hash_table_unref(cache->effects);
    g_free(cache);
}

void dry_run_trim_cache(DryRunCache *cache)
{
    if (g_hash_table_size(cache->effects) > MAX_CACHED_EFFECTS)
        g_hash_table_remove_all(cache->effects);
}

static gboolean read_memory(const DryRun *run, guint64 address, void *into, gsize bytes)
{
    return address >= LOWEST_ADDRESS &&
           target_read(run->cache->target, run->snapshot->pid, address, into, bytes);
}

const Effect *dry_run_effect_at(const DryRun *run, guint64 address)
{
    Resource key = {.pid = run->snapshot->pid, .id = address};
    Decoded *decoded = g_hash_table_lookup(run->cache->effects, &key);
    if (!decoded) {
        guint8 code[INSTRUCTION_MAX_BYTES];
        gsize bytes = sizeof code;
        if (!read_memory(run, address, code, bytes)) {
            bytes = MIN(bytes, PAGE_BYTES - address % PAGE_BYTES);
            bytes = read_memory(run, address, code, bytes) ? bytes : 0;
        }
        decoded = g_new(Decoded, 1);
        decoded->key = key;
        decoded->valid = instruction_effect(code, bytes, address, &decoded->effect);
        g_hash_table_add(run->cache->effects, decoded);
    }
    return decoded->valid ? &decoded->effect : NULL;
}

void dry_run_clear(DryRun *run)
{
    g_queue_clear_full(&run->forks, g_free);
    g_clear_pointer(&run->forked, g_hash_table_unref);
}

Path dry_run_first_path(const DryRun *run)
{
    Path path = {.pc = run->snapshot->registers[SNAPSHOT_PC]};
    for (guint reg = 0; reg < SNAPSHOT_REGISTERS; reg++)
        if (run->snapshot->known >> reg & 1)
            path.registers[reg] = (Value){run->snapshot->registers[reg], 0, VALUE_PASSING};
    return path;
}

gboolean dry_run_next_path(DryRun *run, Path *path)
{
    g_autofree Path *next = run->steps_left > 0 ? g_queue_pop_head(&run->forks) : NULL;
    if (next)
        *path = *next;
    return next != NULL;
}

static Value narrowed(Value value, guint bytes)
{
    if (bytes && bytes < WORD_BYTES)
        value.number &= (G_GUINT64_CONSTANT(1) << 8 * bytes) - 1;
    return value;
}

static Value place_of(const Path *path, const Operand *operand)
{
    if (operand->type == OPERAND_THREAD_LOCAL)
        return (Value){.origin = DRY_RUN_OWN};
    Value place = {operand->value, 0, VALUE_PASSING};
    const int parts[][2] = {{operand->index, operand->scale}, {operand->reg, 1}};
    for (guint i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (parts[i][0] < 0)
            continue;
        const Value *part = &path->registers[parts[i][0]];
        place.number += part->number * parts[i][1];
        place.certainty = MIN(place.certainty, part->certainty);
        place.origin = part->origin ? part->origin : place.origin;
    }
    return place;
}

static gboolean is_on_stack(const DryRun *run, guint64 address)
{
    return address + STACK_BELOW_BYTES - run->snapshot->registers[SNAPSHOT_SP] <
               STACK_BELOW_BYTES + STACK_ABOVE_BYTES &&
           address != run->held;
}

guint64 dry_run_address(const DryRun *run, const Path *path, const Operand *operand)
{
    if (operand->type < OPERAND_MEMORY)
        return DRY_RUN_NOWHERE;
    Value place = place_of(path, operand);
    if (!place.certainty)
        return place.origin == DRY_RUN_OWN ? DRY_RUN_OWN : DRY_RUN_SOMEWHERE;
    if (place.number < LOWEST_ADDRESS)
        return DRY_RUN_SOMEWHERE;
    return is_on_stack(run, place.number) ? DRY_RUN_OWN : place.number;
}

static Value load_from_stack(const DryRun *run, const Path *path, guint64 address, guint bytes)
{
    for (guint i = 0; i < path->slot_count; i++)
        if (path->slots[i].address == address)
            return narrowed(path->slots[i].value, bytes);
    const Snapshot *snapshot = run->snapshot;
    guint64 offset = address - snapshot->registers[SNAPSHOT_SP];
    Value value = {.certainty = VALUE_PASSING};
    /* A function that calls none keeps its variables below the stack pointer, outside the copy. */
    if (snapshot->stack && offset < snapshot->stack_bytes &&
        offset + bytes <= snapshot->stack_bytes)
        memcpy(&value.number, snapshot->stack + offset, bytes);
    else if ((snapshot->stack && (gint64)offset >= 0) ||
             !read_memory(run, address, &value.number, bytes))
        value.certainty = VALUE_UNKNOWN;
    return value;
}

static void store_on_stack(Path *path, guint64 address, Value value)
{
    guint slot = 0, lowest = 0;
    for (; slot < path->slot_count && path->slots[slot].address != address; slot++)
        lowest = path->slots[slot].address < path->slots[lowest].address ? slot : lowest;
    if (slot == DRY_RUN_SLOTS)
        slot = lowest;
    path->slot_count = MAX(path->slot_count, slot + 1);
    path->slots[slot].address = address;
    path->slots[slot].value = value;
}

static gboolean is_held(const DryRun *run, guint64 address)
{
    return run->held && address - run->held < (run->held < LOWEST_ADDRESS ? 1 : HELD_BYTES);
}

Value dry_run_value(const DryRun *run, const Path *path, const Operand *operand)
{
    if (operand->type == OPERAND_CONSTANT)
        return (Value){operand->value, 0, VALUE_FIRM};
    if (operand->type == OPERAND_REGISTER)
        return narrowed(path->registers[operand->reg], operand->bytes);
    Value value = {.origin = dry_run_address(run, path, operand)};
    if (value.origin == DRY_RUN_NOWHERE || operand->bytes > WORD_BYTES)
        return value;
    Value place = place_of(path, operand);
    if (value.origin == DRY_RUN_OWN && place.certainty)
        return load_from_stack(run, path, place.number, operand->bytes);
    /* Without a held lock only pointers matter, and each read is a syscall. */
    if (!is_held(run, value.origin) && (run->held || operand->bytes == WORD_BYTES) &&
        read_memory(run, value.origin, &value.number, operand->bytes))
        value.certainty = run->held ? VALUE_FIRM : VALUE_PASSING;
    return value;
}

static void assign(const DryRun *run, Path *path, const Operand *operand, Value value)
{
    if (operand->type == OPERAND_REGISTER) {
        path->registers[operand->reg] = narrowed(value, operand->bytes);
    } else if (operand->type == OPERAND_MEMORY) {
        Value place = place_of(path, operand);
        if (place.certainty && is_on_stack(run, place.number))
            store_on_stack(path, place.number, value);
    }
}

static Value combine(const DryRun *run, Operation operation, Value a, Value b)
{
    Value result = {.origin = !a.origin || is_held(run, b.origin) ? b.origin : a.origin,
                    .certainty = MIN(a.certainty, b.certainty)};
    switch (operation) {
    case OPERATION_ADD:
    case OPERATION_SUBTRACT:
        result.number = operation == OPERATION_ADD ? a.number + b.number : a.number - b.number;
        result.certainty = MIN(result.certainty, VALUE_PASSING);
        break;
    case OPERATION_COMPARE:
        result.number = a.number - b.number;
        break;
    case OPERATION_AND:
    case OPERATION_TEST:
        result.number = a.number & b.number;
        break;
    case OPERATION_SHIFT_LEFT:
        result.number = a.number << b.number % 64;
        result.certainty = MIN(result.certainty, VALUE_PASSING);
        break;
    default:
        result.certainty = VALUE_UNKNOWN;
    }
    return result;
}

static void compute(const DryRun *run, Path *path, const Effect *effect)
{
    Operation operation = effect->operation;
    gboolean replaces = operation == OPERATION_MOVE || operation == OPERATION_ADDRESS;
    Value old = replaces ? (Value){0} : dry_run_value(run, path, &effect->to);
    Value given = operation == OPERATION_ADDRESS ? place_of(path, &effect->from)
                                                 : dry_run_value(run, path, &effect->from);
    Value result =
        replaces ? given : narrowed(combine(run, operation, old, given), effect->to.bytes);
    if (effect->reads_flags)
        result.origin = path->flags.origin;
    for (guint64 left = effect->changed; left; left &= left - 1)
        path->registers[g_bit_nth_lsf(left, -1)] = (Value){0};

    gboolean fails = effect->atomic && is_held(run, old.origin);
    if (operation == OPERATION_EXCHANGE || operation == OPERATION_FETCH_ADD) {
        /* A lock that is held has in its word what every taker writes there. */
        Value found = fails && operation == OPERATION_EXCHANGE ? given : (Value){0};
        found.origin = old.origin;
        assign(run, path, &effect->from, found);
    } else if (operation == OPERATION_COMPARE_EXCHANGE) {
        path->registers[effect->expected] = (Value){.origin = old.origin};
        result = (Value){1, old.origin, fails ? VALUE_FIRM : VALUE_UNKNOWN};
    } else if (operation == OPERATION_SYSCALL) {
        path->registers[SNAPSHOT_SYSCALL] = (Value){.certainty = VALUE_FIRM};
    }
    if (effect->sets_flags || operation == OPERATION_COMPARE_EXCHANGE) {
        path->flags = replaces ? (Value){0} : result;
        path->compared = result.origin == old.origin ? given.origin : old.origin;
        path->against_constant =
            operation != OPERATION_COMPARE || effect->from.type == OPERAND_CONSTANT;
    }
    if (operation != OPERATION_COMPARE && operation != OPERATION_TEST &&
        (effect->stores ||
         (effect->to.type == OPERAND_REGISTER && effect->changed >> effect->to.reg & 1)))
        assign(run, path, &effect->to, result);
}

static void push(Path *path, Value value)
{
    path->registers[SNAPSHOT_SP].number -= WORD_BYTES;
    store_on_stack(path, path->registers[SNAPSHOT_SP].number, value);
}

static Value pop(const DryRun *run, Path *path)
{
    Value value = load_from_stack(run, path, path->registers[SNAPSHOT_SP].number, WORD_BYTES);
    path->registers[SNAPSHOT_SP].number += WORD_BYTES;
    return value;
}

static guint64 scrambled(guint64 address)
{
    return address * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15);
}

static gboolean branch(DryRun *run, Path *path, const Effect *effect)
{
    if (effect->condition != BRANCH_IF_OTHER && path->flags.certainty == VALUE_FIRM) {
        if ((path->flags.number == 0) == (effect->condition == BRANCH_IF_ZERO))
            path->pc = effect->instruction.target;
        return TRUE;
    }
    if (!run->forked)
        run->forked = g_hash_table_new(NULL, NULL);
    guint64 place = scrambled(scrambled(path->pc) + path->marks) + path->calls;
    if (g_hash_table_add(run->forked, GSIZE_TO_POINTER(place))) {
        g_queue_push_tail(&run->forks, g_memdup2(path, sizeof *path));
        path->pc = effect->instruction.target;
        g_queue_push_tail(&run->forks, g_memdup2(path, sizeof *path));
    }
    return FALSE;
}

static gboolean go_to(Path *path, Value destination)
{
    path->pc = destination.number;
    return destination.certainty && path->registers[SNAPSHOT_SP].certainty;
}

gboolean dry_run_step(DryRun *run, Path *path, const Effect *effect)
{
    if (run->steps_left-- <= 0)
        return FALSE;
    path->steps++;
    path->pc += effect->instruction.length;
    Value value;
    switch (effect->instruction.kind) {
    case INSTRUCTION_TRAP:
        return FALSE;
    case INSTRUCTION_BRANCH:
        return branch(run, path, effect);
    case INSTRUCTION_JUMP:
        return go_to(path, dry_run_value(run, path, &effect->to));
    case INSTRUCTION_CALL:
        value = dry_run_value(run, path, &effect->to);
        path->calls += scrambled(path->pc);
        push(path, (Value){path->pc, 0, VALUE_FIRM});
        return go_to(path, value);
    case INSTRUCTION_RETURN:
        value = pop(run, path);
        path->calls -= scrambled(value.number);
        return go_to(path, value);
    case INSTRUCTION_PUSH:
        push(path, dry_run_value(run, path, &effect->to));
        return TRUE;
    case INSTRUCTION_POP:
        assign(run, path, &effect->to, pop(run, path));
        return TRUE;
    case INSTRUCTION_LEAVE:
        path->registers[SNAPSHOT_SP] = path->registers[SNAPSHOT_FP];
        path->registers[SNAPSHOT_FP] = pop(run, path);
        return TRUE;
    default:
        compute(run, path, effect);
        return TRUE;
    }
}

void dry_run_skip_call(Path *path, const Effect *call)
{
    path->pc += call->instruction.length;
    path->flags = (Value){0};
    for (guint reg = 0; reg < SNAPSHOT_REGISTERS; reg++)
        if (reg != SNAPSHOT_SP && !(REGISTERS_PRESERVED >> reg & 1))
            path->registers[reg] = (Value){0};
}

Snapshot dry_run_snapshot(const DryRun *run, const Path *path)
{
    Snapshot then = *run->snapshot;
    then.known = REGISTER_BIT(SNAPSHOT_PC);
    for (guint reg = 0; reg < SNAPSHOT_REGISTERS; reg++) {
        then.registers[reg] = reg == SNAPSHOT_PC ? path->pc : path->registers[reg].number;
        then.known |= path->registers[reg].certainty ? REGISTER_BIT(reg) : 0;
    }
    gsize popped =
        MIN(then.registers[SNAPSHOT_SP] - run->snapshot->registers[SNAPSHOT_SP], then.stack_bytes);
    if (then.stack) {
        then.stack += popped;
        then.stack_bytes -= popped;
    }
    return then;
}
