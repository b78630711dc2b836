# Turns the kernel headers' syscall numbers into the table of arch/syscall_name.c.
find_file(UNISTD_64 asm/unistd_64.h REQUIRED)
file(STRINGS ${UNISTD_64} defines REGEX "^#define __NR_")
list(TRANSFORM defines REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "[\\2] = \"\\1\",")
list(JOIN defines "\n" rows)
file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/generated/syscall_names.inc CONTENT "${rows}\n")
