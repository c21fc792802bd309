"""The one table of all that safeview changes in other packages.

`patching` changes nothing that is not named here, and `safeview doctor` shows the table.
"""

from . import memory_patches, stream_patches
from .patch_kinds import DYNAMO, JIT, MLIR, NUMBA, NUMBA_CUDA, SIMULATOR, Job, Need, Patch
from .patch_kinds import targets_in as _in


def _of_each_copy_of_numba(library: str, core: str) -> tuple[Patch, ...]:
    return (
        Patch(library, Job.COLUMNS, _in(f"{core}.interpreter", "Interpreter._dispatch")),
        Patch(library, Job.DEAD_CODE, _in(f"{core}.inline_closurecall", "dead_code_elimination")),
    )


def _of_each_compiler(library: str, cuda: str, copy: str, dispatcher: str) -> tuple[Patch, ...]:
    """`copy` is the package that holds the compiler's copy of Numba's CUDA support."""
    driver, arrays = f"{copy}.cudadrv.driver", f"{copy}.cudadrv.devicearray:DeviceNDArrayBase"
    waits = "Context.synchronize Event.synchronize Stream.synchronize device_to_host"
    return (
        Patch(library, Job.RECOMPILE, _in(dispatcher, "recompile")),
        Patch(library, Job.SIGNATURES, _in(dispatcher, "overloads"), Need.ADDED),
        Patch(library, Job.WAIT, _in(driver, waits)),
        Patch(library, Job.LINES, _in(dispatcher, "__init__")),
        Patch(library, Job.CRASH, _in(driver, waits)),
        Patch(library, Job.PTX, _in(driver, "_Linker.complete")),
        Patch(library, Job.RESET, _in(driver, "Context.reset")),
        Patch(library, Job.UPLOAD, _in(arrays, "copy_to_device"), Need.OPTIONAL),
        Patch(cuda, Job.ALLOCATE, _in(cuda, "device_array device_array_like")),
        *_of_each_copy_of_numba(library, f"{copy}.core"),
    )


_MLIR_DISPATCHER = f"{MLIR}.descriptor:MLIRDispatcher"
_FAKE_KERNEL = f"{SIMULATOR}.kernel:FakeCUDAKernel"
_FAKE_DEVICES = f"{SIMULATOR}.cudadrv.devices"
_DEVICE_ATTRIBUTES = (
    "id name WARP_SIZE MULTIPROCESSOR_COUNT MAX_THREADS_PER_BLOCK MAX_THREADS_PER_MULTI_PROCESSOR "
    "MAX_SHARED_MEMORY_PER_BLOCK MAX_BLOCK_DIM_X MAX_BLOCK_DIM_Y MAX_BLOCK_DIM_Z MAX_GRID_DIM_X "
    "MAX_GRID_DIM_Y MAX_GRID_DIM_Z"
)

TABLE = (
    *_of_each_copy_of_numba(NUMBA, "numba.core"),
    Patch(NUMBA, Job.ENUM_INDEX, _in("numba.core.typing.arraydecl", "get_array_index_type")),
    Patch(
        NUMBA_CUDA, Job.LAUNCH, _in("numba.cuda.dispatcher", "CUDADispatcher.call ForAll.__call__")
    ),
    Patch(
        NUMBA_CUDA,
        Job.TAKEN_CODE,
        _in("numba.cuda.codegen:CUDACodeLibrary", "get_asm_str get_cubin get_cufunc get_ltoir")
        + _in("numba.cuda.compiler", "_compile_pyfunc_with_fixup")
        + _in("numba.cuda.dispatcher", "_Kernel.__init__"),
    ),
    *_of_each_compiler(NUMBA_CUDA, NUMBA_CUDA, NUMBA_CUDA, "numba.cuda.dispatcher:CUDADispatcher"),
    Patch(
        NUMBA_CUDA,
        Job.MEND_LINES,
        _in("numba.cuda.debuginfo:CUDADIBuilder", "_di_subroutine_type _set_module_flags"),
    ),
    Patch(
        NUMBA_CUDA,
        Job.SUBCLASS,
        _in("numba.cuda.compiler", "CUDANativeLowering")
        + _in("numba.cuda.compiler:CUDACompiler", "compile_ir define_pipelines")
        + _in(
            "numba.cuda.lowering:CUDALower",
            "lower_block lower_call lower_expr lower_getitem lower_inst lower_setitem post_lower "
            "pre_block pre_lower",
        ),
    ),
    Patch(MLIR, Job.LAUNCH, _in(f"{MLIR}.descriptor", "_ArgMarshaller.__call__ _ForAll.__call__")),
    Patch(MLIR, Job.TOO_LATE, _in(f"{MLIR}.descriptor", "_ArgMarshaller._launch")),
    Patch(
        MLIR,
        Job.TAKEN_CODE,
        _in(f"{MLIR}.compiler", "_compile")
        + _in(_MLIR_DISPATCHER, "inspect_asm inspect_lto_ptx inspect_ptx"),
    ),
    *_of_each_compiler(MLIR, f"{MLIR}.cuda", f"{MLIR}.numba_cuda", _MLIR_DISPATCHER),
    Patch(
        MLIR,
        Job.SUBCLASS,
        _in(f"{MLIR}.mlir_compiler", "MLIRBackend.create_lowerer")
        + _in(
            f"{MLIR}.mlir_lowering:GPULower",
            "_count_flat_elements _flatten_abi_operands _flatten_type _get_or_create_error_global "
            "collect_var_assign_count lower_arg_assign lower_block lower_call_expr_assign "
            "lower_cast lower_const_assign lower_exhaust_iter_expr_assign lower_function_body "
            "lower_getiter_expr_assign lower_inst lower_iternext_expr_assign store_var",
        ),
    ),
    Patch(
        SIMULATOR,
        Job.LAUNCH,
        _in(_FAKE_KERNEL, "__call__ __getitem__ forall") + _in(NUMBA_CUDA, "jit"),
    ),
    Patch(
        SIMULATOR,
        Job.WAIT,
        _in(NUMBA_CUDA, "synchronize")
        + _in(SIMULATOR, "Event.synchronize stream.synchronize")
        + _in(f"{SIMULATOR}.cudadrv.devicearray:FakeCUDAArray", "__getitem__ copy_to_host"),
    ),
    Patch(
        SIMULATOR,
        Job.GAPS,
        _in(_FAKE_KERNEL, "_can_compile targetoptions")
        + _in(_FAKE_KERNEL, "inspect_asm inspect_llvm inspect_sass inspect_types")
        + _in(f"{_FAKE_DEVICES}:FakeCUDADevice", _DEVICE_ATTRIBUTES)
        + _in(f"{_FAKE_DEVICES}:FakeCUDAContext", _DEVICE_ATTRIBUTES)
        + _in(f"{SIMULATOR}.cudadrv.devicearray", "DeviceNDArray")
        + _in(NUMBA_CUDA, "compile compile_all compile_for_current_device compile_ptx")
        + _in(NUMBA_CUDA, "compile_ptx_for_current_device event_elapsed_time get_current_device"),
        Need.ADDED,
    ),
    Patch(
        SIMULATOR,
        Job.STUBS,
        _in(
            NUMBA_CUDA,
            "atomic blockDim blockIdx brev cbrt cg clz const ffs fma fp16 grid gridDim gridsize "
            "laneid local popc selp shared syncthreads syncthreads_and syncthreads_count "
            "syncthreads_or threadIdx threadfence threadfence_block threadfence_system warpsize",
        ),
        Need.ADDED,
    ),
    Patch(SIMULATOR, Job.MLIR_NAMES, _in(NUMBA_CUDA, "__getattr__"), Need.ADDED),
    Patch(
        "cupy",
        Job.WAIT,
        _in("cupy", "ndarray.get")  # `asnumpy`, `item`, `tolist` and `float()` all call it.
        + _in("cupy:cuda", "Device.synchronize Event.synchronize stream._BaseStream.synchronize")
        + _in("cupy:cuda.runtime", "deviceSynchronize eventSynchronize streamSynchronize"),
        Need.OPTIONAL,
    ),
    Patch("cupy", Job.ALLOCATE, _in("cupy", "empty empty_like")),
    Patch("cupy", Job.UPLOAD, _in("cupy", "array asarray ndarray.set"), Need.OPTIONAL),
    Patch(
        "cupy",
        Job.LAUNCH,
        _in("cupy.cuda.compiler", "_compile_module_with_cache")
        + _in("cupy._core.raw", "_get_raw_module")
        + _in("cupy.cuda.function:Module", "get_function load load_file"),
    ),
    Patch(
        "cupy",
        Job.TEMPLATES,
        _in("cupy._core._kernel", "_get_elementwise_kernel")
        + _in("cupy._core._reduction", "_ReductionKernel_get_cached_function")
        + _in("cupy._core._cub_reduction", "_SimpleCubReductionKernel_get_cached_function"),
    ),
    Patch(JIT, Job.LINES_OF_JIT, _in(JIT, "_transpile_func_obj _transpile_stmt transpile")),
    Patch(
        "cuda.core", Job.WAIT, _in("cuda.core", "Device.sync Event.sync Stream.sync"), Need.OPTIONAL
    ),
    Patch("cuda.core", Job.LIST, _in("cuda.core", "launch")),
    Patch(
        "cuda.bindings.driver",
        Job.WAIT,
        _in("cuda.bindings.driver", "cuCtxSynchronize cuEventSynchronize cuStreamSynchronize"),
        Need.OPTIONAL,
    ),
    Patch(
        "cuda.bindings.runtime",
        Job.WAIT,
        _in("cuda.bindings.runtime", "cudaDeviceSynchronize cudaEventSynchronize")
        + _in("cuda.bindings.runtime", "cudaStreamSynchronize"),
        Need.OPTIONAL,
    ),
    Patch(
        "torch",
        Job.WAIT,
        _in("torch:_C", "_cuda_synchronize _accelerator_synchronizeDevice")
        + _in("torch:cuda", "Event.synchronize Stream.synchronize")
        + _in("torch", "Event.synchronize Stream.synchronize"),
        Need.OPTIONAL,
    ),
    Patch(
        "torch",
        Job.TENSOR_WAIT,
        _in("torch:Tensor", "copy_ cpu cuda item to tolist")
        + _in("torch:Tensor", "__bool__ __complex__ __float__ __index__ __int__"),
        Need.OPTIONAL,
    ),
    Patch(DYNAMO, Job.TRACE, _in(DYNAMO, "OutputGraph.__init__")),
    # Every launch asks for this, also an autotuner's.
    Patch("triton", Job.LAUNCH, _in("triton.compiler", "CompiledKernel.run")),
    Patch(
        "triton.runtime.interpreter",
        Job.LIST,
        _in("triton.runtime.interpreter", "InterpretedFunction.run"),
    ),
    *memory_patches.ROWS,
    *stream_patches.ROWS,
    Patch("sys", Job.TRACEBACK, _in("sys", "excepthook")),
)
