/* Names of syscalls. Their numbers differ from one processor to the other, so only names are saved.
 */
#pragma once

/* An interned name; "syscall_N" for a number newer than the build's headers. */
const char *syscall_name_of(long number);

/* The reverse. A syscall that this processor lacks gets a number that no real one
 * has. */
int syscall_number_of(const char *name);
