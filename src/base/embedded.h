/* Files built into the binary by cmake/Embed.cmake. EMBEDDED(whylock_stp) declares the contents of
 * whylock.stp as embedded_whylock_stp, followed by a NUL that embedded_whylock_stp_bytes omits. */
#pragma once

#include <stddef.h>

#define EMBEDDED(name)                                                                             \
    extern const char embedded_##name[];                                                           \
    extern const size_t embedded_##name##_bytes
