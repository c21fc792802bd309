"""The one path of every launch: `prepare` does all that can refuse it, and `run` the rest."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ..abi.origin import Origin, Owner
from ..core.errors import KernelError
from ..core.labels import current_label, users_frame
from ..devices.cpu import THE_CPU
from ..devices.placement import gpu_for
from ..interfaces.device import STREAM, Allocation, Device, Shape, Starter
from ..runtime import ledger, observer, shutdown
from . import plans
from .checking import prepare_checks
from .description import ALL_LAUNCHES, ITS_STREAM, Launch
from .plans import Plan
from .staging import Staging
from .values import Values


@dataclass(slots=True)
class Prepared:
    plan: Plan
    # The arguments of `Device.launch`, after the kernel.
    shape: Shape
    parameters: bytes
    leaves: Sequence[object]
    origin: Origin | None
    kept_alive: list[object]
    owner: Owner
    waits_for: int
    # A stream that must follow the launch, the host arrays to copy back, and the memory to free.
    follower: int | None
    staging: Staging | None
    held: list[Allocation]


def prepare(launch: Launch) -> Prepared | None:
    """Compiles if need be, and packs the parameters. Returns None if there are no threads."""
    source, grid, compiler, words = launch.source, launch.grid, launch.compiler, launch.indices
    key, plan, owners = plans.look_up(launch)
    leaves, staging = source.values, None
    notes: tuple[tuple[str, Hashable], ...] = ()
    held: list[Allocation] = []
    try:
        if plan is None:
            if (device := launch.device) is not None:
                staging = Staging(
                    device, grid.stream or 0, bool(compiler and compiler.uses_dlpack), held
                )
            values = Values(staging.stage(source) if staging else source)
            device = device or place(values)
            if grid.tasks == 0:
                return None
            plan = plans.remember(key, Plan(launch, values, device))
            leaves, owners = values.leaves, [memory.owner for _, memory in values.named_arrays]
        stream, follower = plan.device.join_streams(source, owners, grid.stream, compiler)
        dims = grid.dims
        if grid.tasks is not None:
            dims = plan.kernel.dims_for(grid.tasks, grid.block, grid.shared_bytes)
        shape, arrays = (*dims, grid.shared_bytes, stream, *grid.cluster), plan.packed_arrays
        if launch.checks:
            leaves, check_words, notes = prepare_checks(launch.checks, values, plan, shape, held)
            words, arrays = (*words, *check_words), plan.packer.pack_arrays(leaves)
        parameters = plan.packer.pack(arrays, leaves, words or plan.words)
    except BaseException:
        _free(held)
        raise
    if launch.is_implicit:
        # A program that was written for Numba expects its arrays to be freed when it drops them.
        owners = staging.arrays if staging else []
    origin, owner = None, ledger.current_owner()
    if plan.is_checked:
        frame = users_frame(skip=2)
        label, file, line = current_label(), frame.f_code.co_filename, frame.f_lineno
        fields = (
            plan.table,
            label,
            file,
            line,
            plan.names,
            plan.rank,
            owner,
            notes,
            launch.pointees,
        )
        # A named tuple's own constructor is a Python call, which every launch would pay for.
        origin = tuple.__new__(Origin, fields)
    return Prepared(
        plan,
        shape,
        parameters,
        leaves,
        origin,
        owners,
        owner,
        launch.waits_for,
        follower,
        staging,
        held,
    )


def run(prepared: Prepared, start: Starter | None = None) -> KernelError | None:
    """If it waits, it returns the faults of its host thread, which no other thread may take.

    With `start`, another library starts the kernel.
    """
    plan, shape, owner, staging = prepared.plan, prepared.shape, prepared.owner, prepared.staging
    device, stream, waits_for = plan.device, shape[STREAM], prepared.waits_for
    waits = bool(waits_for or (staging and staging.waits))
    # An algorithm that will wait makes launches that do not.
    was_waiting = owner.waiting
    will_wait = owner.waiting = waits or was_waiting
    try:
        try:
            device.launch(
                plan.kernel,
                shape,
                prepared.parameters,
                prepared.leaves,
                prepared.origin,
                prepared.kept_alive,
                start,
            )
            if staging:
                staging.copy_back()
        finally:
            if prepared.held:
                _free(prepared.held)
        if prepared.follower is not None:
            device.order(stream, prepared.follower)
        if waits_for == ITS_STREAM:
            device.wait_for(stream)
            device.wait_for(0)  # Numba would read the kernel's status on the default stream.
        observer.current.launched()
        return ledger.collect(owner, waits_for == ALL_LAUNCHES) if waits else None
    finally:
        owner.waiting = was_waiting
        shutdown.expect_faults(is_pending=not will_wait)


def place(values: Values) -> Device:
    """The device that holds the arrays of a `for_each`."""
    return gpu_for(values.named_arrays, f"for_each of {values.source.function.name!r}") or THE_CPU


def _free(held: list[Allocation]) -> None:
    while held:
        held.pop().free()
