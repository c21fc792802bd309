"""Thrust's algorithms, on the GPU and without one. See docs/thrust.md."""

from .chunked import chunked_transform
from .copying import copy, copy_if, fill, gather, scatter, sequence
from .reducing import count_if, exclusive_scan, inclusive_scan, reduce, transform_reduce
from .sorting import lower_bound, sort, sort_by_key
from .transforming import transform

__all__ = [
    "chunked_transform",
    "copy",
    "copy_if",
    "count_if",
    "exclusive_scan",
    "fill",
    "gather",
    "inclusive_scan",
    "lower_bound",
    "reduce",
    "scatter",
    "sequence",
    "sort",
    "sort_by_key",
    "transform",
    "transform_reduce",
]
