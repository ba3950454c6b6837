#!/usr/bin/env bats
# The wheel, installed somewhere awkward. bundle.bats tests more of the same files.
# shellcheck disable=SC2016,SC2154  # inner shells expand the quoted text; bats sets $output
load ../lib/common
load ../lib/wheel

setup_file() {
    export VENV="$BATS_FILE_TMPDIR/my [own] env"
    pip_into "$VENV" --no-index "$WHEEL"
}

teardown_file() {
    find "/dev/shm/cutrace-links-$EUID" -lname "$BATS_FILE_TMPDIR/*" -delete || true
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    SITE=$(compgen -G "$BATS_FILE_TMPDIR/my*/lib/python3*/site-packages")
}

require_portable() {
    [[ $WHEEL == *manylinux_2_28* ]] || skip "needs the build for glibc 2.28"
}

@test "pip installs a command that finds a fault" {
    diagnoses_example "$VENV/bin/cutrace"
}

@test "uv installs it as a tool" {
    UV_TOOL_DIR=$PWD/tools UV_TOOL_BIN_DIR=$PWD/bin "$INSTALLERS/bin/uv" tool install --no-config \
        --offline --python "$PYTHON" "$WHEEL"
    diagnoses_example bin/cutrace
}

@test "it works where uv only links to its cache" {
    "$PYTHON" -m venv --without-pip env
    env -u UV_NO_CACHE "$INSTALLERS/bin/uv" pip install --no-config --offline --link-mode symlink \
        --cache-dir cache --python env/bin/python "$WHEEL"
    [[ -L env/bin/cutrace ]]
    diagnoses_example env/bin/cutrace
}

@test "it works when the user preloads the system's GLib, which the command still gets" {
    glib=$(pkg-config --variable=libdir glib-2.0)/libglib-2.0.so.0
    diagnoses_example env LD_PRELOAD="$glib" "$VENV/bin/cutrace"
    run -0 env LD_PRELOAD="$glib" "$VENV/bin/cutrace" -- env
    [[ $output == *"LD_PRELOAD=$glib:"* && $output != *HELD* ]]
}

@test "it works for root when no other user may read it, and pip removes all of it" {
    ((EUID == 0)) || skip "needs root"
    (umask 077 && pip_into env --no-index "$WHEEL" && chmod -R go= env)
    diagnoses_example env/bin/cutrace
    "$PYTHON" -m pip --python env/bin/python uninstall --quiet --yes cutrace
    [[ -z $(find env -type f -path 'env/*cutrace*') ]]
}

@test "the command gets the signal dispositions and the variables that a build gives it" {
    show() {
        (trap '' PIPE XFSZ && env -i "$1" -- /bin/sh -c 'grep "^Sig[IB]" /proc/self/status; env' |
            sed 's/=.*//' | sort)
    }
    [[ $(show "$VENV/bin/cutrace") == "$(show "$CUTRACE")" ]]
    [[ $(head -c 4 "$VENV/bin/cutrace") == $'\177ELF' ]]
}

@test "the Python package finds the command of its environment, which need not be active" {
    use_fake_driver
    run -1 "$VENV/bin/cutrace" -o kept -- "$BUILD/demo/histogram"
    run -0 env -i "$VENV/bin/python" -c 'import cutrace; print(cutrace.report("kept").errors[0].id)'
    [[ $output == kernel-fault ]]
    run -0 "$VENV/bin/python" -c 'from importlib.metadata import version; print(version("cutrace"))'
    [[ $("$VENV/bin/cutrace" --version) == "cutrace $output" ]]
}

@test "it installs a kernel for another Python" {
    export HOME=$PWD LD_LIBRARY_PATH=$BUILD/fake:$BUILD/programs
    run -0 "$VENV/bin/cutrace" kernel install --python /usr/bin/python3
    run -0 /usr/bin/python3 "$ROOT/tests/programs/live/run_cells.py" \
        'import ctypes; gpu = ctypes.CDLL("libsuite.so"); gpu.suite_fault(); assert gpu.suite_sync() == 0'
    [[ $output == *"error[kernel-fault]"* ]]
}

@test "CUPTI is taken from the environment, by a program that is not Python's" {
    install -D "$BUILD/fake_cupti/cupti/libcupti.so.13" "$SITE/nvidia/cu13/lib/libcupti.so.13"
    LD_LIBRARY_PATH=$BUILD/fake:$BUILD/fake_cupti/runtime run -0 \
        "$VENV/bin/cutrace" --cupti on -o kept -- "$BUILD/programs/runtime" open
    babeltrace2 kept/ctf | grep -F "$SITE/nvidia/cu13/lib/libcupti.so.13"
}

# The fake driver runs no machine code, so a unit test stands in for the command.
@test "nvdisasm is taken from the environment" {
    printf '#!/bin/sh\n: >"%s"; exit 1\n' "$PWD/asked" | install -D /dev/stdin "$SITE/nvidia/cu13/bin/nvdisasm"
    cp "$BUILD/unit/device_code_test" "$VENV/bin"
    (cd "$ROOT" && "$VENV/bin/device_code_test")
    [[ -e asked ]]
}

@test "it is under 12 MB, and needs only glibc 2.28 and libgcc_s" {
    require_portable
    (($(stat -c %s "$WHEEL") < 12000000))
    mapfile -t files < <(find "$VENV/bin/cutrace" "$VENV/lib/cutrace" -type f ! -name '*.xsd')
    readelf -dV "${files[@]}" >headers
    [[ $(grep -o 'GLIBC_2[.0-9]*' headers | sort -V | tail -n 1) == GLIBC_2.28 ]]
    printf '%s\n' "${files[@]##*/}" >carried
    sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' headers | sort -u | grep -vxFf carried >needed
    run -1 grep -vE '^(ld-linux.*|lib(c|m|dl|pthread|rt|gcc_s))\.so' needed
    run -1 grep icu carried
    run -1 grep -E 'R(UN)?PATH.*(\[|:)/' headers
}

@test "it knows the functions of each math library" {
    require_portable
    for name in cublasSgemm_v2 cublasLtMatmul cudnnBackendExecute cufftPlan1d curandGenerate \
        cusolverDnSgetrf cusparseSpMV; do
        grep -qa "^$name .*:" "$VENV/lib/cutrace/libcutrace-recorder.so"
    done
}

@test "it has the notices, and says where each source is" {
    require_portable
    cd "$SITE"/cutrace-*.dist-info/licenses
    [[ -s README && -s common-licenses/GPL-2 && -s common-licenses/LGPL-2.1 ]]
    for package in lttng-tools lttng-ust libbabeltrace2-0 libglib elfutils libiberty-dev; do
        grep -q "^$package"$'\t' sources.txt
    done
    while IFS=$'\t' read -r package origin _; do
        [[ $(find "$package" -name recipe -prune -o -type f -size +0 -print) ]]
        [[ $origin == Debian ]] || grep -rqE '(url|git): ' "$package/recipe"
    done <sources.txt
}
