"""Programs that live on after a fault, which is reported meanwhile."""

from collections.abc import Iterator, Mapping

import checks as c
from running import Case, Evidence, Lane

ON_ERROR = ["--on-error", 'echo "on-error at: $(date +%s.%N)"; cp "$1" announced; :']


def announced_once(evidence: Evidence) -> str:
    run = evidence.traced
    c.expect("announced in time", run.printed("announced in time:"), "yes")
    c.expect("the number of errors printed", run.stderr.count("error["), 1)
    c.expect("the number of calls of --on-error", run.stderr.count("on-error at:"), 1)
    called = float(run.stderr.split("on-error at:")[1].split()[0])
    return f"after {called - float(run.printed('faulted at:')):.2f} s"


def live_cases(faults: Mapping[str, tuple[str, int]], env: Mapping[str, str]) -> Iterator[Case]:
    fault = [c.found("kernel-fault"), announced_once]
    checks = [*fault, c.points_to("python/server.py", "launch"), c.exits(0)]
    yield Case("live-server", ["server.py"], checks, ON_ERROR, env, ["torch"], lane=Lane.QUIET)
    for way in ("idle", "told"):
        for kind, (_, code) in faults.items():
            if way == "told" and kind not in ("store", "assert"):
                continue
            command = ["@kernels/faults", "lives-on", kind, "107", way]
            checks = [*fault, c.blames_planted, c.error_code(code), c.first_seen_as_printed]
            yield Case(f"live-{way}/{kind}", command, checks, ON_ERROR, lane=Lane.QUIET)
