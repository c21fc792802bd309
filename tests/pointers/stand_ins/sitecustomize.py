"""With this folder on PYTHONPATH, the real CuPy and Triton run on the virtual GPU, for tests."""

import importlib.util
import sys


class _Watcher:
    """It imports nothing early, since `safeview run` must see the program's imports first."""

    def __init__(self, module, stand_in):
        self._module, self._stand_in = module, stand_in

    def find_spec(self, name, path=None, target=None):
        if name != self._module:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_install(module):
            execute(module)
            if module.__name__ == name:
                importlib.import_module(self._stand_in).install(module)

        spec.loader.exec_module = execute_and_install
        return spec


sys.meta_path.insert(0, _Watcher("cupy_backends.cuda.api.runtime", "cupy_runtime"))
sys.meta_path.insert(0, _Watcher("triton.backends.nvidia.driver", "triton_driver"))
