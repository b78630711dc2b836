/* `whylock __guard`: see collect/watch/guard.h. */
#include "collect/watch/guard.h"
#include "cli/commands.h"

int command_guard(G_GNUC_UNUSED int argc, G_GNUC_UNUSED char **argv, GError **error)
{
    return guard_run(error) ? STATUS_DONE : STATUS_FAILED;
}
