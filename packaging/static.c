/* Linked into the static binary alone. glibc would load modules of the host's, which are built for
 * another release of it, and can crash. */
#include <nss.h>
#include <stddef.h>

__attribute__((constructor)) static void read_accounts_from_files(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name */
void *__wrap_dlopen(__attribute__((unused)) const char *file, __attribute__((unused)) int mode)
{
    return NULL;
}
