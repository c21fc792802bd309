"""What a launch needs of this back end."""

from ..host_check_memory import lookalike_table, shadow_memory
from .device import launch
from .target import get_target

__all__ = ["get_target", "launch", "lookalike_table", "shadow_memory"]
