/* Go's runtime. */
#include "runtimes/runtime.h"

static const LockRule go_rules[] = {
    LOCKS("runtime.lock2|runtime.unlock2*", "go", KIND_MUTEX, PER_THREAD,
          .name = "Go runtime locks"),
    LOCKS("runtime.futex*", "go", KIND_UNKNOWN, PER_THREAD, .name = "Go scheduler", .idle = TRUE),
    {0},
};

const Runtime runtime_go = {
    .name = "go",
    .rules = go_rules,
    .caveat =
        "This is a Go program. A goroutine waits for a sync.Mutex or a channel without a futex, so "
        "only the runtime's own locks show here. Go's mutex and block profiles show the rest.",
};
