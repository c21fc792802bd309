"""Finds a kernel's `Flows`: where it stores, and which reads its addresses depend on."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ....abi.sites import Flows, IndexRead
from ....ptx.flow import Body, names_in, reached
from ....ptx.syntax import Instruction, Operand
from .accesses import Access, accesses_of
from .origins import Origins, Root
from .sites import Sites


def find_flows(body: Body, origins: Origins, sites: Sites) -> Flows:
    # By a register, a variable or a parameter of an inlined call: those that its value is computed
    # from, and the reads that set it. The order of the instructions is ignored.
    inputs: defaultdict[str, set[str]] = defaultdict(set)
    loads: defaultdict[str, list[Access]] = defaultdict(list)
    shown: list[Access] = []

    def names(operands: Iterable[Operand]) -> set[str]:
        found = (each.text for each in names_in(operands))
        return {each for each in found if body.registers.get(each) != "pred"}

    def connect(instruction: Instruction) -> None:
        accesses, operands = accesses_of(instruction), instruction.operands
        if instruction.opcode == "st" and not accesses:
            for carrier in names(operands[:1]):
                inputs[carrier] |= names(operands[1:])
        for target in body.written(instruction) if not accesses else ():
            inputs[target] |= names(operands[1:])
        # A copy has a read and then a write, and no register between them.
        carried = names(operands[1:]) if len(accesses) == 1 else set()
        for access in accesses:
            # A value passes through the kernel's own memory as it does through a register.
            memory = {
                f"memory of {each.name}" for each in roots_of(access) if each.argument is None
            }
            if access.kind != "write":
                targets = body.written(instruction) or {f"copy {id(instruction)}"}
                carried |= targets if len(accesses) > 1 else set()
                for target in targets:
                    inputs[target] |= memory
                    loads[target] += [access] * (access.kind == "atomic" or not memory)
            for variable in memory if access.kind != "read" else ():
                inputs[variable] |= carried - {access.address.text}
            shown.append(access)

    def roots_of(access: Access) -> Iterator[Root]:
        return filter(None, origins.of(access.address).candidates)

    @functools.cache
    def reads_of(register: str) -> list[IndexRead]:
        found = (each for name in reached([register], inputs.__getitem__) for each in loads[name])
        reads = (
            IndexRead(access.kind, name, _positions(root), place)
            for access in found
            for root in roots_of(access)
            for name, place in [sites.name_and_place(access, root)]
        )
        return sorted(set(reads), key=lambda each: (each.place.line, each.array))

    for instruction in body.instructions():
        connect(instruction)
    flows = Flows()
    for access in shown:
        for root in roots_of(access):
            name, place = sites.name_and_place(access, root)
            flows.add(access.kind, name, place, _positions(root), reads_of(access.address.text))
    return flows


def _positions(root: Root) -> tuple[int, ...]:
    return () if root.argument is None else (root.argument,)
