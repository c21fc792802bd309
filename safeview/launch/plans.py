"""Remembers launches, so that one with the same arrays is not examined and packed again."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..abi.arguments import View, may_be_on_host
from ..core.memory import describe
from ..core.settings import checks_enabled
from ..interfaces.build import SIMULATED
from ..interfaces.device import Device
from ..runtime import observer
from .builds import Choice, Kept, Variants, build_for
from .description import Launch
from .values import Values

MOST_PLANS = 1024
_VIEWER, _INT, _NUMBER, _NUMBAS, _ARRAY, _OTHER = range(6)


class Plan:
    """What the launches of a function share while only their numbers change. It holds no array."""

    def __init__(
        self, launch: Launch, values: Values, device: Device, variants: Variants, kept: Kept
    ) -> None:
        self.device, self.names, self.is_checked = device, tuple(values.names), checks_enabled()
        self.rank = launch.space.rank if launch.space else 0
        self.variants, self.extents = variants, values.extents
        self.packed_arrays = kept.packer.pack_arrays(values.leaves)
        frozen = kept.build.frozen
        self.frozen = [(at, values.source.values[at]) for at in frozen] if frozen else ()
        self.has_numbers = len(values.named_arrays) < len(values.leaves)
        # Without numbers: the last launch's grid and index space, and all that followed from them.
        self.last: tuple[Any, ...] = (None,)


_plans: dict[Hashable, Plan] = {}


def look_up(launch: Launch) -> tuple[Hashable, Plan | None, list[object]]:
    """A key, its plan if there is one, and the objects that own the arrays.

    There is no key unless all values are numbers or device arrays, and no optional check is on.
    """
    values = launch.source.values
    if launch.checks or launch.grid.tasks == 0:
        return None, None, []
    # A plan depends on the suppressions, and each observer has its own.
    settings = observer.current
    parts: list[object] = [
        launch.source.function.key,
        launch.space,
        launch.is_implicit,
        settings,
        settings.negative,
    ]
    owners: list[object] = []
    value: Any
    for value in values:
        kind = type(value)
        sort = _sort_of(kind)  # type: ignore[arg-type]
        if sort == _VIEWER and (argument := value._argument).identity:
            parts.append(argument.identity)
            owners.append(argument.memory.owner)
        elif sort == _NUMBER or (sort == _INT and -(1 << 63) <= value < 1 << 63):
            parts.append(kind)
        elif sort == _NUMBAS:  # As below, in less time.
            parts.append(
                (value.device_ctypes_pointer.value, value.shape, value.strides, value.dtype)
            )
            owners.append(value)
        elif sort == _ARRAY:
            try:
                memory = describe(value)
            except (TypeError, ValueError):
                return None, None, owners  # `Values` will say which argument it is.
            if not memory.on_device:
                return None, None, owners
            parts.append(memory[1:])
            owners.append(memory.owner)
        else:
            return None, None, owners
    key = tuple(parts)
    plan = _plans.get(key)
    if plan is None or not (plan.device is launch.device or plan.device.is_current()):
        return key, None, owners
    for position, number in plan.frozen:
        if values[position] != number:
            return key, None, owners
    return key, plan, owners


def make(key: Hashable, launch: Launch, values: Values, device: Device) -> tuple[Plan, Choice]:
    """Compiles if need be, and remembers the plan if there is a key."""
    known = launch.known or (launch.indices, values.leaves, values.extents, values.overlap)
    request = values.request(launch, device.architecture)
    variants, choice = build_for(launch.front_end, request, launch.grid, device, known)
    plan = Plan(launch, values, device, variants, choice[0])
    if key is not None and device.architecture != SIMULATED:
        if len(_plans) >= MOST_PLANS:
            _plans.clear()
        _plans[key] = plan
    return plan, choice


@functools.lru_cache(256)
def _sort_of(kind: type) -> int:
    is_staged = may_be_on_host(kind)
    if issubclass(kind, View):
        return _VIEWER
    if kind is int:
        return _INT
    # A duration's type does not give its unit.
    if kind in (bool, float, complex, np.bool_) or (
        issubclass(kind, np.number) and kind is not np.timedelta64
    ):
        return _NUMBER
    is_array = hasattr(kind, "__cuda_array_interface__")
    if not is_array or is_staged:
        return _OTHER
    return _NUMBAS if hasattr(kind, "device_ctypes_pointer") else _ARRAY
