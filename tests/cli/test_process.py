"""The command as a process: what it loads, and how it stops."""

import os
import signal
import subprocess
import sys

import pytest

import bootcover as bc

BOOTCOVER = [sys.executable, "-m", "bootcover"]


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bootcover", "predict", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pandas", "numba", "matplotlib"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([*BOOTCOVER, "example", "claims"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (1, b"")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_a_command_without_a_traceback(number, status):
    # The table is larger than a pipe holds, so the command is still writing when the signal comes.
    script = (
        "import signal, pandas, bootcover, bootcover.cli;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "bootcover.example = lambda name: pandas.DataFrame({'n': range(10**5)});"
        "bootcover.cli.main(['example', 'long'])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.read(1)
        process.send_signal(number)
        _, notes = process.communicate(timeout=60)
    assert process.returncode == status
    assert b"Traceback" not in notes


def test_a_warning_is_one_line(tmp_path):
    bc.example("salamanders").replace({"site": {"S02": "s01"}}).to_csv(tmp_path / "sites.csv")
    command = [*BOOTCOVER, "fit", tmp_path / "sites.csv", "--formula", "mass ~ length + (1 | site)"]
    notes = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    (line,) = [text for text in notes.splitlines() if "compiling" not in text]
    assert line.startswith("Warning: ")
    assert "s01" in line
