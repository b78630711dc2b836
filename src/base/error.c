#include "base/error.h"

#include <errno.h>

gboolean error_set(GError **error, ErrorCode code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(WHYLOCK_ERROR, code, format, args));
    va_end(args);
    return FALSE;
}

ErrorCode error_code_of_errno(int number)
{
    if (number == EPERM || number == EACCES)
        return ERROR_DENIED;
    if (number == ENOSYS || number == EOPNOTSUPP)
        return ERROR_UNSUPPORTED;
    return number == ESRCH ? ERROR_GONE : ERROR_FAILED;
}
