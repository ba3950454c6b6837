#!/usr/bin/env bats
# cutrace doctor, on the fake driver, on NVIDIA's own libraries and with no driver.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154  # jq expands; bats sets $stderr
load ../lib/common
load ../lib/nvidia
load ../lib/libraries

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    unset LD_LIBRARY_PATH CUDA_VISIBLE_DEVICES
}

doctor() {
    run --separate-stderr timeout 120 "$CUTRACE" doctor "$@"
    printf '%s\n' "$output" "$stderr"
}

json_has() {
    doctor --format json
    [[ $(jq "$1" <<<"$output") == true ]]
}

help_fixes() {
    doctor
    ((status == 1))
    follow_help "$output"
    doctor
    [[ $status == 0 && $output == *'no problem found' ]]
}

@test "a working machine passes, on one screen, and nothing is left behind" {
    use_fake_driver
    export FAKE_CUDA_DEVICES=sm_90,sm_80 TMPDIR=$PWD/tmp
    mkdir tmp
    doctor
    [[ $status == 0 && -z $stderr && ${#lines[@]} -le 50 && -z $(ls -A tmp) ]]
    [[ $output == *"$BUILD/fake/libcuda.so.1"*'by LD_LIBRARY_PATH'*sm_90*sm_80*tracing*works* ]]
    json_has '.problems == [] and .tracing and [.gpus[].arch] == ["sm_90", "sm_80"]'
}

@test "it works with no driver" {
    require_no_driver
    json_has '.driver == null and .gpus == [] and .tracing and .problems[0].id == "driver-missing"'
    ((status == 1))
}

@test "hidden GPUs are counted, and hiding all is a problem" {
    use_fake_driver
    export FAKE_CUDA_DEVICES=sm_90,sm_80 CUDA_VISIBLE_DEVICES=1
    json_has '.hidden_gpus == 1 and .visible_devices == "1" and .problems == []'
    export CUDA_VISIBLE_DEVICES=
    json_has '.hidden_gpus == 2 and [.problems[].id] == ["no-device"]'
    help_fixes
}

@test "a driver that does not match the kernel module" {
    use_fake_driver
    FAKE_CUDA_FAIL=cuInit:1:803 json_has '[.problems[].id] == ["driver-mismatch"]'
}

@test "an old copy that hides a newer one" {
    make_library old/libcudss.so.77.1 'int x;'
    make_library new/libcudss.so.77.10 'int x;'
    export LD_LIBRARY_PATH=$BUILD/fake:$PWD/old:$PWD/new
    json_has '[.problems[].id] == ["library-shadowed"] and any(.libraries[]; .family == "cudss" and
        .winner.version == "77.1" and .reason == "LD_LIBRARY_PATH" and .others[0].version == "77.10")'
    help_fixes
}

@test "a toolkit is listed with its version, and its CUPTI as out of the loader's sight" {
    make_library kit/extras/CUPTI/lib64/libcupti.so.77 'int x;'
    echo '{"cuda": {"version": "77.2.1"}}' >kit/version.json
    CUDA_HOME=$PWD/kit json_has '.toolkits[0].version == "77.2.1" and
        any(.libraries[].others[]; .soname == "libcupti.so.77" and .version == "77.2.1")'
}

@test "NVIDIA's stub in front of a driver" {
    require_no_driver
    require_libraries stub
    export LD_LIBRARY_PATH=$NVIDIA/stub/lib/stubs:$BUILD/fake
    json_has '[.problems[].id] == ["driver-stub"]'
    help_fixes
}

@test "NVIDIA's driver library with no GPU" {
    [[ ! -e /proc/driver/nvidia ]] || skip "needs a machine without a GPU"
    require_libraries compat
    LD_LIBRARY_PATH=$NVIDIA/compat/lib json_has '.driver.version == "575.57.08" and .problems[0].id == "no-device"'
}

@test "tracing is really tried" {
    use_fake_driver
    mkdir bin
    cp "$CUTRACE" bin
    CUTRACE=bin/cutrace json_has '(.tracing | not) and (.problems[0].title | test("incomplete"))'
    ((status == 1))
}

@test "help, and wrong options" {
    doctor --help
    [[ $status == 0 && $output == Usage:* ]]
    for wrong in --format=xml --format --frob extra; do
        doctor "$wrong"
        [[ $status == 2 && -z $output && $stderr == *"${wrong#*=}"* ]]
    done
}

@test "an old driver that hides a newer one" {
    [[ ! -e /proc/driver/nvidia ]] || skip "needs a machine without a GPU"
    for version in 575.1 580.1; do
        install -D "$BUILD/fake/libcuda.so.1" $version/libcuda.so.$version
        ln -s libcuda.so.$version $version/libcuda.so.1
    done
    export LD_LIBRARY_PATH=$PWD/575.1:$PWD/580.1
    json_has '[.problems[].id] == ["library-shadowed"] and all(.toolkits[]; .path != "/usr/local")'
    help_fixes
}

@test "a damaged driver file is named, as the one that wins" {
    require_no_driver
    mkdir bad
    for size in 0 5000; do
        head -c $size "$BUILD/fake/libcuda.so.1" >bad/libcuda.so.1
        export LD_LIBRARY_PATH=$PWD/bad:$BUILD/fake
        json_has '(.problems[0].title | test("bad/libcuda.so.1 is damaged")) and
            any(.libraries[].winner | objects; (.path | test("bad/libcuda")) and .version == "")'
        help_fixes
    done
}
