/* The subcommands. argv[0] is the subcommand's name. Each returns the exit status, or sets the
 * error, which main prints and turns into status 1 or 2. */
#pragma once

#include <glib.h>

enum {
    STATUS_DONE,
    STATUS_FAILED,
    STATUS_USAGE,
    STATUS_OVER_LIMIT,
};

int command_investigate(int argc, char **argv, GError **error);
int command_record(int argc, char **argv, GError **error);
int command_report(int argc, char **argv, GError **error);
int command_diff(int argc, char **argv, GError **error);
int command_stacks(int argc, char **argv, GError **error);
int command_top(int argc, char **argv, GError **error);
int command_sched(int argc, char **argv, GError **error);
int command_syscalls(int argc, char **argv, GError **error);
int command_cpu(int argc, char **argv, GError **error);
int command_stalls(int argc, char **argv, GError **error);
int command_system(int argc, char **argv, GError **error);
int command_doctor(int argc, char **argv, GError **error);

/* Not for users: the process that guards a target while gdb watches it. */
int command_guard(int argc, char **argv, GError **error);
