"""Run `kernel_check` with Arm's kernels on any processor, and assemble their vector code for Arm.

What runs has plain arithmetic in place of the one instruction that only Arm has.
"""

import functools
import runpy
from collections import Counter

from llvmlite import binding, ir

from gpuscreen.engine.kernels.cpu import instructions
from gpuscreen.runtime import simd

ARM = instructions.INSTRUCTION_SETS[-1]
ASSEMBLED = Counter()


def assemble(code_type, emit, arguments):
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = ir.Function(ir.Module("arm"), signature, emit.__name__)
    builder = ir.IRBuilder(function.append_basic_block())
    emit(code_type(builder), *function.args)
    builder.ret_void()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine("neoverse-n1")
    ASSEMBLED.update(machine.emit_assembly(binding.parse_assembly(str(function.module))).split())


def inline_and_assemble(code_type, emit, inline=simd.Code.inline.__func__):
    @functools.wraps(emit)
    def both(code, *arguments):
        assemble(code_type, emit, arguments)
        return emit(code, *arguments)

    return inline(code_type, both)


def call_or_imitate(code, name, returns, *arguments):
    if "sdot" not in name or code.builder.module.name == "arm":
        return simd.Code.call(code, name, returns, *arguments)
    builder, (total, *factors) = code.builder, arguments
    products = builder.mul(*(builder.sext(x, ir.VectorType(simd.I32, 16)) for x in factors))
    parts = (code.shuffle(products, products, range(k, 16, 4)) for k in range(4))
    return functools.reduce(builder.add, parts, total)


if __name__ == "__main__":
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    vars(instructions).update(AVAILABLE=ARM, ISA=ARM, STRIP=ARM.strip, PANEL=ARM.panel)
    code = instructions.Code
    code.isa, code.lanes, code.vector = ARM, ARM.lanes, ir.VectorType(simd.I32, ARM.lanes)
    code.call, simd.Code.inline = call_or_imitate, classmethod(inline_and_assemble)
    runpy.run_module("tests.engine.kernel_check", run_name="__main__")
    # Four kernels multiply bytes, and one multiplies 16-bit numbers, each a register at a time.
    assert ASSEMBLED["sdot"] >= 4 * ARM.strip * ARM.registers
    assert ASSEMBLED["smull"] >= ARM.strip * ARM.registers
