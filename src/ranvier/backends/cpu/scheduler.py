"""The native code that runs a program's stages and shares each among threads.

Every thread has a queue of tasks, packed into one word, and takes from the others' when its own is empty. The same
thread therefore tends to get the same rows in every stage, and one that is not running delays nobody: its tasks are
taken. A task is claimed before its stage is looked up, and a stage cannot end while one of its tasks is claimed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from ranvier.backends.cpu.builder import POINTER, Builder, Type, Value, Variable
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.routines import Source
from ranvier.core.dtypes import int32, int64, uint8

LINE = 16  # Words between fields that different threads write, so that they share no cache line or pair of lines.


class Pool(IntEnum):
    """Where the fields of a thread pool are, in words."""

    THREADS = 0
    YIELD = 1  # The system's function that lets another thread run,
    NAP = 2  # and the one that sleeps for some microseconds.
    BUSY = LINE
    STAGE = 2 * LINE
    ADDRESSES = 2 * LINE + 1
    DONE = 3 * LINE
    QUEUES = 4 * LINE  # For each thread, (one past its last task) << 32 | (its next task).


class Stage(IntEnum):
    ROUTINE = 0
    SLOTS = 1
    TILES = 2
    TASKS = 3
    STATUS = 4  # If not null, a byte that must be true after this stage for the program to go on.


class Call(IntEnum):
    """A run of stages."""

    STAGES = 0
    COUNT = 1
    ADDRESSES = 2
    ARGUMENTS = 3


_SPINS = 64  # Between a worker's offers of its core. Being paused then is harmless, since it holds no task.
_IDLE_SPINS = 100_000  # Before a worker goes to sleep: a few milliseconds, which outlast the Python between two calls.
# After this many spins the caller naps, so that a worker that was paused in the middle of a task can have its core.
_PATIENT_SPINS, _NAP_MICROSECONDS = 8000, 20
_I64 = Type(int64)


def _word(base: Value, index: int | Value) -> Value:
    return base.at(int(index) if isinstance(index, int) else index, int64)


def _get(base: Value, index: int | Value) -> Value:
    return _word(base, index).load(int64)


def _pointer(base: Value, index: int | Value) -> Value:
    return _word(base, index).load(POINTER)


def _observe(place: Value) -> Value:
    return place.code.emit(_I64, f"load atomic i64, {place} acquire, align 8")


def _publish(place: Value, value: int | Value) -> None:
    word = value if isinstance(value, Value) else place.code.constant(value, int64)
    place.code.line(f"store atomic {word}, {place} release, align 8")


def _increase(place: Value, amount: Value) -> Value:
    return place.code.emit(_I64, f"atomicrmw add {place}, {amount} acq_rel")


def _has_task(queue: Value) -> Value:
    return (queue & 0xFFFFFFFF) < (queue >> 32)


def _run_tiles(stage: Value, addresses: Value, first: Value, last: Value, thread: Value) -> None:
    stage.code.call(_pointer(stage, Stage.ROUTINE), _I64, addresses, _pointer(stage, Stage.SLOTS), first, last, thread)


class _Scheduler:
    def __init__(self, machine: Machine) -> None:
        self.code = Builder(machine)

    def number(self, value: int) -> Value:
        return self.code.constant(value, int64)

    @contextmanager
    def flushing_denormals(self) -> Iterator[None]:
        """Numbers near 1e-40 take a hundred times longer unless they count as zero. The caller's mode is restored."""
        code = self.code
        if self.code.machine.is_x86:
            saved, changed = code.stack(Type(int32)), code.stack(Type(int32))
            code.call("llvm.x86.sse.stmxcsr", None, saved)
            changed.store(saved.load(int32) | 0x8040)
            code.call("llvm.x86.sse.ldmxcsr", None, changed)
            yield
            code.call("llvm.x86.sse.ldmxcsr", None, saved)
        else:
            mode = code.call("llvm.aarch64.get.fpcr", _I64)
            code.call("llvm.aarch64.set.fpcr", None, mode | 1 << 24)
            yield
            code.call("llvm.aarch64.set.fpcr", None, mode)

    def spin(self, spins: Variable) -> None:
        if self.code.machine.is_x86:
            self.code.call("llvm.x86.sse2.pause", None)
        else:
            self.code.call("llvm.aarch64.isb", None, self.code.constant(15, int32))
        spins.value += 1

    def write_drain(self) -> None:
        """`drain(pool, thread)` runs tasks until no queue has one, and returns how many it ran."""
        code = self.code
        with code.function("drain", POINTER, int64) as (pool, me):
            threads, ran, tried = _get(pool, Pool.THREADS), Variable(self.number(0)), Variable(self.number(0))
            with code.repeat() as leave_if:
                other = me + tried.value
                queue = _word(pool, (other < threads).where(other, other - threads) * LINE + Pool.QUEUES)
                tried.value += 1
                with code.when(_has_task(_observe(queue))):
                    claim = _increase(queue, self.number(1))
                    with code.when(_has_task(claim)):
                        stage, task = _pointer(pool, Pool.STAGE), claim & 0xFFFFFFFF
                        tiles, tasks = _get(stage, Stage.TILES), _get(stage, Stage.TASKS)
                        first, last = task * tiles // tasks, (task + 1) * tiles // tasks
                        _run_tiles(stage, _pointer(pool, Pool.ADDRESSES), first, last, me)
                        ran.value += 1
                        tried.value = self.number(0)
                leave_if(tried.value.equals(threads))
            code.give_back(ran.value)

    def write_work(self) -> None:
        """`work(pool, thread)` helps with whatever comes, and returns when nothing has come for a while."""
        code = self.code
        with code.function("work", POINTER, int64) as (pool, me), self.flushing_denormals():
            spins = Variable(self.number(0))
            with code.repeat() as leave_if:
                with code.when(_has_task(_observe(_word(pool, me * LINE + Pool.QUEUES)))):
                    _increase(_word(pool, Pool.DONE), code.call("drain", _I64, pool, me))
                    spins.value = self.number(0)
                self.spin(spins)
                with code.when((spins.value % _SPINS).equals(0)):
                    code.call(_pointer(pool, Pool.YIELD), Type(int32))
                with code.when(spins.value > _IDLE_SPINS):
                    leave_if(_observe(_word(pool, Pool.BUSY)).equals(0))

    def write_run(self, name: str, first_item: int, data: int) -> None:
        """`run(pool, call, tuple of arrays)` runs the stages, and returns 1 if a status byte stopped it."""
        code = self.code
        with code.function(name, POINTER, POINTER, POINTER) as (pool, call, arrays):
            addresses, stopped = _pointer(call, Call.ADDRESSES), Variable(self.number(0))
            # Asking NumPy for an address takes a microsecond, which is too long for dozens of arrays on every call.
            with code.loop(0, _get(call, Call.ARGUMENTS)) as n:
                address = _pointer(arrays.at(first_item, uint8), n).at(data, uint8).load(int64)
                with code.when(address.differs(_get(addresses, n))):  # Other cores keep the table cached.
                    _word(addresses, n).store(address)
            _publish(_word(pool, Pool.BUSY), 1)
            with (
                self.flushing_denormals(),
                code.loop(0, _get(call, Call.COUNT)) as n,
                code.when(stopped.value.equals(0)),
            ):
                stage = _word(_pointer(call, Call.STAGES), n * len(Stage))
                self.run_stage(pool, stage, addresses)
                with code.when(_get(stage, Stage.STATUS).differs(0)):
                    stopped.value = _pointer(stage, Stage.STATUS).load(uint8).equals(0).to(int64)
            _publish(_word(pool, Pool.BUSY), 0)
            code.give_back(stopped.value)

    def run_stage(self, pool: Value, stage: Value, addresses: Value) -> None:
        code, tasks, threads = self.code, _get(stage, Stage.TASKS), _get(pool, Pool.THREADS)
        alone = tasks.equals(1) | threads.equals(1)
        with code.when(alone):
            _run_tiles(stage, addresses, self.number(0), _get(stage, Stage.TILES), self.number(0))
        with code.when(alone ^ True):
            _word(pool, Pool.STAGE).store(stage)
            _word(pool, Pool.ADDRESSES).store(addresses)
            before = _observe(_word(pool, Pool.DONE))
            with code.loop(0, threads) as thread:
                first, last = thread * tasks // threads, (thread + 1) * tasks // threads
                _publish(_word(pool, thread * LINE + Pool.QUEUES), last << 32 | first)
            others = tasks - code.call("drain", _I64, pool, self.number(0))
            spins = Variable(self.number(0))
            with code.repeat() as leave_if:
                leave_if((_observe(_word(pool, Pool.DONE)) - before).equals(others))
                self.spin(spins)
                with code.when(spins.value > _PATIENT_SPINS):
                    code.call(_pointer(pool, Pool.NAP), Type(int32), code.constant(_NAP_MICROSECONDS, int32))


def write_scheduler(object_layout: tuple[int, int], name: str, machine: Machine) -> Source:
    """`object_layout` is where a tuple keeps its first item, and an array the address of its data, in bytes."""
    scheduler = _Scheduler(machine)
    scheduler.write_drain()
    scheduler.write_work()
    scheduler.write_run(name, *object_layout)
    return Source(str(scheduler.code), 0, 0)
