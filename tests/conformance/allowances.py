"""Runs one of Core's functional tests, unchanged, inside the network namespace that `run` made for it.

A node that is not Core is allowed three things, and nothing else: its log lines may differ, a refusal to
start may be worded differently, and its data directory may be laid out differently.
"""

import fcntl
import os
import runpy
import socket
import struct
import sys
import time
from contextlib import contextmanager
from unittest import mock

SET_INTERFACE_FLAGS = 0x8914  # SIOCSIFFLAGS
UP_AND_RUNNING = 0x41
LOG_PAUSE, LONGEST_LOG_PAUSE = 0.5, 3


def bring_up_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))


def allow_other_log_lines(node_class):
    """A test may be waiting for the line, and not only checking it, so a pause takes its place.

    One that says how long it would wait for the line gets that time, up to a limit.
    """

    @contextmanager
    def pause(*arguments, timeout=0, **keywords):
        yield
        time.sleep(max(LOG_PAUSE, min(timeout, LONGEST_LOG_PAUSE)))

    node_class.assert_debug_log = node_class.busy_wait_for_debug_log = pause


def allow_other_refusals(node_class):
    """The node must still exit with a status other than 0."""
    check = node_class.assert_start_raises_init_error

    def check_without_wording(node, extra_args=None, *arguments, **keywords):
        check(node, extra_args)

    node_class.assert_start_raises_init_error = check_without_wording


def allow_another_layout(framework):
    """The framework mines a starting chain once, and then deletes whatever is not one of Core's folders."""
    make_chain = framework.BitcoinTestFramework._initialize_chain

    class Sparing:
        def __getattr__(self, name):
            return getattr(os, name)

        def rmdir(self, path):
            """It is the wallets folder, which only Core makes."""

        def remove(self, path):
            if os.path.splitext(path)[1] in (".dat", ".log"):
                os.remove(path)

    def make_and_keep_chain(test):
        with mock.patch.object(framework, "os", Sparing()):
            make_chain(test)

    framework.BitcoinTestFramework._initialize_chain = make_and_keep_chain


def main():
    del sys.argv[0]
    sys.path[0] = os.path.dirname(sys.argv[0])
    from test_framework import test_framework, test_node

    bring_up_loopback()
    allow_other_log_lines(test_node.TestNode)
    allow_other_refusals(test_node.TestNode)
    allow_another_layout(test_framework)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
