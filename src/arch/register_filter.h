/* Keeps gdbserver from writing to the target's floating-point and vector registers.
 *
 * gdbserver writes all of a thread's registers back after every stop, changed or not. Version 13
 * assumes Intel's XSAVE layout, and so garbles AVX-512 registers on AMD's processors, where
 * libc's memcpy keeps data in them. On arm64 there is nothing to prevent. */
#pragma once

#include <glib.h>

/* From now on those writes succeed and do nothing, in this process and in all that it starts. */
gboolean register_filter_raise(GError **error);
