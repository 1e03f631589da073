"""Work other than validation that the workers take off the main process."""

from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Generic, TypeVar

from validator.chain.jobs import Returned, Run
from validator.chain.workers import InlineWorker, Worker

Value = TypeVar("Value")
Next = TypeVar("Next")


class Task(Generic[Value]):
    """A result that is on its way. It arrives inside `Chain.poll`, or at once if there are no processes."""

    def __init__(self) -> None:
        self._returned: Returned | None = None
        self._callbacks: list[Callable[[Task[Value]], None]] = []

    @staticmethod
    def of(value: Next) -> "Task[Next]":
        """One that is done already."""
        task: Task[Next] = Task()
        task.finish(Returned(value, None))
        return task

    @property
    def done(self) -> bool:
        return self._returned is not None

    def result(self) -> Value:
        """What the function returned. What it raised is raised here."""
        assert self._returned
        if self._returned.error:
            raise copy(self._returned.error)  # a traceback on our own would keep the caller's frames alive
        value: Value = self._returned.value
        return value

    def when_done(self, callback: Callable[["Task[Value]"], None]) -> None:
        if self.done:
            callback(self)
        else:
            self._callbacks.append(callback)

    def then(self, step: Callable[[Value], "Task[Next] | Next"]) -> "Task[Next]":
        """Give the result to `step`, in the main process. An error from either goes to the new task."""
        following: Task[Next] = Task()

        def go_on(task: Task[Value]) -> None:
            returned = Run(lambda: step(task.result()), ()).outcome()
            if isinstance(returned.value, Task):
                returned.value.when_done(following._finish_as)
            else:
                following.finish(returned)

        self.when_done(go_on)
        return following

    def finish(self, returned: Returned) -> None:
        self._returned = returned
        while self._callbacks:
            self._callbacks.pop(0)(self)

    def _finish_as(self, other: "Task[Value]") -> None:
        self.finish(Run(other.result, ()).outcome())


class Tasks:
    """Gives each task to the worker with least to do, and hands back its result."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._owed: dict[Worker, deque[Task[Any]]] = {worker: deque() for worker in workers}

    def delegate(
        self, function: Callable[..., Value], *arguments: object, unless: bool = False
    ) -> Task[Value]:
        """Call a module-level function that does no I/O. Its arguments and result must suit `pickle`.

        Blocks that reach the worker later wait for it, so keep it short, and keep few under way. Set
        `unless` for a call that is quicker than the trip, and it is made here and now.
        """
        task: Task[Value] = Task()
        worker = min(self._owed, key=lambda worker: (len(self._owed[worker]), worker.load))
        if unless or isinstance(worker, InlineWorker):
            task.finish(Run(function, arguments).outcome())
        else:
            worker.send(Run(function, arguments))
            self._owed[worker].append(task)
        return task

    def deliver(self) -> None:
        for worker, owed in self._owed.items():
            while worker.returned:
                owed.popleft().finish(worker.returned.popleft())
