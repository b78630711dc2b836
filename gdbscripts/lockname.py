"""The gdb command `whylock-name ADDRESS`, which names a lock after the object that it is part of.

It looks through the selected thread's frames for a variable that holds or points to an object
around the address, and prints the member's name and type: `billing::Store::mu_<tab>std::mutex`.
Load it by hand with `source lockname.py`.
"""
import re
from typing import Iterator, List, NamedTuple, Optional, Tuple

import gdb  # type: ignore

MAX_FRAMES = 24
MAX_POINTER_MEMBERS = 64
AGGREGATES = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
POINTERS = (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)

# A path ends at the first member of such a type: what is inside a lock is of no interest.
LOCK_TYPE = re.compile(r"(mutex|lock|latch|cond|condvar|condition_variable|\bsem|semaphore)(_t)?$",
                       re.IGNORECASE)
# Of the standard library's own types, none makes a name that its user would know.
LIBRARY_TYPE = re.compile(r"(std|core|alloc|__gnu_cxx)::|_")


class Step(NamedTuple):
    owner: str  # the class that declares the member
    member: str  # with any indices
    type: str


def plain(name: str) -> str:
    """Drops template arguments."""
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name.replace("(anonymous namespace)::", "")


def name_of(kind: gdb.Type) -> str:
    return plain(kind.unqualified().name or kind.strip_typedefs().name or "")


def is_lock(kind: gdb.Type) -> bool:
    names = (name_of(kind), name_of(kind.strip_typedefs()))
    return any(LOCK_TYPE.search(name) and not name.lower().endswith(("block", "block_t", "clock"))
               for name in names)


def members(kind: gdb.Type) -> Iterator[gdb.Field]:
    """Those that have a fixed place in the object."""
    for field in kind.strip_typedefs().fields():
        if getattr(field, "bitpos", None) is not None and not field.bitsize:
            yield field


def path_to(kind: gdb.Type, offset: int, owner: str = "") -> List[Step]:
    """The members that lead to the lock at this offset; none if the object is the lock."""
    if is_lock(kind) or kind.strip_typedefs().code not in AGGREGATES:
        return []
    owner = name_of(kind) or owner
    for field in members(kind):
        inner, rest = field.type, offset - field.bitpos // 8
        if not 0 <= rest < inner.sizeof:
            continue
        if field.is_base_class or not field.name:
            if path := path_to(inner, rest, owner):
                return path
            continue
        member = field.name
        while inner.strip_typedefs().code == gdb.TYPE_CODE_ARRAY:
            inner = inner.strip_typedefs().target()
            index, rest = divmod(rest, inner.sizeof)
            member += f"[{index}]"
        if inner.strip_typedefs().code in AGGREGATES or inner.sizeof == 4:
            return [Step(owner, member, name_of(inner))] + path_to(inner, rest)
    return []


def describe(path: List[Step]) -> Optional[Tuple[str, str]]:
    """The name and type. Members of library types, such as std::array, leave only their index."""
    while path and LIBRARY_TYPE.match(path[0].owner):
        path = path[1:]
    if not path or not path[0].owner:
        return None
    name, kind = f"{path[0].owner}::{path[0].member}", path[0].type
    for step in path[1:]:
        if not LIBRARY_TYPE.match(step.owner):
            name, kind = f"{name}.{step.member}", step.type
        elif "[" in step.member:
            name, kind = name + step.member[step.member.index("["):], step.type
    return name, kind


def variables() -> Iterator[gdb.Value]:
    frame = gdb.newest_frame()
    for _ in range(MAX_FRAMES):
        try:
            block = frame.block()
        except RuntimeError:  # no debug information
            block = None
        while block is not None and not block.is_static and not block.is_global:
            for symbol in block:
                if symbol.is_argument or symbol.is_variable:
                    try:
                        yield symbol.value(frame)
                    except gdb.error:
                        continue
            block = None if block.function else block.superblock
        try:
            frame = frame.older()
        except gdb.error:
            return
        if frame is None:
            return


def objects(value: gdb.Value, hops: int) -> Iterator[gdb.Value]:
    """The object that a variable is or points to, then those that its members point to."""
    try:
        if value.type.strip_typedefs().code in POINTERS:
            value = value.referenced_value()
        if value.type.strip_typedefs().code not in AGGREGATES:
            return
        if value.address is not None:
            yield value
        for field in list(members(value.type))[:MAX_POINTER_MEMBERS] if hops else []:
            code = field.type.strip_typedefs().code
            if code in POINTERS:
                yield from objects(value[field], hops - 1)
            elif code in AGGREGATES and (field.is_base_class or field.type.sizeof <= 16):
                yield from objects(value[field], hops)  # a smart pointer, perhaps
    except gdb.error:  # optimised out, or not readable
        return


def find_name(address: int) -> Optional[Tuple[str, str]]:
    # An optimiser often leaves `this` only in a caller's object, one pointer away.
    for hops in (0, 1):
        for variable in variables():
            for candidate in objects(variable, hops):
                offset = address - int(candidate.address)
                if 0 <= offset < candidate.type.sizeof:
                    if found := describe(path_to(candidate.type, offset)):
                        return found
    return None


class NameCommand(gdb.Command):  # type: ignore
    """Print the name and type of the member that holds a lock.
Usage: whylock-name ADDRESS"""

    def invoke(self, argument: str, from_tty: bool) -> None:
        if found := find_name(int(gdb.parse_and_eval(argument))):
            print("\t".join(found))


NameCommand("whylock-name", gdb.COMMAND_DATA)
