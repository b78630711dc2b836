#include "base/error.h"

#include "base/intern.h"

#include <errno.h>

gboolean error_set(GError **error, ErrorCode code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(WHYLOCK_ERROR, code, format, args));
    va_end(args);
    return FALSE;
}

void error_split(const GError *error, const char **problem, const char **remedy)
{
    g_autofree char *line = g_strndup(error->message, strcspn(error->message, "\n"));
    char *gap = strstr(line, "; ");
    *remedy = gap ? intern_text(gap + strlen("; ")) : NULL;
    if (gap)
        *gap = '\0';
    *problem = intern_text(line);
}

ErrorCode error_code_of_errno(int number)
{
    if (number == EPERM || number == EACCES)
        return ERROR_DENIED;
    if (number == ENOSYS || number == EOPNOTSUPP)
        return ERROR_UNSUPPORTED;
    return number == ESRCH ? ERROR_GONE : ERROR_FAILED;
}
