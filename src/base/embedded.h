/* Files built into the binary by cmake/Embed.cmake. EMBEDDED(futex_bpf_o) declares the contents of
 * futex.bpf.o as embedded_futex_bpf_o, followed by a NUL that embedded_futex_bpf_o_bytes omits. */
#pragma once

#include <stddef.h>

#define EMBEDDED(name)                                                                             \
    extern const char embedded_##name[];                                                           \
    extern const size_t embedded_##name##_bytes
