"""The shape of a sketch's control flow: an order of its blocks, its loops, and what is live."""

from .sketch import Sketch


class Irreducible(Exception):
    """A loop can be entered at several blocks. Nothing is proved of such a kernel."""


class Graph:
    def __init__(self, sketch: Sketch) -> None:
        self._blocks = blocks = sketch.blocks
        # Each block comes after all that lead to it, apart from jumps back to a loop's header.
        self.order = self._sorted()
        self._ranks = {block: rank for rank, block in enumerate(self.order)}
        self._predecessors: dict[int, list[int]] = {block: [] for block in self.order}
        for block in self.order:
            for following in blocks[block].successors:
                self._predecessors[following].append(block)
        # The blocks of each loop in that order, by its header.
        self.loops = {block: body for block in self.order if (body := self._loop_of(block))}
        # The variables that may be read before they are set, from the start of each block.
        self.live = self._liveness()

    def carried(self, header: int) -> list[str]:
        """The variables that one turn of a loop may hand to the next."""
        assigned = {step.target for at in self.loops[header] for step in self._blocks[at].steps}
        return sorted(assigned & self.live[header])

    def _sorted(self) -> list[int]:
        finished, seen, stack = [], {0}, [(0, list(self._blocks[0].successors))]
        while stack:
            if not (successors := stack[-1][1]):
                finished.append(stack.pop()[0])
            elif (following := successors.pop()) not in seen:
                seen.add(following)
                stack.append((following, list(self._blocks[following].successors)))
        return finished[::-1]

    def _loop_of(self, header: int) -> list[int]:
        pending = [
            at for at in self._predecessors[header] if self._ranks[at] >= self._ranks[header]
        ]
        body = {header} if pending else set()
        while pending:
            if (block := pending.pop()) not in body:
                if self._ranks[block] < self._ranks[header]:
                    raise Irreducible
                body.add(block)
                pending += self._predecessors[block]
        return sorted(body, key=self._ranks.__getitem__)

    def _liveness(self) -> dict[int, set[str]]:
        live, assigned = {}, {}
        for at in self.order:
            steps, _, flag = self._blocks[at]
            needed = {flag} - {""}
            for step in reversed(steps):
                needed.discard(step.target)
                needed.update(step.reads)
            live[at], assigned[at] = needed, {step.target for step in steps}
        changed = list(self.order)
        while changed:
            block = changed.pop()
            for earlier in self._predecessors[block]:
                if more := live[block] - assigned[earlier] - live[earlier]:
                    live[earlier] |= more
                    changed.append(earlier)
        return live
