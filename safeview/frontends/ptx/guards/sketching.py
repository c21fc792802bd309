"""Reduces a kernel's PTX to a sketch for the prover. What it does not understand is unknown."""

from collections.abc import Mapping

from ....prover import sketch
from ....prover.sketch import Operand as Term
from ....prover.sketch import Sketcher
from ....ptx.flow import Block, Body
from ....ptx.syntax import Instruction, Name, Variable, bits_of
from .accesses import GENERIC, Access, accesses_of
from .arithmetic import Arithmetic, items_of, type_of
from .origins import Origins, Root

# An address fits in this many bits. One of shared memory may have to fit in a 32-bit register.
_ADDRESS_BITS = {"shared": 30}
_WIDEST_ADDRESS = 57


class PtxSketch:
    """`numbers` gives the position among the launch's values of each integer parameter."""

    def __init__(
        self,
        body: Body,
        origins: Origins,
        variables: Mapping[str, Root],
        numbers: Mapping[Variable, int],
    ) -> None:
        self._body, self._origins, self._numbers = body, origins, numbers
        self._sketcher = sketcher = Sketcher()
        # Each access that the prover is asked about, in the order of their sites.
        self.accesses: list[Access] = []
        self._unknown_addresses: dict[str, int] = {}
        self._arithmetic = Arithmetic(sketcher, body, self._named, self._window)
        self._variables = variables
        self._special = {f"%{name}": each for name, each in sketcher.thread_registers().items()}
        self._special["%dynamic_smem_size"] = sketcher.input(sketch.SHARED_BYTES)
        self._special["%laneid"] = sketcher.new("unknown", bits=5, signed=False)
        self._special["WARP_SZ"] = sketcher.new("copy", 32)
        self._starts = {block: sketcher.new_block() for block in body.blocks}
        self._end = sketcher.new_block()
        for block in body.blocks:
            self._add_block(block)
        sketcher.current = 0
        sketcher.end(self._starts[body.blocks[0]])
        self.sketch = sketcher.finish()

    def _add_block(self, block: Block) -> None:
        sketcher, arithmetic = self._sketcher, self._arithmetic
        sketcher.current = self._starts[block]
        for instruction in block.instructions:
            for access in accesses_of(instruction):
                self._add_access(access)
            results = self._moved_by(instruction) or arithmetic.results(instruction)
            for name in sorted(self._body.written(instruction) - results.keys()):
                results[name] = arithmetic.unknown(name, instruction)
            if instruction.guard:
                flag = arithmetic.flag(instruction.guard)
                results = {n: sketcher.new("select", flag, each, n) for n, each in results.items()}
            for name, result in results.items():
                sketcher.assign(name, "copy", result)
        following = [self._starts[each] for each in block.successors]
        last = block.instructions[-1] if block.instructions else None
        if last and last.guard and last.opcode in ("ret", "exit", "trap"):
            following.insert(0, self._end)
        is_fork = last and last.opcode in ("bra", "ret", "exit", "trap") and len(following) == 2
        sketcher.end(*following, flag=arithmetic.flag(last.guard) if is_fork and last else "")

    def _moved_by(self, instruction: Instruction) -> dict[str, Term]:
        """What a load takes from a parameter, or what passes through an inlined call's."""
        opcode, arithmetic = instruction.opcode, self._arithmetic
        if opcode not in ("ld", "st") or not (kind := type_of(instruction)):
            return {}
        if words := list(self._origins.words(instruction)):
            if opcode == "st":
                return {word.text: arithmetic.integer(item) for word, item in words}
            named = ((word, item) for word, item in words if isinstance(item, Name))
            return {item.text: arithmetic.extended(word.text, kind, item) for word, item in named}
        (target, *others), (address, *_) = map(items_of, instruction.operands[:2])
        if opcode == "st" or others or not isinstance(target, Name):
            return {}
        if root := self._origins.argument_read_by(instruction):
            return {target.text: self._start_of(root)}
        place = self._origins.of(address)
        if "param" not in instruction.form or place.root is None or place.offset != 0:
            return {}
        variable = place.root.variable
        if variable not in self._numbers or bits_of(kind) > 8 * variable.size:
            return {}
        number = self._sketcher.input(sketch.NUMBER, self._numbers[variable])
        return {target.text: arithmetic.extended(number, kind, target)}

    def _add_access(self, access: Access) -> None:
        sketcher, value = self._sketcher, self._origins.of(access.address)
        root, address = value.root, access.address
        if root is None or value.is_rounded or access.real_width or not isinstance(address, Name):
            return
        size: Term | None = root.size
        if root.argument is not None and root.traits is not None:
            if root.traits.levels or root.traits.starts_below:
                return
            size = sketcher.input(sketch.EXTENT, root.argument)
        elif size is None and root.space == "shared":
            size = self._special["%dynamic_smem_size"]
        if size is None or access.space not in (GENERIC, root.space):
            return
        start = self._start_of(root)
        if access.space == GENERIC:
            start = sketcher.new("add", start, self._window(root.space))
        offset = sketcher.new("sub", self._arithmetic.integer(address), start)
        offsets = sketcher.new("sub", size, access.width - 1)
        guard = access.instruction.guard
        flag = self._arithmetic.flag(guard) if guard else 1
        # Loads change places, so one may be made before the guard of an earlier one.
        operands = (len(self.accesses), flag, offset, offsets, sketch.KNOWS_NOTHING)
        bits = bits_of(self._body.registers.get(address.text, "b64"))
        sketcher.assign("", "access", *operands, bits=bits)
        self.accesses.append(access)

    def _named(self, name: str) -> Term | None:
        """The value of a special register, or the address of a variable."""
        root = self._variables.get(name)
        return self._start_of(root) if root else self._special.get(name)

    def _start_of(self, root: Root) -> Term:
        bits = _ADDRESS_BITS.get(root.space, _WIDEST_ADDRESS)
        return self._address(f"start {root.number}", bits, root.alignment)

    def _window(self, space: str) -> Term:
        """What turns an address in this space into a generic one."""
        return 0 if space == "global" else self._address(f"window {space}", _WIDEST_ADDRESS, 1)

    def _address(self, name: str, bits: int, alignment: int) -> Term:
        """An unknown that is set once, at the kernel's start."""
        sketcher = self._sketcher
        if name not in self._unknown_addresses:
            self._unknown_addresses[name], sketcher.current = sketcher.current, 0
            unknown = sketcher.new("address", bits=bits, signed=False)
            sketcher.assign(name, "mul", unknown, alignment)
            sketcher.current = self._unknown_addresses[name]
        return name
