"""What a launch needs of this back end."""

from .device import launch
from .target import get_target

__all__ = ["get_target", "launch"]
