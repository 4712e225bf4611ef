"""Estimates with llvm-mca how near NEON's inner loops come to an out-of-order core's peak.

Prints a Markdown table. Each figure is the cycles of the loop's multiplications alone, made
independent, over the cycles of the whole loop. All loads count as hits in the first-level cache.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
CORES = ("cortex-a72", "cortex-a76", "neoverse-n1")
KERNELS = (
    "gemm_matrix_6x16",
    "gemm_matrix_8x12",
    "gemm_matrix_8x8",
    "gemm_depthwise_6x16",
    "gemm_depthwise_8x12",
    "gemm_depthwise_9x8",
    "depthwiseBackward_3x3",
)
ITERATIONS = 200


def run(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def inner_loop(llvm: str, binary: Path, kernel: str) -> list[str]:
    """Returns the first loop with multiplications, less any code that it jumps over."""
    symbol = f"github.com/hone/hone/internal/simd.neon_{kernel}.abi0"
    flags = "-d", "--no-show-raw-insn", f"--disassemble-symbols={symbol}"
    listing = run(f"llvm-objdump{llvm}", *flags, str(binary))
    lines = re.findall(r"^ +([0-9a-f]+):\s+([^<\n]+)", listing, re.MULTILINE)
    code = [(int(address, 16), text.strip()) for address, text in lines]
    for end, branch in code:
        body, resume = [], jump_target(branch) or end + 1
        for address, text in code:
            if resume <= address <= end:
                resume = jump_target(text) or resume
                body.append(re.sub(r"0x\w+$", "loop", text) if jump_target(text) else text)
        if any(text.startswith("fmla") for text in body):
            return body
    raise SystemExit(f"{kernel} has no loop")


def jump_target(instruction: str) -> int | None:
    jump = re.match(r"(?:b\.\w+|cbz\s+\w+,)\s+(0x[0-9a-f]+)", instruction)
    return int(jump[1], 16) if jump else None


def cycles(llvm: str, core: str, loop: list[str]) -> float:
    """Returns the cycles of one iteration of the loop."""
    flags = "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"
    report = run(f"llvm-mca{llvm}", *flags, text="\n".join(["loop:", *loop]))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def fraction_of_peak(llvm: str, core: str, loop: list[str]) -> float:
    multiplications = [text for text in loop if text.startswith(("fmla", "fmul"))]
    factor = "v31.s[0]" if multiplications[0].endswith("]") else "v31.4s"
    independent = [f"fmla v{i}.4s, v30.4s, {factor}" for i in range(24)]
    each = cycles(llvm, core, independent) / len(independent)
    return each * len(multiplications) / cycles(llvm, core, loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llvm", default="-19", help="ending of the tools' names (default: -19)")
    llvm = parser.parse_args().llvm
    with tempfile.TemporaryDirectory() as folder:
        binary, arm = Path(folder) / "hone", os.environ | {"GOOS": "linux", "GOARCH": "arm64"}
        build = ["go", "build", "-o", str(binary), "./tools/hone"]
        subprocess.run(build, cwd=REPOSITORY, env=arm, check=True)
        print("| kernel |", " | ".join(CORES), "|")
        print("|" + " --- |" * (1 + len(CORES)))
        for kernel in KERNELS:
            loop = inner_loop(llvm, binary, kernel)
            fractions = [fraction_of_peak(llvm, core, loop) for core in CORES]
            print(f"| {kernel} |", " | ".join(f"{part:.0%}" for part in fractions), "|")


if __name__ == "__main__":
    main()
