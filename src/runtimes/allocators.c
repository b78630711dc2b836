/* The locks of malloc, in glibc and in the libraries that replace it. */
#include "runtimes/runtime.h"

static const LockRule allocators_rules[] = {
    LOCKS("*malloc_mutex_lock*|*/libjemalloc.so*", "jemalloc", KIND_MALLOC,
          .name = "jemalloc lock"),
    LOCKS("tcmalloc::*|*/libtcmalloc*.so*", "tcmalloc", KIND_MALLOC, .name = "tcmalloc lock"),
    LOCKS("malloc|calloc|realloc|free|cfree|memalign|posix_memalign|aligned_alloc|malloc_trim|"
          "malloc_stats|malloc_info|"
          "mallinfo*|libc_malloc*|libc_calloc|libc_realloc|libc_free|libc_memalign|int_malloc|"
          "int_free*|int_realloc|mid_memalign|arena_get*|reused_arena|tcache_*|operator new*|"
          "operator delete*",
          "glibc", KIND_MALLOC),
    {0},
};

const Runtime runtime_allocators = {
    .name = "malloc",
    .rules = allocators_rules,
};
