/* The one error domain. A message says what failed, on what, and what to do about it. */
#pragma once

#include <glib.h>

#define WHYLOCK_ERROR (g_quark_from_static_string("whylock"))

typedef enum {
    ERROR_FAILED,
    ERROR_USAGE,       /* the command line is wrong: exit status 2 */
    ERROR_DENIED,      /* more privileges would help */
    ERROR_UNSUPPORTED, /* the kernel or a program lacks something */
    ERROR_GONE,        /* the process or thread has exited */
} ErrorCode;

/* Sets the error and returns FALSE. */
gboolean error_set(GError **error, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

ErrorCode error_code_of_errno(int number);
