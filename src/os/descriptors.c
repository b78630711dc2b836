#include "os/descriptors.h"

#include <glib.h>
#include <sys/resource.h>

int descriptors_raise(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    return (int)MIN(limit.rlim_cur, G_MAXINT);
}
