"""Writes the pages that the browser tests open, each with the JSON of the same command.

    python3 tests/pages/make.py FOLDER

It times a few small kernels, whose verdicts do not matter.
"""

import json
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import records

ROOT = Path(__file__).resolve().parents[2]
ROOFTEST = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/rooftest"
MARKUP = "</script><!--<img src=x onerror=alert(1)><b id=injected>&amp;"
CASES = [
    "gemv:n=4096,k=4096,format=f16",
    "gemv:n=4096,k=4096,format=int4",
    "gemm:m=256,n=512,k=512,format=f16",
    "add:n=2000000",
]
NETWORK = f"""schema: 1
name: '{MARKUP}'
layers:
  - {{ name: '{MARKUP}', workload: 'gemm:m=$tokens,n=2048,k=2048' }}
  - {{ name: residual, workload: 'add:n=2000000' }}
"""


def write_weights(path):
    """A safetensors file, in which outliers make one layer more sensitive than the others."""
    generator, header, data = random.Random(1), {}, b""
    outliers = {"embed_tokens": 1, "layers.0.up_proj": 1, "layers.0.down_proj": 30, MARKUP: 1}
    for name, outlier in outliers.items():
        values = [generator.gauss(0, outlier if at % 97 == 0 else 1) for at in range(64 * 128)]
        offsets = [len(data), len(data) + 4 * len(values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": [64, 128], "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def make(folder, name, *arguments, flag="--html"):
    page = folder / f"{name}.html"
    page.unlink(missing_ok=True)
    with open(folder / f"{name}.json", "w") as record:
        code = subprocess.call([ROOFTEST, *arguments, "--json", flag, page], stdout=record)
    if code not in (0, 1, 3) or not page.exists():
        sys.exit(f"{name}: rooftest exited with {code}")


def write_other_board(folder):
    """The run as another board would have made it, with one case failed and one never timed."""
    run = json.loads((folder / "check.json").read_text())
    run["device"]["name"] = MARKUP
    run["device"]["settings"]["power_mode"] = "7W"
    failed, untimed = run["cases"][:2]
    failed.update(name=MARKUP, verdict="fail", reason=MARKUP, error=0.5)
    failed.update(predicted_s=0.002, measured_s=0.003)
    untimed.update(verdict="skipped", bound_s=None, predicted_s=None, measured_s=None, error=None)
    for verdict in run["summary"]:
        run["summary"][verdict] = sum(case["verdict"] == verdict for case in run["cases"])
    run["outcome"] = "failed"
    for roof in run["calibrations"][0]["roofs"]["bandwidth"]:
        if roof["level"] == "dram":
            roof["bytes_per_s"] = 10e9 if roof["access"] == "read" else 15e9
    (folder / "other.json").write_text(json.dumps(run))


def write_fitted_profile(folder):
    """Of a T4 that takes 10 us, and then its weights at 200 GB/s."""
    sizes = [512, 2048, 8192, 32768, 131072]
    rows = [f"gemv,f16,{n},{k},{10 + 2 * n * k / 200e3}" for n in sizes for k in sizes]
    timings = folder / "timings.csv"
    timings.write_text("\n".join(["op,format,n,k,time_us", *rows]))
    command = [ROOFTEST, "fit", timings, "--device", "t4", "-o", folder / "fit.yaml"]
    subprocess.check_call(command, stdout=subprocess.DEVNULL)


def write_engine(folder):
    """trtexec's profile and layer information, of two activations and a plugin."""
    tensor = [{"Dimensions": [1, 64, 224, 224], "Format/Datatype": "Half"}]
    kinds = {"relu": "Activation", MARKUP: "Activation", "plugin": "PluginV2"}
    layers = [
        {"Name": name, "LayerType": kind, "Inputs": tensor, "Outputs": tensor}
        for name, kind in kinds.items()
    ]
    profile = [{"name": name, "averageMs": 0.1 * at} for at, name in enumerate(kinds, 1)]
    files = {folder / "layers.json": {"Layers": layers}, folder / "layer-times.json": profile}
    for path, content in files.items():
        path.write_text(json.dumps(content))
    return list(files)


def make_lone_plan(folder, text):
    """A plan that loses nothing, for a file with markup in its name."""
    small = ROOT / "fixtures/oracles/decoders/small"
    named = folder / "<b id=injected>'&amp;.gguf"
    named.write_bytes((small / "model.gguf").read_bytes())
    make(folder, "lone", "plan", named, *text, "--max-bytes", "1MB", "--for", "llama.cpp", "--no-frontier")


def make_invented(folder):
    def report(name, runs):
        make(folder, name, "report", *records.write_runs(folder / "runs", runs), flag="-o")

    report("failed", {"failed": records.failed_run(MARKUP)})
    report("two", dict(zip(["before", "after"], records.two_runs(MARKUP))))
    for name, count, shapes in [("history", 20, 4), ("hundred", 100, 20)]:
        days = enumerate(records.daily_runs(count, shapes, MARKUP))
        report(name, dict(sorted((f"day-{day}", run) for day, run in days)))
    (folder / "launches.csv").write_text(records.launches(MARKUP))
    make(folder, "launches", "import", folder / "launches.csv", "--device", "a100-80gb")
    make(folder, "unfit", "model", "llama-3-70b", "--device", "jetson-orin-nano-8gb")
    runtime = ["--mix", "Q4_K_M", "--runtime", "llama.cpp", "--device", "jetson-agx-orin-64gb"]
    make(folder, "runtime", "model", "llama-3-8b", *runtime)
    records.write_gguf(folder / "ours.gguf")


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    network, weights = folder / "network.yaml", folder / "weights.safetensors"
    network.write_text(NETWORK)
    write_weights(weights)
    cpu = ["--device", "cpu", "--threads", "1"]
    make(folder, "check", "check", *CASES, *cpu)
    make(folder, "precision", "sweep", "precision", "gemv:n=2048,k=4096", *cpu)
    make(folder, "sparsity", "sweep", "sparsity", "--size", "512", *cpu)
    make(folder, "measured", "model", network, "--context", "8", "--measure", *cpu)
    make(folder, "model", "model", "llama-3-8b", "--format", "q4_0", "--device", "a100-80gb")
    make(folder, "counts", "model", "resnet-50")
    make(folder, "sensitivity", "sensitivity", weights, "--threshold", "0.01", "--device", "t4")
    make(folder, "imported", "import", *write_engine(folder), "--device", "t4")
    text = ["--text", ROOT / "LICENSE-APACHE", "--tokens", "128"]
    budget = ["--max-bytes", "60kB", "--device", "t4", "-o", folder / "plan.yaml"]
    make(folder, "plan", "plan", ROOT / "fixtures/oracles/decoders/small", *text, *budget)
    make_lone_plan(folder, text)
    make_invented(folder)
    write_other_board(folder)
    make(folder, "report", "report", folder / "check.json", folder / "other.json", flag="-o")
    sweeps = [folder / "precision.json", folder / "sparsity.json"]
    make(folder, "sweeps", "report", *sweeps, flag="-o")
    write_fitted_profile(folder)
    make(folder, "fitted", "model", "llama-3-8b", "--format", "f16", "--profile", folder / "fit.yaml")
    # A run's calibrations are those of a profile, and JSON is YAML.
    calibrations = json.loads((folder / "check.json").read_text())["calibrations"]
    (folder / "profile.yaml").write_text(json.dumps({"schema": 1, "calibrations": calibrations}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
