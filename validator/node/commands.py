"""The operator's shell commands: Core's -blocknotify, -alertnotify, -startupnotify and -shutdownnotify."""

import logging
import shlex
import subprocess
from collections.abc import Callable

import trio

from script.hashes import to_hex
from validator.chain.events import Event, Settled
from validator.chain.view import TipView
from validator.node.settings import NodeSettings

AT_ONCE = 16

log = logging.getLogger(__name__)


class Commands:
    """Runs each beside the node. Only a block's hash or a warning of our own is put into a command."""

    def __init__(
        self, settings: NodeSettings, view: TipView, is_syncing: Callable[[], bool], nursery: trio.Nursery
    ) -> None:
        self._settings, self._is_syncing, self._nursery = settings, is_syncing, nursery
        self._limiter = trio.CapacityLimiter(AT_ONCE)
        if settings.block_command:
            view.subscribe(self._hear)

    def started(self) -> None:
        if self._settings.startup_command:
            self._nursery.start_soon(self._run, self._settings.startup_command)

    def alert(self, warning: str) -> None:
        self._start(self._settings.alert_command, shlex.quote(warning))

    async def stopping(self) -> None:
        async with trio.open_nursery() as nursery:
            for command in self._settings.shutdown_commands:
                nursery.start_soon(self._run, command)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Settled) and not self._is_syncing():
            self._start(self._settings.block_command, to_hex(event.entry.hash))

    def _start(self, command: str, argument: str) -> None:
        if command and not self._nursery.cancel_scope.cancel_called:
            self._nursery.start_soon(self._run, command.replace("%s", argument))

    async def _run(self, command: str) -> None:
        def run() -> None:
            try:
                if status := subprocess.call(command, shell=True, stdin=subprocess.DEVNULL):
                    log.warning("the command %r ended with status %d", command, status)
            except (OSError, ValueError) as error:
                log.warning("cannot run the command %r: %s", command, error)

        await trio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=self._limiter)
