#!/usr/bin/env bats
# make install, the Debian package, the oldest headers, the man page and the completion.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

project_make() {
    env -u LD_LIBRARY_PATH make -s -C "$ROOT" BUILD="$(realpath -m --relative-base "$ROOT" "$BUILD")" "$@"
}

does_the_main_job() {
    CUTRACE=$1 trace -o t -- fault store 107
    proves_planted
    run -1 "$1" report --format html t
    [[ $output == *'scatter(int*, long)'* ]]
    "$1" -- cat /proc/self/maps >maps
    grep -F "${1%/bin/cutrace}/lib/cutrace/libcutrace-preload.so" maps
}

subcommands() {
    "$CUTRACE" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]\+\) .*/\1/p'
}

long_options() {
    grep -oE -- '--[a-z][a-z-]+' | grep -vx -- --help | sort -u
}

# With no subcommand, those of a run.
options_in_help() {
    "$CUTRACE" "$@" --help | grep -oE '^  (-[a-z], )?--[a-z-]+' | long_options
}

# Prints what bash offers for the last word.
offers() {
    bash -c 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _cutrace "$1" "${COMP_WORDS[-1]}"; printf "%s\n" "${COMPREPLY[@]}"' \
        "$BUILD/share/bash-completion/completions/cutrace" "$CUTRACE" "$@"
}

@test "an installed copy works after a move, and uninstall leaves none of it" {
    (umask 077 && project_make install DESTDIR="$PWD/a stage's" PREFIX=/opt/tools)
    [[ -z $(find "a stage's" ! -perm -o+r) ]]
    cp -a "a stage's/opt/tools" moved
    does_the_main_job "$PWD/moved/bin/cutrace"
    [[ -f moved/share/man/man1/cutrace.1 && -f moved/share/cutrace/report.schema.json ]]

    touch "a stage's/opt/tools/bin/other"
    project_make uninstall DESTDIR="$PWD/a stage's" PREFIX=/opt/tools
    [[ $(find "a stage's" -type f -o -name cutrace) == "a stage's/opt/tools/bin/other" ]]
    run -2 project_make install PREFIX=relative
    [[ $output == *"PREFIX must be an absolute path"* ]]
}

@test "the Debian package works, and depends on what it loads and runs" {
    command -v dpkg-shlibdeps >/dev/null || skip "needs dpkg-dev"
    project_make deb
    version=$("$CUTRACE" --version)
    package=$BUILD/${version/ /_}_amd64.deb
    dpkg-deb --extract "$package" root
    does_the_main_job "$PWD/root/usr/bin/cutrace"
    depends=$(dpkg-deb --field "$package" Depends)
    for needed in lttng-tools liblttng-ust1 libbabeltrace2 libunwind libdw libjansson libglib2; do
        [[ $depends == *"$needed"* ]]
    done
    [[ $depends != *cuda* && $depends != *nvidia* && -s root/usr/share/doc/cutrace/copyright ]]
}

# Each function that the recorder treats specially, with its role and the places of its arguments.
roles() {
    sed -nE 's/^ *\{"(cu\w+)".* ([0-9]+, ROLE_.*)/\1 \2/p' "$1/gen/api_table.c" |
        grep -vE 'ROLE_(OTHER|GETTER)|CaptureToCig'
}

@test "the newest headers build, and hold no work or error code that an older build lacks" {
    headers=$("$ROOT/scripts/install-deps" "$BUILD/deps" cuda-13.5) ||
        skip "cannot fetch the headers of CUDA 13.5"
    new=$(realpath -m --relative-base "$ROOT" "$BUILD/cuda-13.5")
    BUILD=$BUILD/cuda-13.5 project_make -j"$(nproc)" CUDA_INCLUDE="$headers" CFLAGS=-O0 LTO= \
        "$new"/lib/cutrace/libcutrace-{preload,recorder}.so
    diff <(roles "$BUILD/cuda-13.5") <(roles "$BUILD")
    diff <(grep -o 'CUDA_ERROR_.*' "$BUILD/cuda-13.5/gen/api_table.c") \
        <(grep -o 'CUDA_ERROR_.*' "$BUILD/gen/api_table.c")
    sed -nE 's/^ *(CUDA_ERROR_|cudaError)(\w+) *= *[0-9].*/\1\2/p' "$headers"/{cuda,driver_types}.h |
        xargs -n 1 "$CUTRACE" explain >/dev/null
}

@test "a function that is newer than the table of roles is unknown, though the headers declare it" {
    cat "$BUILD/gen/cuda.i" - >cuda.i <<'END'
CUresult cuFutureRecord(unsigned flags, CUstream stream);
CUresult cuFutureSortAsync(void *keys, CUstream stream);
END
    echo 'PFN_cuFutureRecord_v14000 PFN_cuFutureSortAsync_v14000_ptsz PFN_cuMemAdvise_v8000 PFN_cuMemAdvise_v14000' >typedefs.h
    python3 "$ROOT/scripts/generate_api.py" cuda.i typedefs.h "$ROOT"/format/api{,_newer}.def .
    grep '"cuFutureRecord".*ROLE_UNKNOWN,' api_table.c
    grep '"cuFutureSortAsync".*ROLE_UNKNOWN_WORK' api_table.c
    grep '"cuMemAdvise_v2".*ROLE_OTHER' api_table.c
}

@test "a build with CUDA 12.0's headers follows a CUDA 13 program as well as any" {
    headers=$("$ROOT/scripts/install-deps" "$BUILD/deps" cuda-12.0) ||
        skip "cannot fetch the headers of CUDA 12.0"
    old=$BUILD/cuda-12.0
    BUILD=$old project_make -j"$(nproc)" CUDA_INCLUDE="$headers" CFLAGS=-O0
    grep -q '^CUresult cuCtxSynchronize_v2' "$old/gen/api_newer.h"

    (($(roles "$old" | wc -l) > 100))
    diff <(roles "$old") <(roles "$BUILD")

    CUTRACE=$old/bin/cutrace
    for scenario in "fault store 107" "fault assert 1" "sticky threads" "sticky unreported" \
        "sticky waiting-stream" "loader proc-address" "causes freed struct"; do
        # shellcheck disable=SC2086  # a program and its arguments
        trace -- $scenario
        proves_planted '(.culprits[0].args | length) > 0'
    done
    # Such a build has no headers of cuBLAS, unless the system has.
    trace -- blas checked
    only_error library-error '.error.name == "CUBLAS_STATUS_INVALID_VALUE" and .details.reason'
    [[ $stderr == *"lda = 16"* || $stderr == *"built without a header of cuBLAS"* ]]
    trace --mode deep -- causes graph-data
    only_error kernel-fault '.certainty == "proven" and (.culprits[0].kernel | startswith("lookup"))'
    rm -rf cutrace-*
    for scenario in basic launch-kinds graph-update capture green; do
        is_undisturbed healthy "$scenario"
    done
}

@test "each command's help lists just the options that it takes" {
    (($(subcommands | wc -l) >= 6))
    for command in "" $(subcommands); do
        source=$ROOT/cli/${command:+commands/}${command:-options}.c
        diff <(options_in_help ${command:+"$command"}) \
            <(sed -n '/option_spec table\[\]/,/};/s/^ *{"\([a-z-]*\)",.*/--\1/p' "$source" |
                long_options)
        run -0 "$CUTRACE" ${command:+"$command"} --help
        [[ ${lines[0]} == "Usage: cutrace $command"* ]]
    done
}

@test "the man page is sound, and has just the options of each command" {
    manual=$BUILD/share/man/man1/cutrace.1
    run -0 groff -man -ww -z "$manual"
    [[ -z $output ]]
    grep -F "\"$("$CUTRACE" --version)\"" "$manual"
    for command in "" $(subcommands); do
        sed 's/\\-/-/g' "$manual" | sed -n "/^\.SS cutrace ${command:---}/,/^\.S[SH]/p" >section
        [[ -s section ]]
        diff <(options_in_help ${command:+"$command"}) <(grep -A 1 '^\.TP' section | long_options)
    done
}

@test "bash completes subcommands, options, values, traces and the traced command" {
    diff <(offers '') <(subcommands)
    for command in "" $(subcommands); do
        diff <(options_in_help ${command:+"$command"}) <(offers ${command:+"$command"} -- | long_options)
    done
    [[ $(offers --cupti o | xargs) == "on off" && $(offers --mode = d) == deep ]]
    [[ $(offers explain kernel-f) == kernel-fault ]]
    mkdir "a trace"
    touch a-file
    [[ $(offers report --redact a) == "a trace" && $(offers export -o a-) == a-file ]]
    [[ $(offers -o t -- stres | sort -u) == stress* ]]

    for mode in $(offers --mode ''); do
        "$CUTRACE" --mode "$mode" -o "$mode" -- true
    done
    for format in $(offers report --format ''); do
        "$CUTRACE" report --format "$format" standard
    done
    run -2 "$CUTRACE" report --format none standard
    [[ $output == *"takes $(offers report --format '' | xargs | sed 's/ /, /g; s/\(.*\),/\1 or/'), not"* ]]
}
