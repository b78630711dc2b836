/* Names of x86-64 syscalls. */
#pragma once

/* An interned name; "syscall_N" for a number newer than the build's headers. */
const char *syscall_name_of(long number);
