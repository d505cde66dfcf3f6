"""An object of sides.py or torch_loops.py in a process of its own."""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from typing import Any


class Worker:
    """`make` is the module, the class, and its arguments after the programs' names."""

    def __init__(self, label: str, names: list[str], make: tuple[Any, ...], **environment: str) -> None:
        self.label, self.names, self.make = label, list(names), make
        self.environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **environment}
        self.compiled: set[str] = set()
        self.start()

    def start(self) -> None:
        self.pipe: Connection
        self.pipe, theirs = Pipe()
        command = [sys.executable, __file__, str(theirs.fileno())]
        self.process = subprocess.Popen(command, env=self.environment, pass_fds=[theirs.fileno()])
        theirs.close()
        self.pipe.send((*self.make[:2], self.names, *self.make[2:]))
        self.compiled.clear()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            self.pipe.send((method, *arguments))
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"{self.label} failed at {method}{arguments}") from None

    def first_result(self, name: str) -> Any:
        seconds = self.call("first_result", name)
        self.compiled.add(name)
        return seconds

    def compile_rest(self) -> None:
        """A peer may fail on a program, as some of XLA's flags do. It then goes without that one."""
        while name := next((name for name in self.names if name not in self.compiled), None):
            try:
                self.first_result(name)
            except RuntimeError as error:
                if self.label in ("default", "thunkrt", "float32", "plugin"):
                    raise
                print(f"{error}; going on without it", flush=True)
                self.names.remove(name)
                self.stop()
                self.start()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def side_by_side(work: Callable[[Worker], object], workers: Iterable[Worker]) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(work, workers))


def serve(pipe: Connection) -> None:
    module, kind, *arguments = pipe.recv()
    side = getattr(importlib.import_module(module), kind)(*arguments)
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(side, method)(*arguments))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
