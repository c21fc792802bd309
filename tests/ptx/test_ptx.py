"""The parser, the printer and control flow."""

import re

import numpy as np
import pytest
from compiler import H100, cuda
from cuda.core import Linker, LinkerOptions, ObjectCode
from sample_kernels import SAMPLES
from support import compile_kernel, ptx_of

import safeview as sv
from safeview.abi import recorder
from safeview.checks.init import poison
from safeview.frontends.assembly import routines
from safeview.ptx.flow import Body
from safeview.ptx.parser import parse
from safeview.ptx.printer import module_text
from safeview.ptx.syntax import Function, Location, PtxError


def function_of(body, before=""):
    *_, function = parse(f"{before}\n.entry k() {{\n{body}\n}}").items
    return function


def assembled(ptx):
    """Without lines, since the cubin would then hold the text itself."""
    code = ObjectCode.from_ptx(re.sub(r"\.loc\s.*|\0", "", ptx).encode())
    called = (routines.machine_code(rule, H100) for rule in (recorder.record, poison.judge))
    return (
        Linker(code, *map(ObjectCode.from_cubin, called), options=LinkerOptions(arch="sm_90a"))
        .link("cubin")
        .code
    )


@pytest.mark.compiled
@pytest.mark.parametrize("function", list(SAMPLES)[:4], ids=lambda function: function.__name__)
def test_printed_ptx_assembles_to_the_same_code(function):
    kernel = sv.checked(cuda.jit(lineinfo=True)(function), checks="all")
    ptx = ptx_of(compile_kernel(kernel, *map(sv.viewer, SAMPLES[function][1:])))
    printed = module_text(parse(ptx))
    assert module_text(parse(printed)) == printed
    assert assembled(printed) == assembled(ptx)


@pytest.mark.compiled
def test_an_instruction_knows_the_users_line():
    @cuda.jit(lineinfo=True, lto=False)  # With numba-cuda-mlir, LTO drops the lines.
    def kernel(a):
        cuda.atomic.xor(a, 0, 1)

    module = parse(ptx_of(compile_kernel(kernel, np.zeros(1, "i4"))))
    (entry,) = (item for item in module.items if isinstance(item, Function) and item.is_kernel)
    (atomic,) = (each for each in Body(entry).instructions() if "xor" in each.modifiers)
    assert atomic.location[:2] == (__file__, kernel.py_func.__code__.co_firstlineno + 2)


def test_a_path_keeps_its_accents_and_spaces():
    function = function_of(".loc 1 7 0\r\nret;", '.file 1 "/caf\\303\\251 one/\\"a\\".py"\r')
    assert next(Body(function).instructions()).location == Location('/café one/"a".py', 7)


def test_what_cannot_be_parsed_is_named_with_its_line():
    with pytest.raises(PtxError, match=r"`add.u32 %r1 , \? ?.*`, which comes from a.py:3"):
        function_of(".loc 1 3 0\nadd.u32 %r1, ?;", '.file 1 "a.py"')


def test_an_inner_scope_hides_a_name():
    inner = "{ .reg .b32 r; again: mov.u32 r, 2; bra again; }"
    body = Body(function_of(f".reg .b32 r; again: mov.u32 r, 1; {inner} {inner}"))
    written = [name for each in body.instructions() for name in body.written(each)]
    assert len(set(written)) == len(body.labels) == 3


def test_loops_and_live_registers():
    text = """
        .reg .b32 i, j, n, unused; .reg .pred p;
        mov.u32 i, 0; mov.u32 unused, 0;
        outer: mov.u32 j, 0;
        inner: add.u32 j, j, 1; setp.lt.u32 p, j, n; @p bra inner;
        add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra outer;
        """
    body = Body(function_of(text))
    inner, outer = body.loops()
    assert inner.blocks < outer.blocks
    live = body.liveness()
    assert (live[inner.header], live[outer.header]) == ({"i", "j", "n"}, {"i", "n"})


def test_inline_assembly_stays_on_the_line_that_holds_it():
    text = """.entry k() {
        .loc 1 17 1, function_name name, inlined_at 1 23 1
        // begin inline asm
        .loc 1 18 1, function_name name, inlined_at 1 23 1
        ret;
        // end inline asm
    }
    .file 1 "k.py"
    .section .debug_str { name:
    .b8 97  // offset 0
    .b8 98
    .b8 0 }"""
    (instruction,) = Body(parse(text).items[0]).instructions()
    assert (instruction.location[:3], instruction.location.caller.line) == (("k.py", 17, "ab"), 23)
