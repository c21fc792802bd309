"""What launches, containers and algorithms need of this back end."""

import cupy

from .arrays import as_cupy, copy_bytes, empty_pinned, is_lent, is_pinned, outside_allocation
from .device import current_device
from .driver import best_block_size, current_context_id, order
from .staging import GpuStaging
from .streams import follow_producers, select_stream, wait_for_stream

__all__ = [
    "GpuStaging",
    "as_cupy",
    "best_block_size",
    "copy_bytes",
    "cupy",
    "current_context_id",
    "current_device",
    "empty_pinned",
    "follow_producers",
    "is_lent",
    "is_pinned",
    "order",
    "outside_allocation",
    "select_stream",
    "wait_for_stream",
]
