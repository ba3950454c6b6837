# Shared by the end-to-end tests: `load common`.
# shellcheck disable=SC2034  # the variables are for the tests
bats_require_minimum_version 1.5.0

ROOT=$(realpath "$BATS_TEST_DIRNAME/../..")
BUILD=${BUILD:-$ROOT/build}
CUTRACE=$BUILD/bin/cutrace

# As part of a traced script: prints the folder of its run's temporary trace.
# shellcheck disable=SC2016
PRINT_TRACE_FOLDER='grep -aoE "/[[:print:]]*/cutrace\.[[:alnum:]]{6}" "$CUTRACE_PAGES/../run.lock"'

use_fake_driver() {
    export LD_LIBRARY_PATH=$BUILD/fake${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

require_nvcc() {
    command -v nvcc >/dev/null || skip "needs nvcc"
}

require_mount_namespace() {
    ((EUID == 0)) || skip "needs root"
    unshare --mount true 2>/dev/null || skip "cannot create a mount namespace here"
}

# Retries a command for up to 20 seconds.
eventually() {
    local attempt
    for ((attempt = 0; attempt < 400; attempt++)); do
        "$@" && return
        sleep 0.05
    done
    echo "never came true: $*" >&2
    return 1
}
