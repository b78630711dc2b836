/* The one way to copy a chain, in BPF and in whylock. The includer defines
 * chain_read(context, address), which gives a word, or 0. */
#pragma once

#include "model/chain_abi.h"

/* Copies the list of the thread whose own struct is at `thread`. */
static inline __attribute__((always_inline)) void chain_follow(void *context,
                                                               const struct chain_recipe *recipe,
                                                               __u64 thread,
                                                               struct chain_copy *copy)
{
    __u64 link = copy->top = chain_read(context, thread + recipe->top_at);
    if (link && recipe->indirect)
        link = chain_read(context, link + recipe->inner_at);
    copy->count = 0;
    for (__u32 i = 0; i < CHAIN_MAX_LINKS && link; i++) {
        copy->links[i].address = link;
        for (__u32 field = 0; field < CHAIN_FIELDS; field++)
            copy->links[i].fields[field] = chain_read(context, link + recipe->field_at[field]);
        link = chain_read(context, link + recipe->previous_at);
        copy->count = i + 1;
    }
}
