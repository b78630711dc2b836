# Turns the kernel headers' syscall numbers into the table of arch/syscall_name.c.
execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E -include asm/unistd.h -x c /dev/null
                OUTPUT_VARIABLE macros)
string(REGEX MATCHALL "#define __NR_[a-z0-9_]+" defines "${macros}")
list(FILTER defines EXCLUDE REGEX "__NR_(syscalls|arch_specific_syscall)$")
list(TRANSFORM defines REPLACE "#define __NR_(.*)" "[__NR_\\1] = \"\\1\",")
list(JOIN defines "\n" rows)
file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/generated/syscall_names.inc CONTENT "${rows}\n")
