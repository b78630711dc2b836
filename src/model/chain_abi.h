/* An interpreter may keep a thread's frames in a linked list on the heap, where they are gone a
 * moment after a sample. A recipe says how to copy that list along with the stack. It is empty for
 * a runtime with no such list. Shared with BPF.
 */
#pragma once

#include <linux/types.h>

#define CHAIN_MAX_LINKS 120
#define CHAIN_MAX_THREADS 1024
#define CHAIN_FIELDS 3

/* Each `_at` is the offset of a pointer or word in the struct that the line before leads to. */
struct chain_recipe {
    __u64 root;       /* the address of a pointer to the interpreter */
    __u32 threads_at; /* its first thread */
    __u32 next_at;    /* a thread's successor */
    __u32 id_at;      /* its pthread_self() */
    __u32 top_at;     /* its innermost link, or with `indirect` what holds that */
    __u32 indirect;
    __u32 inner_at;
    __u32 previous_at;            /* a link's caller */
    __u32 field_at[CHAIN_FIELDS]; /* the first is the frame's function */
    __u64 lock_start,
        lock_bytes; /* the interpreter's own lock, whatever its futex calls look like */
};

struct chain_link {
    __u64 address;
    __u64 fields[CHAIN_FIELDS];
};

struct chain_copy {
    __u64 top; /* the word at top_at */
    __u64 count;
    struct chain_link links[CHAIN_MAX_LINKS];
};
