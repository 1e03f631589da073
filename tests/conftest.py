"""py-bitcoinkernel has no wheel for Python 3.14. There, the modules that compare with it are skipped."""

import sys

import pytest


class ModuleWithoutKernel(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "pbk":
                pytest.skip("py-bitcoinkernel has no wheel for this Python")
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return ModuleWithoutKernel.from_parent(parent, path=module_path) if sys.version_info >= (3, 14) else None
