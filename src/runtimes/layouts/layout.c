#include "runtimes/layouts/layout.h"

#include <string.h>

gboolean layout_parse(const SleptWord *word, LockState *state)
{
    static gboolean (*const layouts[])(const SleptWord *, LockState *) = {
        layout_glibc, layout_libstdcxx, layout_musl, layout_old_glibc};
    for (gsize i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (layouts[i](word, state) && state->owner <= LAYOUT_MAX_TID)
            return TRUE;
    *state = (LockState){0};
    return FALSE;
}

void layout_copy(const SleptWord *word, gsize offset_bytes, void *into, gsize bytes)
{
    memcpy(into, word->memory + LAYOUT_BEFORE_BYTES - offset_bytes, bytes);
}

void layout_set_owner(LockState *state, gsize offset_bytes, guint32 mask, guint32 field)
{
    state->owner_address = state->address + offset_bytes;
    state->owner_mask = mask;
    state->owner = field & mask;
}
