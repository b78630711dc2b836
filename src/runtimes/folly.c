/* folly's locks. */
#include "runtimes/runtime.h"

static const LockRule folly_rules[] = {
    LOCKS("folly::SharedMutex*", "folly", KIND_RWLOCK),
    {0},
};

const Runtime runtime_folly = {
    .name = "folly",
    .rules = folly_rules,
};
