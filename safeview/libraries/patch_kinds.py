"""What a patch is: a library, a job, and its targets."""

from enum import Enum
from typing import NamedTuple

# A library is named by the module that must have been imported before it can be patched.
NUMBA, NUMBA_CUDA, MLIR = "numba", "numba.cuda", "numba_cuda_mlir"
SIMULATOR, DYNAMO = "numba.cuda.simulator", "torch._dynamo.output_graph"
TENSOR, JIT = "torch._tensor", "cupyx.jit._compile"


class Job(Enum):
    LAUNCH = "check launches"
    RECOMPILE = "read globals anew after recompile()"
    SIGNATURES = "compile the plain kernel if its overloads are asked for"
    TAKEN_CODE = "list code that is taken out, to be launched unchecked"
    WAIT = "raise faults after waits"
    TENSOR_WAIT = "raise faults after a tensor is read"
    TRACE = "restore Tensor's methods before torch.compile traces them"
    RESET = "read the log before a context is destroyed"
    ALLOCATE = "mark new arrays as unwritten, for init"
    UPLOAD = "note uploads, to say who wrote an array"
    POOLS = "know which of CuPy's memory is in use"
    QUARANTINE = "hold freed memory back, for freed"
    FOLLOW = "follow copies, events and waits, for streams"
    PTX = "give the virtual GPU the PTX of each cubin"
    LINES = "keep source lines in PTX, on the virtual GPU"
    MEND_LINES = "keep source lines from breaking a kernel, on the virtual GPU"
    CRASH = "raise the virtual GPU's crashes after waits"
    TOO_LATE = "refuse a plain launch that cannot reach the virtual GPU"
    LIST = "list kernels that cannot be checked"
    TEMPLATES = "note which text of a generated kernel is the user's"
    LINES_OF_JIT = "lead from generated C++ to the lines of Python"
    GAPS = "add what the simulator lacks"
    STUBS = "let device names be imported"
    MLIR_NAMES = "stand in for numba-cuda-mlir"
    COLUMNS = "keep source columns, while safeview compiles"
    DEAD_CODE = "keep unused reads, while safeview compiles"
    ENUM_INDEX = "accept an IntEnum as an index, while safeview compiles"
    SUBCLASS = "override in a subclass, to add the guards"
    TRACEBACK = "shorten the traceback of a fault that is already printed"


class Need(Enum):
    REQUIRED = "safeview refuses a version that lacks a target"
    OPTIONAL = "some versions lack a target, which is then skipped"
    ADDED = "safeview creates the targets"


class Patch(NamedTuple):
    library: str
    job: Job
    # Each is `module:attribute` or `module:Class.attribute`.
    targets: tuple[str, ...]
    need: Need = Need.REQUIRED


def targets_in(owner: str, names: str) -> tuple[str, ...]:
    return tuple(f"{owner}{'.' if ':' in owner else ':'}{name}" for name in names.split())
