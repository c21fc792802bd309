import linecache

from safeview.core.faults import Cause


def causes(fault, *sorts):
    found = (each for each in fault.related if isinstance(each, Cause))
    return [each for each in found if each.cause in sorts or not sorts]


def notes(fault, *sorts):
    return [each.note for each in causes(fault, *sorts)]


def marks(fault, *sorts):
    """The comment at the end of each cause's line."""
    lines = (linecache.getline(each.file, each.line) for each in causes(fault, *sorts))
    return [line.replace("//", "#").rpartition("# ")[2].strip() for line in lines]
