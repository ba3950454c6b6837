"""The reports of cutrace, for a program that runs under it.

    try:
        answer = model(request)
    except RuntimeError:
        for finding in cutrace.report().errors:
            log.error(finding.text)
"""

from typing import Any

from cutrace._report import Error, Finding, Report, is_active, report

__all__ = ["Error", "Finding", "Report", "is_active", "report"]


def load_ipython_extension(shell: Any) -> None:
    """Shows each new error below the cell that met it. `%load_ext cutrace` calls this."""
    from cutrace._notebook import Notebook

    Notebook(shell).attach()
