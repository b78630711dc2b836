#include "cli/overwrite.h"

#include "base/error.h"
#include "cli/output.h"

#include <sys/stat.h>

gboolean overwrite_check(const char *output, char *const *inputs, GError **error)
{
    struct stat written, input;
    if (output_is_stdout(output) || stat(output, &written) != 0 || !S_ISREG(written.st_mode))
        return TRUE;
    for (; *inputs; inputs++)
        if (stat(g_str_equal(*inputs, "-") ? "/dev/stdin" : *inputs, &input) == 0 &&
            input.st_dev == written.st_dev && input.st_ino == written.st_ino)
            return error_set(error, ERROR_USAGE, "-o would replace the input %s; give another name",
                             g_str_equal(*inputs, "-") ? "on stdin" : *inputs);
    return TRUE;
}
