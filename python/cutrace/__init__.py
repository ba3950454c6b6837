"""The reports of cutrace, for a program that runs under it.

    try:
        answer = model(request)
    except RuntimeError:
        for finding in cutrace.report().errors:
            log.error(finding.text)
"""

import sys
from typing import Any

# The wheel installs under any Python, for the sake of the command.
if sys.version_info < (3, 10):  # noqa: UP036
    raise ImportError("the package cutrace needs Python 3.10 or later; the command does not")

from cutrace._report import Error, Finding, Report, is_active, report

__all__ = ["Error", "Finding", "Report", "is_active", "report"]


def load_ipython_extension(shell: Any) -> None:
    """Shows each new error below the cell that met it. `%load_ext cutrace` calls this."""
    from cutrace._notebook import Notebook

    Notebook(shell).attach()
