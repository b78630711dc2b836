/* The same for kernels without bpf_find_vma. Before Linux 5.13 they refuse a program that so much
 * as names a callback, even in dead code. */
#define WITHOUT_CALLBACKS
#include "collect/sched/pauses.bpf.c" /* NOLINT(bugprone-suspicious-include) */
