"""Cases for a job under torchrun, with cutrace outside it and inside."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import checks as c
from running import ROOT, Case, Check, Evidence, Failed, Lane, execute

RANKS, FAILING = 4, 2
TIMEOUT = 180
SCRIPT = str(ROOT / "kernels/python/job.py")
TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--standalone"),
    *("--local-addr=127.0.0.1", f"--nproc-per-node={RANKS}"),
]
ENV = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}


def saw_every_rank(evidence: Evidence) -> None:
    ranks = {p["rank"] for p in evidence.report["processes"] if p["launches"]}
    c.expect("the ranks that launched kernels", ranks, set(range(RANKS)))


def silent(evidence: Evidence) -> None:
    c.expect("the verdict", evidence.report["verdict"], "healthy")
    c.expect("the gaps", evidence.report["gaps"], [])
    c.expect("the reports printed", evidence.traced.stderr.count("trace: "), 0)


def blames_one_rank(evidence: Evidence) -> str:
    finding = c.finding(evidence)
    c.expect("the ranks", [process["rank"] for process in finding["processes"]], [FAILING])
    c.expect("the reports printed", evidence.traced.stderr.count("error[kernel-fault]"), 1)
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    uuids = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    if finding["gpu"] not in uuids:
        raise Failed(f"the GPU is {finding['gpu']}, and nvidia-smi lists {uuids}")
    return f"rank {FAILING} on {finding['process']['host']}"


HEALTHY: list[Check] = [c.exits(0), silent, saw_every_rank]
FAILED: list[Check] = [
    c.found("kernel-fault"),
    c.error_code(710),
    c.points_to("python/job.py", "launch"),
    saw_every_rank,
    blames_one_rank,
]


def inside(arguments: list[str], checks: list[Check]) -> Check:
    """A case puts cutrace first, so this check runs the job itself."""

    def check(evidence: Evidence) -> str | None:
        cutrace = str(evidence.setup.cutrace)
        rank = [cutrace, "-o", "job", "--", sys.executable, SCRIPT, *arguments]
        merge = [cutrace, "report", "--format=json", "job"]
        with tempfile.TemporaryDirectory() as name:
            folder, env = Path(name), evidence.env
            job = execute([*TORCHRUN, "--no-python", *rank], env, folder / "torchrun", TIMEOUT)
            report = execute(merge, env, folder / "report", 60)
        if not report.stdout:
            raise Failed(f"no report ({report.ending()}; {job.ending()})")
        merged = replace(evidence, traced=job, report=json.loads(report.stdout))
        return "; ".join(filter(None, [each(merged) for each in checks])) or None

    return check


def case(name: str, command: list[str], checks: list[Check]) -> Case:
    return Case(name, command, checks, env=ENV, modules=["torch"], lane=Lane.QUIET, timeout=TIMEOUT)


def job_cases() -> list[Case]:
    return [
        case("torchrun/outside", [*TORCHRUN, SCRIPT], HEALTHY),
        case("torchrun/inside", ["true"], [inside([], HEALTHY)]),
        case("rank-fault/outside", [*TORCHRUN, SCRIPT, str(FAILING)], FAILED),
        case("rank-fault/inside", ["true"], [inside([str(FAILING)], FAILED)]),
    ]
