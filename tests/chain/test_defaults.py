"""The default workers and cache, on machines made of a few files."""

import os
import resource

import pytest

from validator.chain.defaults import default_resources

GIB = 1 << 30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def machine(groups="0::/", files=(), memory=64 * GIB, cores=32, address_space=resource.RLIM_INFINITY):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
        monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": memory // 4096, "SC_PAGE_SIZE": 4096}.get)
        monkeypatch.setattr(resource, "getrlimit", lambda _: (address_space, address_space))
        contents = {f"sys/fs/cgroup/{name}": text for name, text in dict(files).items()}
        for name, text in (contents | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return machine


V1 = "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc"


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, (16, 1024)),
        ({"cores": 2, "memory": 4 * GIB}, (2, 1024)),
        ({"memory": GIB}, (2, 112)),
        ({"memory": GIB // 4}, (1, 16)),
        ({"address_space": GIB}, (2, 112)),
        ({"files": {"memory.max": "max", "cpu.max": "max 100000"}}, (16, 1024)),
        ({"files": {"memory.max": GIB, "cpu.max": "50000 100000"}}, (1, 240)),
        (
            {"groups": "0::/a/b", "files": {"a/memory.high": 2 * GIB, "a/b/cpu.max": "250000 100000"}},
            (3, 752),
        ),
        ({"groups": V1, "files": {"memory/memory.limit_in_bytes": GIB}}, (2, 112)),
        ({"groups": V1, "files": {"memory/docker/abc/memory.limit_in_bytes": 2**63 - 4096}}, (16, 1024)),
        (
            {"groups": V1, "files": {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}},
            (4, 1024),
        ),
        ({"groups": V1, "files": {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}}, (16, 1024)),
    ],
)
def test_they_fit_the_tightest_limit(machine, facts, expected):
    assert default_resources(system=machine(**facts)) == expected


def test_the_cache_leaves_room_for_the_workers_that_were_asked_for(machine):
    assert default_resources(8, machine(memory=2 * GIB)) == (8, 112)
