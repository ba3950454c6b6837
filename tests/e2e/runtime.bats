#!/usr/bin/env bats
# Errors that only the CUDA runtime sees, under the default settings.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031  # jq has variables; bats sets $stderr
load ../lib/common
load ../lib/verdict
load ../lib/nvidia

OBJECTS=$BUILD/obj/tests/fakes/cupti

# The fake runtime, and a toolkit with the fake CUPTI, which says what it is asked to follow.
prepare() {
    export LD_LIBRARY_PATH=$BUILD/fake_cupti/runtime:$LD_LIBRARY_PATH CUDA_HOME=$PWD/toolkit
    export FAKE_CUPTI_VERBOSE=1
    unset CONDA_PREFIX CUDA_PATH CUDA_VISIBLE_DEVICES NVTX_INJECTION64_PATH CUDA_INJECTION64_PATH
    install -D "$BUILD/fake_cupti/cupti/libcupti.so.13" "$CUDA_HOME/lib64/libcupti.so.13"
}

# A library with that name, which has the runtime inside.
make_holder() {
    cc -shared -Wl,-Bsymbolic "$OBJECTS"/{static_program,runtime}.o "$BUILD/fake/libcuda.so.1" -o "$1"
}

is_silent() {
    [[ -z $stderr ]]
    report_has '.verdict == "healthy" and .complete and .findings == []'
}

is_unknown_for() {
    report_has '.verdict == "unknown" and .findings == [] and (.gaps | length) == 1'
    [[ $stderr == "incomplete: errors that only the CUDA runtime inside $1 sees were not recorded"* ]]
}

@test "the shared runtime's own errors are recorded without CUPTI" {
    prepare
    trace -- runtime device=9 exit=1
    only_error no-device '.error.api == "runtime"'
    [[ $stderr == *"cudaSetDevice asked for GPU 9"*"from set_device at program.c:"* ]]
    [[ $output != *enabled* ]]
    trace -- runtime open copy=9
    only_error api-error '.error.code == 21'
    [[ $stderr == *"the kind of copy was 9"* ]]
    trace -- runtime open launch=2048
    only_error launch-rejected
    [[ $stderr == *"count(unsigned int*)"* && $stderr == *"<<<1, 2048>>>"* ]]
}

@test "a runtime error that was retried or passed is not blamed for a later failure" {
    prepare
    trace -- runtime open launch=2048 launch=1 copy
    report_has '.verdict == "healthy" and [.findings[].severity] == ["warning"]'
    trace -- runtime open probe launch=1 copy exit=1
    is_silent
    trace -- runtime device=9 open launch=1 copy exit=1
    [[ -z $stderr ]]
    report_has '.verdict == "healthy" and [.findings[].severity] == ["warning"]'
}

@test "a query that a failing command stopped at is its error" {
    prepare
    trace -- runtime open probe exit=1
    only_error api-error '.first_seen.call == "cudaGetSymbolAddress"'
    trace -- runtime open probe
    is_silent
}

@test "an error that the runtime passes on from the driver is reported once" {
    prepare
    trace -- runtime open fault copy copy exit=1
    only_error kernel-fault
    report_has '.findings | length == 1'
}

@test "two copies of the shared runtime, of different releases, are both heard" {
    prepare
    cc -shared -Wl,-soname,libcudart.so.12,-Bsymbolic "$OBJECTS/runtime.o" "$BUILD/fake/libcuda.so.1" \
        -o libcudart.so.12
    trace -- python3 -c 'import ctypes
ctypes.CDLL("libcudart.so.13").cudaMemcpy(None, None, 4, 8)
exit(ctypes.CDLL("./libcudart.so.12").cudaSetDevice(7) != 0)'
    report_has '[.findings[] | [.severity, .error.code]] == [["error", 21], ["error", 101]]'
}

@test "an executable's static runtime is followed without CUPTI, wherever it is loaded" {
    prepare
    cc -no-pie "$OBJECTS"/{static_program,runtime}.o "$BUILD/fake/libcuda.so.1" -o fixed
    local program mode
    for program in runtime-static ./fixed; do
        for mode in light standard deep; do
            trace --mode "$mode" -- "$program" 9
            only_error no-device '.count == 1'
            [[ -z $output && $stderr == *"from use_device at static_program.c:"* ]]
        done
        trace -- "$program" 0 1
        is_silent
    done
    trace --cupti on -- runtime-static 9
    only_error no-device '.count == 1'
}

@test "a function of the program's is not taken for the static runtime's by its name" {
    prepare
    echo 'int cudaCheck(void); int main(void) { return cudaCheck(); }' >main.c
    echo 'int cudaSetDevice(int); int cudaCheck(void) { return cudaSetDevice(0) + 1; }' >check.c
    cc main.c check.c "$OBJECTS/runtime.o" "$BUILD/fake/libcuda.so.1" -o checked
    trace -- ./checked
    [[ $status == 1 ]]
    is_silent
}

@test "where a static runtime cannot be hooked, a failed command is unknown; the advice works" {
    prepare
    strip "$BUILD/programs/runtime-static" -o stripped
    trace -- ./stripped 9
    is_unknown_for stripped
    [[ -z $output && $stderr =~ run\ with\ --cupti\ ([a-z]+) ]]
    trace --cupti "${BASH_REMATCH[1]}" -- ./stripped 9
    only_error no-device
    trace -- ./stripped 9 0
    is_silent
    trace -- /lib64/ld-linux-x86-64.so.2 "$BUILD/programs/runtime-static" 9
    report_has '.verdict == "unknown" and .findings == []'
}

@test "a runtime inside a program's library is a gap that is not printed, and one inside NVIDIA's is not" {
    prepare
    local program='import ctypes, sys; ctypes.CDLL(sys.argv[1]).use_device(0); sys.exit(1)'
    make_holder libextension.so
    trace -o kept -- python3 -c "$program" ./libextension.so
    [[ -z $stderr ]]
    stderr=$("$CUTRACE" report kept) || true
    is_unknown_for libextension.so
    [[ $stderr != *healthy* ]]
    make_holder libnccl.so.2
    trace -- python3 -c "$program" ./libnccl.so.2
    is_silent
    [[ -z $output ]]
}

@test "a crash in the runtime's private call on a destroyed stream is a stale handle" {
    prepare
    local program
    for program in runtime-shared runtime-static; do
        FAKE_CUDA_STALE=crash trace -- "$program" stale
        only_error stale-handle '.details.signal == "SIGSEGV" and .count == 1'
        [[ $stderr == *"cudaLaunchKernel was given a destroyed stream"*"by cuStreamDestroy"* ]]
        trace -- "$program" stale-then-abort
        report_has 'all(.findings[]; .id != "stale-handle")'
    done
}

@test "NVIDIA's runtime gives the same results and last error, shared, static or stripped" {
    require_libraries toolkit
    local lib=$NVIDIA/toolkit/lib plain
    cat >real.c <<'END'
#include <stdio.h>
struct extent { size_t width, height, depth; };
struct pitched { void *data; size_t pitch, width, height; };
int cudaMemset3D(struct pitched, int, struct extent), cudaRuntimeGetVersion(int *);
int cudaGetLastError(void), cudaPeekAtLastError(void), cudaDriverGetVersion(int *);
const char *cudaGetErrorName(int);
int main(void)
{
    int version = 0, result = cudaRuntimeGetVersion(&version);
    printf("%d %d\n", result, version);
    printf("%d\n", cudaMemset3D((struct pitched){0}, 0, (struct extent){1, 1, 1}));
    printf("%d\n", cudaDriverGetVersion(NULL));
    printf("%d\n", cudaPeekAtLastError());
    puts(cudaGetErrorName(cudaGetLastError()));
    return 1;
}
END
    cc real.c "$lib/libcudart.so.13" -Wl,-rpath,"$lib" -o shared
    plain=$(./shared) || true
    trace -- ./shared
    [[ $output == "$plain" ]]
    report_has 'any(.findings[]; .error.api == "runtime" and .first_seen.call == "cudaMemset3D")'
    cc real.c "$lib/libcudart_static.a" -ldl -lpthread -lrt -o static
    trace -- ./static
    [[ $output == "$plain" ]]
    report_has 'any(.findings[]; .error.api == "runtime" and .first_seen.call == "cudaMemset3D")'
    strip static
    trace -- ./static
    [[ $output == "$plain" ]]
    is_unknown_for static
}
