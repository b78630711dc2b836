#include "collect/lock_owner.h"

#include "runtimes/layouts/descriptor.h"

#define PAGE_BYTES 4096

gboolean lock_owner_copy(Target *target, int pid, guint64 address, const FutexCall *call,
                         SleptWord *word)
{
    *word = (SleptWord){.address = address, .call = *call};
    guint64 start = address - LAYOUT_BEFORE_BYTES, page = address - address % PAGE_BYTES;
    if (target_read(target, pid, start, word->memory, LAYOUT_BYTES))
        return TRUE;
    /* A lock may lie at the very start or end of a mapping. */
    guint64 from = MAX(start, page), to = MIN(start + LAYOUT_BYTES, page + PAGE_BYTES);
    return page && from < to &&
           target_read(target, pid, from, word->memory + (from - start), to - from);
}

gboolean lock_owner_parse(Target *target, int pid, const SleptWord *word, LockState *state)
{
    if (!layout_parse(word, state))
        return FALSE;
    if (!state->owner_descriptor)
        return TRUE;
    int tid = descriptor_tid(target, pid, state->owner_descriptor);
    if (tid < 0)
        *state = (LockState){0};
    else
        state->owner = tid;
    return tid >= 0;
}

gboolean lock_owner_read(Target *target, int pid, guint64 word, const FutexCall *call,
                         LockOwner *owner)
{
    SleptWord copy;
    LockState state;
    if (!lock_owner_copy(target, pid, word, call, &copy) || !layout_parse(&copy, &state) ||
        !state.owner || state.doubtful)
        return FALSE;
    *owner = (LockOwner){
        .kind = state.kind,
        .address = state.address,
        .field = {.address = state.owner_address, .mask = state.owner_mask, .value = state.owner},
        .contended = state.contended,
    };
    ThreadId thread = target_find_thread(target, pid, (int)state.owner);
    /* A private lock that names another process's thread was copied, locked, by fork. */
    if (state.shared || thread.pid == pid)
        owner->thread = thread;
    return TRUE;
}
