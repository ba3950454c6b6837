# Shared by the tests of the wheel: `load wheel`, after common.
# shellcheck disable=SC2034,SC2154  # the variables are for the tests; bats sets $output
WHEEL=$(compgen -G "$BUILD/cutrace-*.whl")
INSTALLERS=$BUILD/deps/installers
PYTHON=$(python3 -c 'import sys; print(sys.executable)')
export PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 UV_NO_CACHE=1

# pip_into FOLDER ARGUMENT...: makes a virtual environment, and installs into it.
pip_into() {
    "$PYTHON" -m venv --without-pip "$1"
    "$PYTHON" -m pip --python "$1/bin/python" install --quiet "${@:2}"
}

# The words start a cutrace, which must find the fault in the example. PROGRAMS is a build.
diagnoses_example() {
    LD_LIBRARY_PATH=$BUILD/fake run -1 "$@" --json report.json -- "${PROGRAMS:-$BUILD}/demo/histogram"
    [[ $output == *"error[kernel-fault]: count_bins("*"launch 42 of 100"*"histogram.c:"* ]]
    jq -e '.complete and .findings[0].certainty == "proven"' report.json
}
