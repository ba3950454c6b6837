#!/usr/bin/env bats
# Run-time compilers: NVIDIA's real NVVM, NVRTC and nvJitLink, and the fake driver's JIT.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031  # jq has variables, bats sets $stderr, and each test is a subshell
load ../lib/common
load ../lib/verdict
load ../lib/nvidia

KERNEL='__global__ void k() {}'
PTX=$'.version 8.0\n.target sm_52\n.address_size 64\n'

use_toolkit() {
    require_libraries toolkit "$@"
    LD_LIBRARY_PATH+=:$NVIDIA/toolkit/lib
}

link_compile() {
    use_toolkit "$@"
    cc "$BUILD/obj/tests/programs/core/compile.o" -L"$NVIDIA/toolkit/lib" -lnvrtc -lnvJitLink \
        -Wl,-z,now -o compile
}

@test "an old libnvvm from conda wins and rejects -arch, and the help fixes it" {
    use_toolkit old-nvvm
    LD_LIBRARY_PATH=$NVIDIA/old-nvvm/lib:$LD_LIBRARY_PATH
    tools compile libnvvm.so -arch=compute_90
    only_error library-shadowed '.certainty == "proven" and .details.option == "-arch=compute_90"
        and .details.reason == "LD_LIBRARY_PATH" and .details.origin == "conda"
        and (.details.version | startswith("9.2")) and (.details.other_version | startswith("13."))'
    [[ $stderr == *old-nvvm/lib/libnvvm.so* && $stderr == *"unsupported option"* ]]
    apply_help
    tools compile libnvvm.so -arch=compute_90
    succeeds_quietly
}

@test "a mistyped option is not blamed on the old copy" {
    use_toolkit old-nvvm
    LD_LIBRARY_PATH=$NVIDIA/old-nvvm/lib:$LD_LIBRARY_PATH
    tools compile libnvvm.so -ftzz=1
    only_error compiler-rejected '.help == ["leave out -ftzz=1"] and .details.version == "9.2"'
}

@test "NVVM and NVRTC reject an -arch by dlsym, and take the one offered" {
    use_toolkit
    for case in libnvvm.so:-arch=compute_52 libnvvm.so:-arch=sm_90 \
        libnvrtc.so:--gpu-architecture=sm_52 libnvrtc.so:-arch=sm_990; do
        tools compile "${case%:*}" "${case#*:}"
        only_error compiler-rejected ".details.option == \"${case#*:}\" and
            .details.version == \"13.0\" and any(.notes[]; test(\"from 75 to 121|only PTX\"))"
        [[ $stderr == *"log: "*error* && $stderr == *tools.py:* ]]
        tools compile "${case%:*}" "$(offered_option)"
        succeeds_quietly
    done
}

@test "an -arch inside NVRTC's range gets its own reason, and one that is taken" {
    use_toolkit old-nvvm
    for case in toolkit:sm_101:"101 as 110" toolkit:sm_85:"no architecture 85" \
        old-nvvm:sm_70:"compute_ and not sm_"; do
        IFS=: read -r part arch reason <<<"$case"
        LD_LIBRARY_PATH=$NVIDIA/$part/lib tools compile libnvrtc.so "-arch=$arch"
        only_error compiler-rejected
        [[ $stderr == *"$reason"* && $stderr != *"takes architectures"* ]]
        LD_LIBRARY_PATH=$NVIDIA/$part/lib tools compile libnvrtc.so "$(offered_option)"
        succeeds_quietly
    done
}

@test "a missing header gets -I, with the folder beside NVRTC only for CUDA's own" {
    link_compile
    trace -- ./compile nvrtc '#include <cuda_fp16.h>'
    only_error compiler-rejected '(.details.path | sub("lib/[^/]*$"; "include")) as $folder |
        .help[0] | endswith("pass -I" + $folder)'
    trace -- ./compile nvrtc '#include "mine.h"'
    only_error compiler-rejected '.help[0] | test("holds mine.h with -I")'
}

@test "source that does not compile gives the first error, and stays out of the trace" {
    link_compile
    run ./compile nvrtc '__global__ void k() { missing = 1; /* confidential */ }' -std=c++17
    plain=$output
    [[ $plain == *confidential* ]]
    # The command line is recorded, so the source must not be on it.
    echo '__global__ void k() { missing = 1; /* confidential */ }' >k.h
    trace -o kept -- ./compile nvrtc '#include "k.h"' -I.
    [[ $output == *confidential* ]]
    only_error compiler-rejected '.details.options == "-I." and
        any(.notes[]; test("identifier \"missing\" is undefined"))'
    run -1 grep -r confidential kept report.json
    trace -- ./compile nvrtc '__global__ void k() { missing = 1; /* confidential */ }' -std=c++17
    [[ $output == "$plain" ]]
}

@test "NVRTC without its builtins is library-missing, and the help fixes it" {
    require_libraries old-nvvm
    tools compile "$NVIDIA/old-nvvm/lib/libnvrtc.so" -arch=compute_60
    only_error library-missing '.title | test("libnvrtc-builtins.so.9.2")'
    apply_help
    tools compile "$NVIDIA/old-nvvm/lib/libnvrtc.so" -arch=compute_60
    succeeds_quietly
}

@test "nvJitLink's versioned functions give the option, or the log of a later step" {
    link_compile
    trace -- ./compile link "$PTX" -arch=sm_52
    only_error compiler-rejected '.details.option == "-arch=sm_52" and .details.version == "13.0"'
    trace -- ./compile link "$PTX" "$(offered_option)"
    succeeds_quietly

    undefined="$PTX.extern .func absent(); .entry k() { call absent, (); ret; }"
    run ./compile link "$undefined" -arch=sm_90
    plain=$output
    trace -- ./compile link "$undefined" -arch=sm_90
    [[ $output == "$plain" ]]
    only_error compiler-rejected '.details.options == "-arch=sm_90" and
        .first_seen.call == "nvJitLinkComplete" and any(.notes[]; test("Undefined.*absent"))'
}

@test "a compilation that succeeds starts no record" {
    link_compile
    is_undisturbed ./compile nvrtc "$KERNEL" -arch=sm_90
    LD_LIBRARY_PATH=$NVIDIA/toolkit/lib trace -o kept -- python3 "$ROOT/tests/programs/core/tools.py" \
        compile libnvvm.so -arch=compute_90
    succeeds_quietly
    [[ $(babeltrace2 kept/ctf 2>/dev/null) != *cutrace_state* ]]
}

@test "a compiler's own look at the driver is no finding" {
    link_compile stub
    FAKE_CUDA_DEVICES='' trace -- ./compile nvrtc 'syntax error' -arch=sm_90
    only_error compiler-rejected
    FAKE_CUDA_DEVICES='' trace -- ./compile link "$PTX syntax error" -arch=sm_90
    only_error compiler-rejected
    for driver in "$NVIDIA/stub/lib/stubs" /nonexistent; do
        LD_LIBRARY_PATH=$driver:$NVIDIA/toolkit/lib trace -- ./compile nvrtc 'syntax error'
        only_error compiler-rejected
    done
}

@test "probes and recoveries are warnings, and repeats are counted" {
    use_toolkit
    mapfile -t repeats < <(yes -- -arch=compute_52 | head -n 100)
    tools compile libnvvm.so "${repeats[@]}" -arch=compute_90
    only_warning compiler-rejected '.count == 100 and any(.notes[]; test("later compilation"))'
    [[ -z $stderr ]]
    tools probe libnvvm.so -arch=compute_52
    only_warning compiler-rejected
    tools compile libnvvm.so -arch=compute_52 -arch=compute_90 -arch=compute_52
    only_error compiler-rejected '.count == 2'
}

@test "an ignored failure is an error once the program loads the code that it never got" {
    use_toolkit
    trace -o kept -- python3 "$ROOT/tests/programs/core/tools.py" careless libnvrtc.so -arch=sm_52
    ((status == 0))
    only_error compiler-rejected '.follow_on == 1'
    # The record began before the driver was loaded.
    [[ $(babeltrace2 kept/ctf) == *"driver_version = 13000"* ]]
}

@test "two copies in one process are both heard, also after they are loaded again" {
    require_libraries toolkit old-nvvm
    tools copies -bogus "$NVIDIA"/{old-nvvm,toolkit}/lib/libnvvm.so
    report_has '.complete and ([.findings[] | [.details.version, .count]] == [["9.2", 2], ["13.0", 2]])'
}

@test "the driver's JIT: options and the program's own log, or else the driver's (fake)" {
    for route in buffer link; do
        trace -- setup jit "$route"
        [[ $output == *"log: ptxas application ptx input; error   : syntax"* ]]
        only_error compiler-rejected '.error.code == 218 and
            .details.options == "CU_JIT_MAX_REGISTERS=48" and (.details.log | test("^ptxas"))'
    done
    trace -- setup jit plain
    only_error compiler-rejected '.details.log | test("JIT compilation failed")'
    trace -- setup jit probe
    only_warning compiler-rejected
}
