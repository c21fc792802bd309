"""Fills the site table of a kernel in PTX."""

import functools

from ....abi.sites import Reach, Site, SiteTable
from ....core.faults import Place, Unchecked
from ....ptx.syntax import Location
from ..kernel import PtxKernel
from .accesses import Access
from .origins import Root

UNKNOWN_POINTER = "a pointer of unknown origin"


class Sites:
    """Sites are numbered from 1, so that 0 can mean that a thread has nothing to report."""

    def __init__(self, kernel: PtxKernel) -> None:
        self._kernel, definition = kernel, kernel.definition
        self.table = SiteTable(definition.function, definition.file, definition.line)
        self._numbers: dict[Site, int] = {}
        # An unrolled loop has many accesses for each line.
        self._places = functools.cache(self._find_places)
        self._variable = functools.cache(kernel.listing.variable)
        self.number("abandoned", None)

    def number(self, kind: str, location: Location | None, **details: object) -> int:
        return self.enter(self._describe(kind, location, **details))

    def enter(self, site: Site) -> int:
        if site not in self._numbers:
            if not self.table.sites:
                self.table.add_site(site)
            self._numbers[site] = self.table.add_site(site)
        return self._numbers[site]

    def of_access(self, kind: str, access: Access, root: Root | None, message: str = "") -> int:
        return self.enter(self.describe_access(kind, access, root)._replace(message=message))

    def describe_access(self, kind: str, access: Access, root: Root | None) -> Site:
        location, itemsize = access.instruction.location, access.itemsize
        if root is None:
            array, reach, self.table.has_unknown_pointers = None, Reach(access.width), True
        elif root.argument is not None:
            array = self._kernel.parameters[root.argument].name
            reach = Reach(access.width, root.argument)
        else:
            array, shape = self._variable(root.variable, itemsize, location)
            shape = shape or ((root.size // itemsize,) if root.size else ())
            reach = Reach(access.width, None, shape, itemsize)
        return self._describe(kind, location, access=access.kind, array=array, reach=reach)

    def name_and_place(self, access: Access, root: Root) -> tuple[str, Place]:
        site = self.describe_access("", access, root)
        return site.array or "", Place("", site.file, site.line, site.function)

    def list_unchecked(self, note: str, location: Location | None) -> None:
        here = self._places(location)[0]
        item = Unchecked(note, here.file, here.line, here.function, self.table.kernel)
        if item not in self.table.unchecked:
            self.table.unchecked.append(item)

    def _describe(self, kind: str, location: Location | None, **details: object) -> Site:
        here, *callers = self._places(location)
        return Site(kind, here.file, here.line, None, here.function, tuple(callers), **details)  # type: ignore[arg-type]

    def _find_places(self, location: Location | None) -> list[Place]:
        places = []
        while location:
            if place := self._kernel.listing.place(location):
                places.append(place)
            location = location.caller
        return places or [self._kernel.definition]
