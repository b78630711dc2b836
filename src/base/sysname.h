/* Names of x86-64 syscalls. */
#pragma once

/* An interned name; "syscall_N" for a number newer than the build's headers. */
const char *sysname_of(long number);
