"""Headless Chromium, driven over its debugging pipe. It can reach nothing but loopback."""

import base64
import fcntl
import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.running import wait_until

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
OPTIONS = (
    "--headless --disable-gpu --no-first-run --no-proxy-server --remote-debugging-pipe --disable-quic "
    "--disable-background-networking --disable-component-update --disable-sync"
)
KEY_CODES = {"Tab": 9, "ArrowRight": 39}

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")

# The least ratio, as WCAG measures it, between any text and what lies behind it
LEAST_CONTRAST = """(() => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255)
      .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = each => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour.startsWith("rgba") ? behind(each.parentElement) : colour;
  };
  const hasText = each => [...each.childNodes].some(child => child.nodeType === 3 && child.data.trim());
  return Math.min(...[...document.querySelectorAll("body :not(script)")].filter(hasText).map(each => {
    const ratio = light(getComputedStyle(each).color) / light(behind(each));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


class Tab:
    def __init__(self, commands, replies):
        self.complaints = []  # script errors, and breaches of the page's policy
        self._loaded = set()  # the navigations that are complete
        self._commands, self._replies, self._unread, self._count, self._session = (
            commands,
            replies,
            b"",
            0,
            {},
        )
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Runtime.enable")
        self.send("Log.enable")
        self.send("Page.enable")
        self.send("Page.setLifecycleEventsEnabled", enabled=True)

    def send(self, method, **params):
        self._count += 1
        command = {"id": self._count, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (message := self._next_message()).get("id") != self._count:
            self._note(message)
        assert "error" not in message, message
        return message["result"]

    def _note(self, event):
        if event.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.complaints.append(event["params"])
        elif event.get("method") == "Page.lifecycleEvent" and event["params"]["name"] == "load":
            self._loaded.add(event["params"]["loaderId"])

    def _next_message(self):
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], 120)[0], "Chromium does not answer"
            more = os.read(self._replies, 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def open(self, url, width=390, height=700):
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        # A question that is put while one document replaces another may be answered with an error.
        navigation = self.send("Page.navigate", url=url).get("loaderId")  # none within the same document
        while navigation and navigation not in self._loaded:
            self._note(self._next_message())
        assert self.value("location.href") == url

    def value(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, expression):
        wait_until(lambda: self.value(expression), step=0.1)

    def press(self, key):
        for kind in ("rawKeyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=KEY_CODES[key])

    def least_contrast(self):
        """In the light and in the dark scheme."""
        ratios = []
        for scheme in ("dark", "light"):
            self.send(
                "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}]
            )
            ratios.append(self.value(LEAST_CONTRAST))
        return min(ratios)

    def picture(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])


@contextmanager
def browser(profile):
    (their_input, commands), (replies, their_output) = os.pipe(), os.pipe()

    def place_pipes():
        moved = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (their_input, their_output)]
        for number, end in enumerate(moved, 3):
            os.dup2(end, number)

    line = [CHROMIUM, *OPTIONS.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    line += [f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]  # root needs that
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, preexec_fn=place_pipes, close_fds=False, **quiet) as process:
        os.close(their_input)
        os.close(their_output)
        try:
            yield Tab(commands, replies)
        finally:
            process.terminate()
            os.close(commands)
            os.close(replies)
