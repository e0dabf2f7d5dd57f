#!/usr/bin/env python3
"""Estimates the cycles that the NEON products take on an Orin's Cortex-A78AE. It measures nothing.

    tests/benches/neon_cycles.py

qemu traces the instructions that a product's tiles execute, and llvm-mca schedules them as if all
data were in the first-level cache. LLVM has no model of that core, and gives it a Cortex-A57's. Its
successor, the Neoverse N2, has the same two vector pipes and three loads a cycle, so both are shown.

It needs qemu-aarch64, a cross linker, Rust for aarch64 and LLVM 19 or later. LLVM_SUFFIX is the ending
of LLVM's commands, such as `-22`.
"""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

TARGET = "aarch64-unknown-linux-gnu"
ROOT = Path(__file__).resolve().parents[2]
CORES = ("neoverse-n2", "cortex-a78ae")
FORMATS = ("f32", "f16", "int8", "q8_0", "q4_0", "q4_k", "q6_k")
SHAPES = ("gemv:n=256,k=1024", "gemm:m=80,n=64,k=1024")
# It is not reported, and only shows that the last workload's trace has ended.
LAST_WORKLOAD = "gemv:n=16,k=64,format=int2"
# Several tiles, each with its start and its end.
TRACED_INSTRUCTIONS = 30_000
BLOCK_WEIGHTS = 32
# The multiply-adds of one instruction, and how many of those the core starts in a cycle.
PRODUCTS = {"sdot": 16, "fmla": 4}
PIPES = 2
IS_TILE = re.compile(r"::multiply(_rows?)?(::)?<.*Neon<true>")
# Every call of a tile passes through the one of these that its format has.
IS_ENTRY = re.compile(r" [tT] [\w:<>]*::multiply::<")
PAGE_BYTES = 4096
IS_BRANCH = re.compile(r"(b|bl|br|blr|ret|cbn?z|tbn?z|b\.\w+)\b")


def llvm(tool: str, *arguments: str, given: str | None = None) -> str:
    command = [f"llvm-{tool}{os.environ.get('LLVM_SUFFIX', '')}", *arguments]
    return subprocess.run(command, input=given, text=True, stdout=subprocess.PIPE, check=True).stdout


def build() -> Path:
    """At fixed addresses, and with the type arguments in the names of functions."""
    folder = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target/neon-cycles"))
    variables = {
        "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER": "aarch64-linux-gnu-gcc",
        "RUSTFLAGS": "-C relocation-model=static -C symbol-mangling-version=v0",
    }
    command = ["cargo", "build", "--profile", "test", "--target", TARGET, "--target-dir", folder]
    subprocess.run(command, cwd=ROOT, env=os.environ | variables, check=True)
    return folder / TARGET / "debug/rooftest"


class Tiles:
    """The machine code of every format's tiles."""

    def __init__(self, binary: Path) -> None:
        plain, readable = (llvm("nm", "-S", "-p", "--defined-only", *more, str(binary)) for more in ([], ["-C"]))
        pairs = zip(plain.splitlines(), readable.splitlines(), strict=True)
        symbols = [(line.split(), name) for line, name in pairs if IS_TILE.search(name)]
        names = ",".join(fields[3] for fields, _ in symbols)
        listing = llvm("objdump", "--no-show-raw-insn", f"--disassemble-symbols={names}", str(binary))
        lines = re.findall(r"^ *([0-9a-f]+):\s+(.*?)\s*(?:[</].*)?$", listing, re.MULTILINE)
        self.binary = binary
        self.ranges = ",".join(f"0x{start}+0x{size}" for (start, size, *_), _ in symbols)
        self.entries = {int(fields[0], 16) for fields, name in symbols if IS_ENTRY.search(name)}
        self.instructions = {int(at, 16): text for at, text in lines}

    def block(self, at: int) -> Iterator[str]:
        """qemu names only the start of a block, which ends at a branch or with its page."""
        while True:
            yield self.instructions[at]
            if IS_BRANCH.match(self.instructions[at]) or (at + 4) % PAGE_BYTES == 0:
                return
            at += 4

    def traces(self, workloads: list[str]) -> Iterator[list[str]]:
        """`bench` checks each workload's output in turn before it times any. Neighbours differ in format."""
        command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a76"]
        command += ["-d", "exec,nochain", "-dfilter", self.ranges, "-D", "/dev/stdout"]
        command += [str(self.binary), "bench", "--threads", "1", *workloads, LAST_WORKLOAD]
        entry, trace = None, []
        with subprocess.Popen(command, text=True, stdout=subprocess.PIPE) as qemu:
            try:
                for line in qemu.stdout or ():
                    at = int(line.split("/")[1], 16)
                    if at in self.entries and at != entry:
                        if trace:
                            yield trace
                        entry, trace = at, []
                    if len(trace) < TRACED_INSTRUCTIONS:
                        trace.extend(self.block(at))
            finally:
                qemu.kill()


def estimate(instructions: list[str]) -> str:
    counts = Counter(text.split()[0] for text in instructions)
    kind = "sdot" if counts["sdot"] else "fmla"
    blocks = counts[kind] * PRODUCTS[kind] / BLOCK_WEIGHTS
    # llvm-mca follows no branch, and gives a call 100 cycles.
    code = "\n".join("b ." if IS_BRANCH.match(text) else text for text in instructions)
    row = f"{len(instructions) / blocks:14.2f}"
    for core in CORES:
        options = ["-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-all-views=0", "-summary-view"]
        cycles = int(llvm("mca", *options, given=code).split("Total Cycles:")[1].split()[0])
        row += f"{cycles / blocks:10.2f} {counts[kind] / PIPES / cycles:4.0%}"
    return row


def main() -> None:
    tiles = Tiles(build())
    workloads = [f"{shape},format={name}" for shape in SHAPES for name in FORMATS]
    print(f"For {BLOCK_WEIGHTS} weights and one row of x: instructions, then cycles and the share of the arithmetic roof.")
    print(f"{'':52}", *(f"{core:>14}" for core in CORES))
    for workload, trace in zip(workloads, tiles.traces(workloads), strict=False):
        print(f"{workload:38}{estimate(trace)}", flush=True)


if __name__ == "__main__":
    main()
