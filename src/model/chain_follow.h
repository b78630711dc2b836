/* The one way to copy a chain, in BPF and in whylock. The includer defines
 * chain_read(context, address), which gives a word, or 0. */
#pragma once

#include "model/chain_abi.h"

/* The innermost link, given the word at top_at. */
static inline __attribute__((always_inline)) __u64
chain_first(void *context, const struct chain_recipe *recipe, __u64 top)
{
    return top && recipe->indirect ? chain_read(context, top + recipe->inner_at) : top;
}

/* Copies the list of the thread whose own struct is at `thread`. */
static inline __attribute__((always_inline)) void chain_follow(void *context,
                                                               const struct chain_recipe *recipe,
                                                               __u64 thread,
                                                               struct chain_copy *copy)
{
    copy->top = chain_read(context, thread + recipe->top_at);
    __u64 link = chain_first(context, recipe, copy->top);
    copy->count = 0;
    for (__u32 i = 0; i < CHAIN_MAX_LINKS && link; i++) {
        copy->links[i].address = link;
        for (__u32 field = 0; field < CHAIN_FIELDS; field++)
            copy->links[i].fields[field] = chain_read(context, link + recipe->field_at[field]);
        link = chain_read(context, link + recipe->previous_at);
        copy->count = i + 1;
    }
}
