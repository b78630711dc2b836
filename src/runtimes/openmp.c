/* The OpenMP runtimes of GCC and LLVM. */
#include "runtimes/runtime.h"

static const LockRule openmp_rules[] = {
    LOCKS("GOMP_critical_*|GOMP_atomic_*|omp_*set_*lock*|gomp_mutex_*|kmpc_*critical*|kmpc_*set_*"
          "lock",
          "openmp", KIND_MUTEX),
    LOCKS("kmpc_*barrier*", "openmp", KIND_BARRIER, PER_THREAD),
    /* All its other waits are for the rest of a team, or for the next parallel region. */
    LOCKS("*/libgomp.so*|gomp_*barrier_wait*", "openmp", KIND_BARRIER),
    {0},
};

const Runtime runtime_openmp = {
    .name = "openmp",
    .rules = openmp_rules,
};
