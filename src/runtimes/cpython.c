/* CPython. */
#include "runtimes/runtime.h"

static const LockRule cpython_rules[] = {
    LOCKS("take_gil|drop_gil", "cpython", KIND_MUTEX, .scope = SCOPE_PROCESS, .name = "GIL"),
    {0},
};

const Runtime runtime_cpython = {
    .name = "cpython",
    .rules = cpython_rules,
    .modules = "python|python[23]*|libpython[23]*",
    .caveat = "This process has CPython in it. A futex trace shows the waiting for the GIL, but "
              "not Python "
              "frames, and "
              "threading.Lock is a semaphore, which is listed with the idle waits.",
};

const LockRule *rules_gil(void)
{
    return &cpython_rules[0];
}
