/* Works out a frame's layout from machine code, by following what it does to the stack pointer.
 * Addresses are the file's own. */
#pragma once

#include "arch/instruction.h"
#include "symbols/elffile.h"
#include "symbols/unwind_rule.h"

gboolean codewalk_decode(const ElfFile *file, guint64 address, Instruction *instruction);

/* The slot that code at this address jumps through at once, as a stub in the PLT does; or 0. */
guint64 codewalk_stub_slot(const ElfFile *file, guint64 address);

/* The call that would return to this address, if the bytes before it read as one. */
gboolean codewalk_call_before(const ElfFile *file, guint64 address, Instruction *call);

/* Follows the code from the address to a return. It needs neither symbols nor tables. */
gboolean codewalk_to_return(const ElfFile *file, guint64 address, gboolean after_call,
                            UnwindRule *rule);

/* Follows it from the function's entry to the address. This also works in a function that never
 * returns, and tells what the frame pointer holds. */
gboolean codewalk_from_entry(const ElfFile *file, guint64 entry, guint64 address, UnwindRule *rule);
