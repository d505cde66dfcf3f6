"""Communicators: the ranks that run a program with collectives together."""

import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import Self

from thunkrt import _core
from thunkrt._devices import Device, context_of

_TIMEOUT = 120.0


class Communicator:
    """One rank. All ranks create the same executors and start the same runs, each on a thread or process of its own.

    unique_id: from Communicator.new_unique_id() on one of the ranks.
    timeout: for how many seconds a rank waits for the others, to connect or in one collective.
    """

    def __init__(
        self, device: str | Device, unique_id: bytes, rank: int, count: int, *, timeout: float = _TIMEOUT
    ) -> None:
        self._context = context_of(device)
        self._native = _core.join_communicator(
            self._context, bytes(unique_id), operator.index(rank), operator.index(count), timeout
        )

    @staticmethod
    def new_unique_id() -> bytes:
        """An ncclUniqueId. It serves one set of ranks, once."""
        return _core.new_unique_id()

    @classmethod
    def for_devices(cls, devices: Iterable[str | Device], *, timeout: float = _TIMEOUT) -> list[Self]:
        """All the ranks, in this process: ["cuda:0", "cuda:1"], or ["host"] * 4."""
        if isinstance(devices, str):
            raise TypeError("devices must be a sequence, with one for each rank")
        contexts = [context_of(device) for device in devices]
        return list(map(cls._of, contexts, _core.create_communicators(contexts, timeout)))

    @classmethod
    def from_nccl(cls, device: str | Device, address: int, *, timeout: float = _TIMEOUT) -> Self:
        """Over the ranks of the caller's ncclComm_t, which must outlive the result and its executors."""
        context = context_of(device)
        return cls._of(context, _core.borrow_communicator(context, operator.index(address), timeout))

    @property
    def rank(self) -> int:
        return self._native.rank()

    @property
    def count(self) -> int:
        return self._native.rank_count()

    @property
    def device_id(self) -> str:
        return self._context.id

    def withdraw(self, reason: str) -> None:
        """In place of the next load or run, which then fails on all ranks. Those in this process hear at once."""
        self._native.withdraw(reason)

    def __repr__(self) -> str:
        return f"<thunkrt.Communicator: rank {self.rank} of {self.count}, on {self.device_id}>"

    @classmethod
    def _of(cls, context: _core.Context, native: _core.Communicator) -> Self:
        made = cls.__new__(cls)
        made._context, made._native = context, native
        return made


@contextlib.contextmanager
def taking_turn(communicator: object) -> Iterator[None]:
    """Tells the other ranks of an error that comes before the runtime has, so that they fail the same run or load."""
    if not isinstance(communicator, Communicator):
        yield
        return
    native = communicator._native
    before = native.turns()
    try:
        yield
    except BaseException as error:
        if native.turns() == before:
            native.withdraw(ascii(error))
        raise
