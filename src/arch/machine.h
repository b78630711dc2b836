/* What the processor is called, and its constants in ELF files. */
#pragma once

#include <elf.h>

#if defined(__x86_64__)
#define MACHINE_NAME "x86-64"
#define MACHINE_ELF EM_X86_64
#define MACHINE_RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define MACHINE_RELOCATION_GLOB_DAT R_X86_64_GLOB_DAT
#define MACHINE_RELOCATION_RELATIVE R_X86_64_RELATIVE
#else
#define MACHINE_NAME "arm64"
#define MACHINE_ELF EM_AARCH64
#define MACHINE_RELOCATION_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define MACHINE_RELOCATION_GLOB_DAT R_AARCH64_GLOB_DAT
#define MACHINE_RELOCATION_RELATIVE R_AARCH64_RELATIVE
#endif

/* For what has been worked out on that processor alone. */
#define MACHINE_IS_X86_64 (MACHINE_ELF == EM_X86_64)
