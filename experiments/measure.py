"""What the benchmarks share: timing, calling R, and printing tables."""

import hashlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

HERE = Path(__file__).parent


def timed(function, repeats=7):
    """The median seconds of a warm call, and the cores that it kept busy."""
    jax.block_until_ready(function())
    seconds, cpu = [], time.process_time()
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(function())
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), (time.process_time() - cpu) / sum(seconds)


def first_call(setup, statement):
    """The median seconds that `statement` takes in a new process, after its imports and `setup`."""
    script = (
        f"import time, jax, numpy as np, jaxllq\n{setup}\n"
        f"start = time.perf_counter(); jax.block_until_ready({statement}); print(time.perf_counter() - start)"
    )
    return statistics.median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def run_r(script, **inputs):
    """Run a script below this folder. It reads JSON from its first argument and writes to its second."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.json"), Path(folder, "out.json")
        source.write_text(json.dumps(inputs, default=lambda array: np.asarray(array).tolist()))
        subprocess.run(["Rscript", HERE / script, source, target], check=True)
        return json.loads(target.read_text())


def kept_r(script, **inputs):
    """`run_r`, for answers that are not timings. They are kept on disk, by script and inputs."""
    request = (HERE / script).read_text() + json.dumps(
        inputs, default=lambda array: np.asarray(array).tolist()
    )
    path = HERE / "output" / "peers" / f"{hashlib.sha256(request.encode()).hexdigest()[:20]}.json"
    if not path.exists():
        answers = run_r(script, **inputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(answers))
    return json.loads(path.read_text())


def machine():
    device = jax.devices()[0].device_kind
    return f"{platform.machine()}, {os.cpu_count()} cores, device {device}, jax {jax.__version__}"


def header(*titles):
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print(_line(cells), flush=True)


def markdown(titles, rows):
    return "\n".join(_line(cells) for cells in [titles, ["---"] * len(titles), *rows])


def _line(cells):
    return "| " + " | ".join(map(str, cells)) + " |"
