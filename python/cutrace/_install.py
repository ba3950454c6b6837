"""`cutrace kernel install` runs this, with the name, the prefix or "", and the options of a run."""

from __future__ import annotations

import os
import shutil
import sys
from importlib import import_module


def install(name: str, prefix: str, options: list[str]) -> str:
    """Returns the kernel's folder."""
    import_module("cutrace")
    ipykernel = import_module("ipykernel.kernelspec")
    manager = import_module("jupyter_client.kernelspec").KernelSpecManager()
    start = [os.environ["CUTRACE_COMMAND"], "kernel", "start", *options, "--"]
    kernel = ipykernel.make_ipkernel_cmd(extra_arguments=["--ext=cutrace"])
    fields = {"argv": start + kernel, "display_name": f"Python 3 ({name})"}
    draft = ipykernel.write_kernel_spec(overrides=fields)
    try:
        return str(manager.install_kernel_spec(draft, name, user=not prefix, prefix=prefix or None))
    finally:
        shutil.rmtree(os.path.dirname(draft))


def main(name: str, prefix: str, *options: str) -> int:
    try:
        folder = install(name, prefix, list(options))
    except ModuleNotFoundError as problem:
        message = f"{sys.executable} lacks {problem.name}; install ipykernel, or give --python"
    except ImportError as problem:
        message = f"{sys.executable} cannot run the kernel: {problem}"
    except (OSError, ValueError) as problem:
        message = str(problem)
    else:
        print(f'Installed the kernel "Python 3 ({name})" for {sys.executable} in {folder}')
        return 0
    print(f"cutrace kernel: {message}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
