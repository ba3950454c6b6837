#!/usr/bin/env bats
# The CUPTI tracer, on a fake runtime and CUPTI. tests/fakes/cupti/program.c lists the steps.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict

# A toolkit whose CUPTI is not on the search path, and a second copy.
prepare() {
    export LD_LIBRARY_PATH=$BUILD/fake_cupti/runtime:$LD_LIBRARY_PATH CUDA_HOME=$PWD/toolkit
    unset CONDA_PREFIX CUDA_PATH CUDA_VISIBLE_DEVICES NVTX_INJECTION64_PATH CUDA_INJECTION64_PATH
    OURS=$CUDA_HOME/extras/CUPTI/lib64/libcupti.so.13
    OTHER=$PWD/wheel/libcupti.so.13
    install -D "$BUILD/fake_cupti/cupti/libcupti.so.13" "$OURS"
    install -D "$OURS" "$OTHER"
}

is_silent() {
    [[ -z $stderr ]]
    report_has '.verdict == "healthy" and .complete and .findings == []'
}

# With the given --cupti, the steps print what they print without cutrace, and nothing is reported.
same_under() {
    local options plain
    read -ra options <<<"$1"
    shift
    plain=$(timeout 60 runtime "$@")
    trace --cupti "${options[@]}" -- runtime "$@"
    [[ $output == "$plain" ]]
    is_silent
}

state_events() {
    babeltrace2 "$1/ctf" | grep "cutrace_state:$2:"
}

@test "a device number out of range, with the count and the variable; each help fixes it" {
    prepare
    export FAKE_CUDA_DEVICES=sm_90,sm_90,sm_90 CUDA_VISIBLE_DEVICES=2
    trace --cupti on -- runtime device=2 device=2 exit=1
    only_error no-device '.error == {api: "runtime", code: 101, name: "cudaErrorInvalidDevice"}'
    [[ $stderr == *"cudaSetDevice asked for GPU 2, but the process sees 1 GPU"* ]]
    [[ $stderr == *"CUDA_VISIBLE_DEVICES is 2"* && $stderr == *"happened 2 times"* ]]
    [[ $stderr == *"from set_device at program.c:"* ]]
    local first=$stderr
    [[ $first =~ help:\ use\ device\ ([0-9]+) ]]
    trace --cupti on -- runtime "device=${BASH_REMATCH[1]}"
    is_silent
    [[ $first =~ :\ (unset [A-Z_]+) ]]
    eval "${BASH_REMATCH[1]}"
    trace --cupti on -- runtime device=2
    is_silent
}

@test "a launch that the runtime rejects, and its help" {
    prepare
    trace --cupti auto -- runtime open push=step launch=2048
    only_error launch-rejected '.error.name == "cudaErrorInvalidConfiguration"'
    [[ $stderr == *"count(unsigned int*)"* && $stderr == *"<<<1, 2048>>>"* && $stderr == *step* ]]
    [[ $stderr =~ at\ most\ ([0-9]+)\ threads ]]
    same_under auto open "launch=${BASH_REMATCH[1]}" copy
}

@test "any other runtime error is an api-error, and is in the log" {
    prepare
    trace --cupti on -o trace -- runtime open copy=9 copy
    only_error api-error '.error.code == 21 and .first_seen.call == "cudaMemcpy"'
    [[ $stderr == *"help: pass cudaMemcpyDefault"* ]]
    run -0 "$CUTRACE" log --errors trace
    [[ ${#lines[@]} == 1 && $output == *"cudaMemcpy(...) = cudaErrorInvalidMemcpyDirection (21)" ]]
    same_under on open copy=4
}

@test "a probe is silent, a recovered error is a warning, and hot getters have no callback" {
    prepare
    same_under on open probe launch=1 copy
    FAKE_CUPTI_VERBOSE=1 trace --cupti on -- runtime device=9 device=0
    report_has '.verdict == "healthy" and [.findings[] | .id, .severity] == ["no-device", "warning"]'
    [[ $output == *"enabled: cudaSetDevice"* && $output != *"enabled: cudaGetDevice"* ]]
}

@test "an error that the runtime has cached follows from the driver's" {
    prepare
    trace --cupti on -- runtime open foreign
    local before
    before=$(jq '.findings[0].follow_on' report.json)
    trace --cupti on -- runtime open foreign foreign foreign
    only_error arch-mismatch ".follow_on == $before + 2"
    report_has '.findings | length == 1'
}

@test "a fault has the runtime call and the ranges of its launch and of its first error" {
    prepare
    trace --cupti on -o trace -- runtime push=train open start=epoch push=forward fault pop end \
        push=fetch copy pop
    only_error kernel-fault '.error.api == "driver" and .follow_on == 0'
    [[ $(state_events trace snapshot_op) == *'range = "epoch > train > forward"'* ]]
    [[ $(state_events trace error) == *'runtime_call = "cudaMemcpy", range = "train > fetch"'* ]]
    run -0 "$CUTRACE" log --call 'nvtx*' trace
    [[ ${#lines[@]} == 6 && ${lines[3]} == *'nvtxRangeEnd("epoch")' ]]
}

@test "deep and long ranges keep the innermost names that fit" {
    prepare
    local steps=() i
    for i in {1..40}; do steps+=("push=level-$i-$(printf '%0200d' 0)"); done
    for i in {1..39}; do steps+=(pop); done
    trace --cupti on -- runtime open "${steps[@]}" push=inner copy=9
    [[ $stderr =~ range:\ level-1-0+\ \>\ inner ]]
    trace --cupti on -- runtime open "${steps[@]:0:9}" push=inner copy=9
    [[ $stderr =~ range:\ \.\.\.\ \>\ level-8-0+\ \>\ level-9-0+\ \>\ inner ]]
}

@test "the user's NVTX tool stays, and an enclosing run's does not" {
    prepare
    NVTX_INJECTION64_PATH=/theirs.so run -0 "$CUTRACE" --cupti on -- printenv NVTX_INJECTION64_PATH
    [[ $output == /theirs.so ]]
    run -1 --separate-stderr "$CUTRACE" --kernel-times -- "$CUTRACE" --cupti off -- \
        printenv NVTX_INJECTION64_PATH CUTRACE_OPTIONS
    [[ $output == mode=*,cupti=off ]]
}

@test "--kernel-times puts each kernel's time in the log, on the trace's clock" {
    prepare
    trace --kernel-times -o trace -- runtime open launch=1 launch=1 launch=1 copy
    is_silent
    run -0 "$CUTRACE" log --kernel count trace
    [[ $(grep -cE 'kernel count.* ran on GPU 0 at [0-9]{1,3}\.[0-9]+ <0.000005000>' <<<"$output") == 3 ]]
}

@test "options that cannot work are refused" {
    run -125 "$CUTRACE" --cupti maybe -- true
    [[ $output == *"auto, on or off, not 'maybe'"* ]]
    run -125 "$CUTRACE" --cupti off --kernel-times -- true
    [[ $output == *"needs --cupti"* ]]
    run -125 "$CUTRACE" --mode deep --kernel-times -- true
    [[ $output == *deep* ]]
}

@test "a profiler gets the same events, whenever it starts" {
    prepare
    local work=(launch=1 launch=1 copy print) options
    for options in auto "auto --kernel-times"; do
        same_under "$options" load="$OTHER" subscribe profile open "${work[@]}"
        same_under "$options" load="$OTHER" open launch=1 subscribe profile "${work[@]}"
        same_under "$options" open launch=1 load="$OURS" profile subscribe "${work[@]}"
        [[ $output == *"profiled: 4 callbacks, 2 kernels"* ]]
    done
}

@test "our CUPTI neither makes a missing one look present nor wins over the program's" {
    prepare
    LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$PWD/wheel same_under auto open load=libcupti.so.13 subscribe
    [[ $output == *"loaded: $OTHER"* ]]
    local plain
    plain=$(runtime open load=libcupti.so.13 device=9)
    trace --cupti auto -- runtime open load=libcupti.so.13 device=9
    [[ $output == "$plain" && $output != *"loaded: $OURS"* ]]
    report_has 'any(.findings[]; .id == "no-device")'
}

@test "errno and a pending dlerror outlast the tracer's start" {
    prepare
    same_under on manners
    [[ $output == *"dlerror: /nonexistent"* ]]
}

@test "15 and then 39 name the first subscriber and its copy; the help fixes it" {
    prepare
    trace --cupti off -- runtime open load="$OURS" subscribe load="$OTHER" subscribe subscribe
    [[ $output == *"subscribe: 15"*"subscribe: 39"* ]]
    only_error profiler-conflict '.error.api == "cupti" and .error.code == 15 and .follow_on == 1'
    [[ $stderr == *"first client called cuptiSubscribe in $OURS, from subscribe at program.c:"* ]]
    [[ $stderr == *"(15) from $OTHER"* && $stderr == *"cuptiUnsubscribe and have both use $OURS"* ]]
    same_under off open load="$OURS" subscribe unsubscribe load="$OURS" subscribe
    same_under off open load="$OTHER" subscribe
}

@test "a second subscriber of one copy needs the first to unsubscribe" {
    prepare
    trace --cupti auto -- runtime load="$OTHER" subscribe subscribe
    only_error profiler-conflict '.error.code == 39 and (.help[0] | endswith("cuptiUnsubscribe"))'
    same_under auto load="$OTHER" subscribe unsubscribe subscribe
}

@test "with --cupti on the first subscriber is cutrace; the help fixes it" {
    prepare
    trace --cupti on -- runtime open load="$OURS" subscribe
    only_error profiler-conflict
    [[ $stderr == *"because cutrace has it"* && $stderr == *"through $OURS"* ]]
    [[ $stderr =~ help:\ run\ cutrace\ with\ --cupti\ ([a-z]+) ]]
    same_under "${BASH_REMATCH[1]}" open load="$OURS" subscribe
}

@test "auto cannot make way for another copy that is loaded late; the help fixes it" {
    prepare
    trace --cupti auto -- runtime open load="$OTHER" subscribe
    only_error profiler-conflict
    [[ $stderr == *"because cutrace has it"* && $stderr == *"--cupti off"* ]]
    same_under off open load="$OTHER" subscribe
}

@test "an injected tool is named; the help fixes it" {
    prepare
    export CUDA_INJECTION64_PATH=/tool.so
    trace --cupti auto -- runtime open load="$OURS" subscribe exit=1
    only_error profiler-conflict
    [[ $stderr =~ :\ (unset [A-Z0-9_]+) ]]
    eval "${BASH_REMATCH[1]}"
    same_under auto open load="$OURS" subscribe
}

@test "auto stays out under other tools, and both stay out in deep mode" {
    prepare
    export FAKE_CUPTI_VERBOSE=1
    NSYS_PROFILING_SESSION_ID=1 same_under auto open device=0
    CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 same_under auto open device=0
    trace --cupti on --mode deep -- runtime open device=0
    [[ $output != *enabled* && $stderr == "cutrace: --mode deep overrides --cupti on"*dump ]]
    NSYS_PROFILING_SESSION_ID=1 trace --cupti on -- runtime open device=0
    [[ $output == *enabled* ]]
}

@test "a damaged CUPTI is a note" {
    prepare
    truncate --size 5000 "$OURS"
    trace --cupti on -- runtime open launch=1 copy exit=1
    report_has '.verdict == "healthy" and .complete and [.findings[].severity] == ["note"]'
    [[ $stderr == *"cannot load $OURS: it is damaged"* ]]
    trace --cupti auto -- runtime open launch=1 copy exit=1
    is_silent
}

@test "a missing CUPTI is a note; the help fixes it" {
    prepare
    require_mount_namespace
    mkdir empty
    local hide='for f in /usr/local/cuda* /opt/cuda; do [[ ! -d $f ]] || mount --bind empty "$f"; done
        exec ./stripped 9'
    strip "$BUILD/programs/runtime-static" -o stripped
    [[ ! -e /usr/lib/x86_64-linux-gnu/libcupti.so.13 ]] || skip "the system has a CUPTI"
    CUDA_HOME='' trace --cupti on -- unshare --mount bash -c "$hide"
    report_has '.verdict == "unknown" and [.findings[].severity] == ["note"]'
    report_has '.findings[0].notes[0] | startswith("no libcupti.so.13 is")'
    [[ $stderr == *"set CUDA_HOME"* ]]
    trace --cupti on -- unshare --mount bash -c "$hide"
    only_error no-device
}

@test "--kernel-times says so if CUPTI cannot be used" {
    prepare
    cc -shared -x c /dev/null -o "$OURS"
    trace --kernel-times -- runtime open launch=1
    report_has '[.findings[].id] == ["runtime-untraced"]'
    report_has '.findings[0].title | startswith("kernel times were not recorded")'
    trace --cupti auto -- runtime open launch=1
    is_silent
}

@test "the driver's log of a private call is quoted when a static runtime could not be followed" {
    prepare
    local offset
    offset=$(nm -D "$BUILD/fake/libcuda.so.1" | awk '$3 == "cuDeviceGet" { print $1 }')
    cc -s -rdynamic "$BUILD"/obj/tests/{fakes/cupti/{program,runtime},programs/core/{host,support}}.o \
        "$BUILD/fake/libcuda.so.1" -o static
    trace -- ./static open private="$offset" device=9 exit=1
    report_has '.verdict == "unknown" and .findings == []'
    [[ $stderr == *"(the driver's log has: "*9*"run with --cupti on"* ]]
}

@test "the tracer's declarations match NVIDIA's headers, and it hears NVIDIA's NVTX" {
    prepare
    local include=${CUDA_INCLUDE:-/usr/local/cuda/include}
    [[ -r $include/cupti.h && -d $include/nvtx3 ]] || skip "needs the CUPTI and NVTX headers"
    cc -I"$ROOT" -isystem "$include" "$ROOT/tests/fakes/cupti/headers.cc" -o ranges \
        "$BUILD/fake_cupti/runtime/libcudart.so.13" -Wl,-rpath-link,"$BUILD/fake" -fno-exceptions
    trace --cupti on -- ./ranges
    only_error no-device
    [[ $stderr == *"range: started > plain > wide > registered"$'\n'* ]]
}

@test "CUPTI is called too new only if its name and the driver's version show it" {
    echo 'int cuptiSubscribe(void) { return 999; }' | cc -shared -fPIC -x c - -o libcupti.so.13
    program='import ctypes
ctypes.CDLL("libcuda.so.1").cuInit(0)
ctypes.CDLL("./libcupti.so.13").cuptiSubscribe(None, None, None)'
    trace -- python3 -c "$program"
    report_has '.findings[0].help[0] | test("does not show why.*999")'
    FAKE_CUDA_VERSION=12040 trace -- python3 -c "$program"
    report_has '.findings[0].help[0] | test("for CUDA 13; use one for CUDA 12")'
}
