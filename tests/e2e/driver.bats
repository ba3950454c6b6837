#!/usr/bin/env bats
# A driver that cannot be used: the stub, no GPU, versions that do not fit, and NVML.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031  # bats sets $stderr, and each test is a subshell
load ../lib/common
load ../lib/verdict
load ../lib/nvidia

require_no_gpu() {
    [[ ! -e /dev/nvidia0 && ! -e /proc/driver/nvidia ]] || skip "needs a machine without a GPU"
}

link_runtime() {
    require_libraries toolkit "$@"
    local object=$BUILD/obj/tests/programs/core/needs_runtime.o folder=$NVIDIA/toolkit/lib
    c++ "$object" "$folder/libcudart_static.a" -ldl -lpthread -lrt -o static
    cc "$object" -L"$folder" -Wl,-rpath,"$folder" -lcudart -o shared
}

# Traces a command on a machine whose kernel module has the version $1.
trace_with_module() {
    require_mount_namespace
    [[ -d /proc/driver ]] || skip "needs /proc/driver to mount on"
    cat >with-module <<END
mount -t tmpfs none /proc/driver && mkdir /proc/driver/nvidia || exit
echo "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  $1  Release Build" \
    >/proc/driver/nvidia/version
exec "\$@"
END
    run --separate-stderr unshare --mount sh with-module \
        timeout 120 "$CUTRACE" --json report.json -- "${@:2}"
    printf '%s\n' "$output" "$stderr"
}

# Puts a copy of the fake driver with the version $2 in the folder $1.
install_driver() {
    mkdir -p "$1"
    cp "$BUILD/fake/libcuda.so.1" "$1/libcuda.so.$2"
    ln -s "libcuda.so.$2" "$1/libcuda.so.1"
}

@test "a program linked to the real stub, and the help fixes it" {
    require_libraries stub
    LD_LIBRARY_PATH=$NVIDIA/stub/lib/stubs:$LD_LIBRARY_PATH
    trace -- setup device
    only_error driver-stub '.error.code == 34 and (.details.path | test("/stubs/libcuda.so"))'
    apply_help
    trace -- setup device
    succeeds_quietly
}

@test "the real runtime opens the real stub" {
    link_runtime stub
    LD_LIBRARY_PATH=$NVIDIA/stub/lib/stubs
    trace -- ./static
    [[ $output == "cudaMalloc: 34" ]]
    only_error driver-stub '.details.path | test("/stubs/libcuda.so")'
    report_has '.findings[0].details.reason == "LD_LIBRARY_PATH"'
    trace -- ./static optional
    report_has '.verdict == "healthy" and .complete'
    [[ -z $stderr ]]
    trace -- python3 -c 'import ctypes; exit(ctypes.CDLL("libcuda.so.1").cuInit(0))'
    only_error driver-stub
}

@test "a real driver with no GPU" {
    require_no_gpu
    require_libraries compat
    LD_LIBRARY_PATH=$NVIDIA/compat/lib
    trace -- python3 -c 'import ctypes; exit(ctypes.CDLL("libcuda.so.1").cuInit(0))'
    only_error no-device '.error.code == 100 and .details.machine_gpus == "0"'
}

@test "CUDA_VISIBLE_DEVICES hides every GPU, and the help fixes it" {
    for value in "" -1 7; do
        export CUDA_VISIBLE_DEVICES=$value
        trace -- setup device
        only_error no-device ".details.machine_gpus and
            any(.notes[]; . == \"CUDA_VISIBLE_DEVICES is \\\"$value\\\"\")"
        apply_help
        trace -- setup device
        succeeds_quietly
    done
}

@test "a device number out of range gives the count" {
    export FAKE_CUDA_DEVICES=sm_90,sm_90,sm_90 CUDA_VISIBLE_DEVICES=1,2
    trace -- setup device 2
    only_error no-device '.error.code == 101 and .details.visible_gpus == "2" and
        .details.visible_devices == "1,2" and .help == ["use a device from 0 to 1"]'
    trace -- setup device 1
    succeeds_quietly
    trace -- setup careless 2
    only_error no-device '.follow_on == 2'
    trace -- setup count
    only_warning no-device
}

@test "falling back to the CPU is a warning, and going on regardless is an error" {
    export FAKE_CUDA_DEVICES=
    is_undisturbed setup fallback
    only_warning no-device
    trace -- setup careless
    ((status == 0))
    only_error no-device '.follow_on == 3'
}

@test "the real CUDA 13 runtime, static and shared, on a real CUDA 12 driver" {
    link_runtime compat
    LD_LIBRARY_PATH=$NVIDIA/compat/lib
    is_undisturbed ./static optional
    only_warning driver-mismatch
    for program in static shared; do
        trace -- "./$program"
        [[ $output == "cudaMalloc: 35" ]]
        only_error driver-mismatch '.error.code == 35 and .details.driver_cuda_version == "12.9" and
            .details.runtime_cuda_version == "13" and .details.library_version == "575.57.08"'
    done
    report_has '.findings[0].details.runtime_path | test("libcudart.so.13")'
}

@test "bindings that ask an old driver for new functions and then start it are no mismatch" {
    export FAKE_CUDA_VERSION=12040
    trace -- setup bindings start
    report_has '.findings == []'
    trace -- setup bindings give-up
    only_error driver-mismatch '.certainty == "likely" and .details.driver_cuda_version == "12.4"'
}

@test "a compatibility libcuda that does not match the kernel module (fake)" {
    install_driver cuda/compat 575.57.08
    install_driver system 580.95.05
    for code in 803 804; do
        LD_LIBRARY_PATH=$PWD/cuda/compat:$PWD/system
        FAKE_CUDA_FAIL=cuInit:1:$code trace_with_module 580.95.05 setup device
        only_error driver-mismatch ".error.code == $code and
            .details.library_version == \"575.57.08\" and .details.module_version == \"580.95.05\""
        [[ $stderr == *cuda/compat/libcuda.so.575.57.08* && $stderr == */proc/driver/nvidia/version* ]]
        apply_help
        [[ $(ldd "$BUILD/programs/setup") == *"$PWD/system/libcuda.so.1"* ]]
    done
}

@test "NVML does not match the kernel module (fake)" {
    LD_LIBRARY_PATH+=:$BUILD/fake/nvml
    FAKE_NVML_INIT=18 trace_with_module 570.86.15 python3 "$ROOT/tests/programs/core/tools.py" nvml
    only_error driver-mismatch '.details.library_version == "580.95.05" and
        .details.module_version == "570.86.15" and any(.help[]; test("reboot"))'
}

@test "NVML lacks a process's memory, or does not start (fake)" {
    LD_LIBRARY_PATH+=:$BUILD/fake/nvml
    FAKE_NVML_USED=unavailable tools nvml
    only_error nvml-unavailable '.title | test("not available")'
    FAKE_NVML_INIT=9 tools nvml
    only_error nvml-unavailable '.details.result == "NVML_ERROR_DRIVER_NOT_LOADED (9)"'
    FAKE_NVML_MEMORY=3 tools nvml
    only_error nvml-unavailable '.title | test("memory")'
}

@test "a program that does without NVML's answers is left in peace (fake)" {
    LD_LIBRARY_PATH+=:$BUILD/fake/nvml
    tools nvml
    succeeds_quietly
    FAKE_NVML_MEMORY=3 tools nvml optional
    succeeds_quietly
    FAKE_NVML_PROCESSES=4 tools nvml optional
    succeeds_quietly
    FAKE_NVML_INIT=18 is_undisturbed python3 "$ROOT/tests/programs/core/tools.py" nvml optional
    only_warning driver-mismatch
}

@test "no GPU is never proven by a later failure alone, nor an error if the command went on" {
    export FAKE_CUDA_DEVICES=
    trace -- sh -c 'setup device; status=$?; env true; exit $status'
    only_error no-device '.certainty == "likely"'
    [[ $stderr == *'may have another cause'* ]]
    for script in 'setup device; env true; exit 9' 'setup fallback; exit 9'; do
        trace -- sh -c "$script"
        only_warning no-device
    done
}

@test "the help takes every stub off the path, whatever its folder is called" {
    require_libraries stub
    for folder in one two; do
        install -D "$NVIDIA/stub/lib/stubs/libcuda.so" $folder/libcuda.so.1
        LD_LIBRARY_PATH=$PWD/$folder:$LD_LIBRARY_PATH
    done
    trace -- setup device
    only_error driver-stub '.details.version == null'
    apply_help
    trace -- setup device
    succeeds_quietly
}

@test "an old driver hides a newer one" {
    link_runtime compat
    install_driver newer 580.95.05
    LD_LIBRARY_PATH=$NVIDIA/compat/lib:$PWD/newer
    trace -- ./shared
    only_error driver-mismatch '.details | .other_version == "580.95.05" and .reason == "LD_LIBRARY_PATH"'
    apply_help
    [[ $(ldd "$BUILD/programs/setup") == *"$PWD/newer/libcuda.so.1"* ]]
}
