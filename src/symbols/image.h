/* Rebuilds an ELF file from a process's memory: the vdso, which has no file, or a deleted library
 * that only root could open. That gives unwind tables and a build id, but no sections. */
#pragma once

#include "os/maps.h"
#include "symbols/elffile.h"
#include "target/target.h"

/* `code` is one of `maps`. NULL if no ELF header is mapped before it. */
ElfFile *image_copy(Target *target, int pid, const GArray *maps, const Mapping *code);
