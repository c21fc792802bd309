"""What a launch needs of this back end."""

from .device import current_device
from .driver import best_block_size
from .staging import GpuStaging
from .streams import follow_producers

__all__ = ["GpuStaging", "best_block_size", "current_device", "follow_producers"]
