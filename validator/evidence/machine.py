"""What ran, and on what. Nothing here names a host, a user or a path."""

import json
import os
import platform
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from script.binding import BINDING
from script.build import build_name
from storage import leveldb
from validator.chain.status import runtime_surface, timestamp
from validator.evidence.commit import commit_of
from validator.evidence.documents import PORT, Document

CRYPTO_BACKEND = BINDING
_LIBRARIES = (PORT, CRYPTO_BACKEND, "numpy", "trio", "construct")
_SOURCE_ROOT = Path(__file__).resolve().parents[2]


def provenance() -> Document:
    """The fields that every artifact begins with."""
    python = f"{platform.python_implementation()} {platform.python_version()}"
    return {
        "port": PORT,
        "implementation": PORT,
        "captured_at": timestamp(),
        "runtime_surface": runtime_surface(),
        "native_crypto_backend": CRYPTO_BACKEND,
        "source_commit": source_commit(),
        "versions": {"python": python, "build": build_name(), leveldb.BINDING: leveldb.plyvel.__version__}
        | {name: metadata.version(name) for name in _LIBRARIES},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpu": _proc_fields("cpuinfo").get("model name") or platform.processor() or None,
            "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
            "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        },
    }


@cache
def source_commit() -> str | None:
    """With "-dirty" if the code differs from it. A wheel carries the answer that its build found."""
    if commit := commit_of(_SOURCE_ROOT):
        return commit
    origin = json.loads(metadata.distribution(PORT).read_text("direct_url.json") or "{}")
    return str(origin["vcs_info"]["commit_id"]) if "vcs_info" in origin else None


def memory_bytes(pids: Iterable[int], field: str) -> int | None:
    """A field of /proc/PID/status, summed over the processes. None where there is no /proc."""
    values = [_proc_fields(f"{pid}/status").get(field) for pid in pids]
    return sum(int(value.split()[0]) << 10 for value in values if value) or None


def _proc_fields(name: str) -> dict[str, str]:
    try:
        lines = Path("/proc", name).read_text(errors="replace").splitlines()
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
