#!/usr/bin/env bats
# The ways to install that are too slow for `make test`.
load ../lib/common
load ../lib/wheel

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

@test "pipx installs it" {
    PIPX_HOME=$PWD/pipx PIPX_BIN_DIR=$PWD/bin PIPX_MAN_DIR=$PWD/man PYTHONPATH=$INSTALLERS \
        "$PYTHON" -m pipx install "$WHEEL"
    diagnoses_example bin/cutrace
}

@test "the extras put NVIDIA's files where cutrace looks for them" {
    pip_into env "${WHEEL}[cupti,cupti-cu12,nvdisasm]"
    "$(echo env/lib/python3*/site-packages/nvidia/cu13/bin/nvdisasm)" --version
    ls env/lib/python3*/site-packages/nvidia/{cu13/lib/libcupti.so.13,cuda_cupti/lib/libcupti.so.12}
}

@test "pip builds the last commit, and the result does not need the clone" {
    MAKEFLAGS=DEPS=$BUILD/deps pip_into env --no-cache-dir "git+file://$ROOT@$(git -C "$ROOT" rev-parse HEAD)"
    diagnoses_example env/bin/cutrace
}
