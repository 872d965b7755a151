"""A command that is forked from `fork_server.py`, which spares it seconds of imports."""

import atexit
import io
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path

BOARD = ("railedge.edge", "railedge.firmware_bridge", "railedge.train.simulation", "numpy.random")
TRAINING = (*BOARD, "railedge.train", "railedge.export", "torch._dynamo", "torch.onnx", "onnx")
NEEDS_TORCH = ("train", "evaluate", "export", "tune", "reproduce", "demo")
# Pytest and libraries set these in the tests' own process as they go.
INCIDENTAL = ("PYTEST_", "KMP_", "TORCHINDUCTOR_", "CUBLAS_")
SERVER_ENV = {**os.environ, "OMP_NUM_THREADS": "1"}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def suits(env):
    """Python and libraries read the environment as they load, so a fork would miss a change."""
    return all(name.startswith(INCIDENTAL) for name, _ in env.items() ^ SERVER_ENV.items())


@cache
class Server:
    def __init__(self, modules):
        (self.connection, theirs), self.lock = Pipe(), threading.Lock()
        with theirs:
            command = [sys.executable, Path(__file__).with_name("fork_server.py"), str(theirs.fileno()), *modules]
            self.process = subprocess.Popen(command, env=SERVER_ENV, pass_fds=[theirs.fileno()], **PIPES)
        atexit.register(self.stop)

    def stop(self):
        self.process.kill()
        self.process.communicate()

    def ask(self, request, details, pipes=()):
        with self.lock:
            try:
                self.connection.send((request, details))
                for pipe in pipes:
                    send_handle(self.connection, pipe, self.process.pid)
                return self.connection.recv()
            except (EOFError, ConnectionError):
                raise RuntimeError(f"the fork server has ended: {self.process.communicate()[1]}") from None


class Forked:
    """The part of `Popen` that the tests use. `Popen` itself has no public way to adopt a process."""

    def __init__(self, argv, cwd, env):
        self.args, self.returncode = argv, None
        self._server = Server(TRAINING if set(argv[1:2]) & set(NEEDS_TORCH) else BOARD)
        our_ends, its_ends = zip(os.pipe(), os.pipe(), strict=True)
        self.stdout, self.stderr = map(os.fdopen, our_ends)
        self._output = {self.stdout: bytearray(), self.stderr: bytearray()}
        try:
            self.pid = self._server.ask("start", (argv, Path(cwd).absolute(), env), its_ends)
        finally:
            for end in its_ends:
                os.close(end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.stderr.close()
        self.wait()

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask("poll", self.pid)
        return self.returncode

    def wait(self, timeout=None):
        began_s = time.monotonic()
        while self.poll() is None:
            self._check_timeout(began_s, timeout)
            time.sleep(0.005)
        return self.returncode

    def communicate(self, timeout=None):
        """Reads both pipes together, since the command would block on a full one."""
        began_s = time.monotonic()
        with selectors.DefaultSelector() as selector:
            for pipe in self._output:
                if not pipe.closed:
                    selector.register(pipe, selectors.EVENT_READ)
            while selector.get_map():
                self._check_timeout(began_s, timeout)
                for ready, _ in selector.select(0.1):
                    data = os.read(ready.fd, 65536)
                    self._output[ready.fileobj] += data
                    if not data:
                        selector.unregister(ready.fileobj)
                        ready.fileobj.close()
        self.wait(timeout)
        # The wrapper decodes and translates line ends as `text=True` does.
        return tuple(io.TextIOWrapper(io.BytesIO(data)).read() for data in self._output.values())

    def send_signal(self, number):
        if self.poll() is None:  # after that, its id may belong to another process
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _check_timeout(self, began_s, timeout):
        if timeout is not None and time.monotonic() - began_s > timeout:
            raise subprocess.TimeoutExpired(self.args, timeout)
