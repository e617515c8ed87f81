"""Several devices, and two processes on the loopback address."""

import json
import socket
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

from tests import on_devices as program


def run(*argument_lists):
    processes = [
        subprocess.Popen([sys.executable, program.__file__, *a], stdout=subprocess.PIPE)
        for a in argument_lists
    ]
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


@pytest.mark.parametrize("processes", [1, 2])
def test_results_do_not_depend_on_the_devices(processes):
    if processes > 1 and not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("JAX's CPU processes talk at the host's own name, which is not the loopback address here")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    for result in run([]) if processes == 1 else run([address, "0"], [address, "1"]):
        assert result["devices"] == 2 * processes
        assert_allclose(result["study"], program.study(), atol=1e-5)
