"""A folder in which tests run the real `railedge` command."""

import csv
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from support import forked

RAILEDGE = str(Path(sys.executable).with_name("railedge"))
PATIENCE_S = 300

TRACK_CONFIG = """
[sensor]
format = "csv"
rate_hz = 2000
unit = "m/s2"
columns = ["km", "speed_kmh", "left", "right"]
channels = [{ column = "left", rail = "left" }, { column = "right", rail = "right" }]

[position]
source = "column"
column = "km"
unit = "km"
speed_column = "speed_kmh"

[track]
line = "test"
segment_m = 25
"""

BEARING_CONFIG = """
[sensor]
rate_hz = 25600
unit = "g"
columns = ["horizontal", "vertical"]
channels = [{ column = "horizontal" }, { column = "vertical" }]

[position]
source = "fixed"
window_samples = 2560
interval_s = 50
"""


class Workspace:
    """Set `installed` to start every command afresh, as a test of its imports, memory or start-up must."""

    def __init__(self, folder, config=TRACK_CONFIG):
        self.folder, self.command, self.env = Path(folder), RAILEDGE, {**os.environ, "OMP_NUM_THREADS": "1"}
        self.installed = "PYTEST_CURRENT_TEST" not in os.environ  # benchmarks time what users start
        self.folder.mkdir(parents=True, exist_ok=True)
        if config:
            self.write("railedge.toml", config)

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        (self / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return self / name

    def copy_to(self, folder, *names):
        """A new workspace that has only these files."""
        for name in names:
            shutil.copy(self / name, folder)
        return Workspace(folder, config=None)

    def edit_manifest(self, edit):
        """As if `export` had written it so."""
        manifest = json.loads((self / "bundle/manifest.json").read_text())
        edit(manifest)
        text = self.write("bundle/manifest.json", json.dumps(manifest)).read_bytes()
        self.write("bundle/manifest.sha256", hashlib.sha256(text).hexdigest())

    def start(self, *arguments):
        argv = [self.command, *map(str, arguments)]
        if self.installed or self.command != RAILEDGE or not forked.suits(self.env):
            return subprocess.Popen(argv, cwd=self.folder, env=self.env, **forked.PIPES)
        return forked.Forked(argv, self.folder, self.env)

    def run(self, *arguments):
        return finish(self.start(*arguments))

    def refusal(self, *arguments):
        """The message of a command that must fail cleanly."""
        process = self.start(*arguments)
        _, stderr = process.communicate(timeout=PATIENCE_S)
        assert process.returncode != 0, stderr
        assert "Traceback" not in stderr, stderr
        assert stderr.count("Error:") == 1, stderr
        return stderr[stderr.index("Error:") :]

    def table(self, *options):
        """The rows that `results` gives with these options."""
        return list(csv.DictReader(io.StringIO(self.run("results", *options).stdout)))

    def results(self, log="railedge.db"):
        return self.table("--log", log)

    def status(self, log="railedge.db"):
        process = self.start("status", "--json", "--log", log)
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
        assert stdout, stderr
        status = json.loads(stdout)
        assert process.returncode == (3 if status["problems"] else 0), stderr
        return status

    def replay(self, recording, *run_options, replay_options=("--fast",), command=("run",)):
        sender = self.start("replay", recording, *replay_options)
        try:
            received = self.run(*command, "--port", sender.stdout.readline().strip(), *run_options)
            if command == ("run",):
                finish(sender)
            return received
        finally:
            sender.kill()
            sender.communicate()

    @contextmanager
    def daemon(self, *options):
        """Yields the daemon and the far end of its port."""
        with PseudoTerminal() as terminal:
            process = self.start("run", "--port", terminal.path, *options)
            try:
                terminal.wait_for_reader(give_up=lambda: process.poll() is not None)
                yield process, terminal
            finally:
                process.kill()
                process.communicate()

    def feed(self, data, *options):
        with self.daemon(*options) as (process, terminal):
            terminal.write(data)
            terminal.drain()
            process.terminate()
            return finish(process)


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0, stderr
    return subprocess.CompletedProcess(process.args, 0, stdout, stderr)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def without(rows, *columns):
    return [{name: value for name, value in row.items() if name not in columns} for row in rows]


def timeless(rows):
    return without(rows, "time", "latency_ms")


def column(rows, name):
    return [float(row[name]) for row in rows]
