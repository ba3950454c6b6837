#!/usr/bin/env bats
# The preload leaves the loader, the runtimes and other tools as they were.
# shellcheck disable=SC2016,SC2154  # $ORIGIN is the loader's; bats sets $stderr
load ../lib/common
load ../lib/verdict

PRELOAD=$BUILD/lib/cutrace/libcutrace-preload.so

build_opener() {
    cc -D_GNU_SOURCE -o opener "$ROOT/tests/programs/guest/opener.c" "$@" -ldl
}

was_recorded() {
    report_has '.processes | length == 1'
}

@test "the preload needs only libc, and exports no driver function" {
    [[ $(objdump -p "$PRELOAD" | awk '$1 == "NEEDED" && $2 !~ /^ld-linux/ { print $2 }') == libc.so.6 ]]
    run -0 nm -D --defined-only "$PRELOAD"
    [[ $output == *__gmon_start__* && $output != *" cu"[A-Z]* ]]
}

@test "every function of the headers but cuGetExportTable has a wrapper" {
    declared=$(grep -c '^    API_cu' "$BUILD/gen/api_ids.h")
    ((declared > 500 && $(nm "$PRELOAD" | grep -c ' wrap_cu[[:alnum:]_]*\(\.lto_priv\.0\)\?$') == declared - 1))
}

@test "a process without CUDA gets no thread, descriptor or library of the recorder's" {
    is_undisturbed sh -c 'ls /proc/$$/task | wc -l; ls /proc/$$/fd; grep -c -i -e lttng -e unwind /proc/$$/maps'
    report_has '.processes == []'
}

@test "a program whose clock is shifted keeps it so, and is recorded by the true one" {
    type faketime || skip "needs faketime"
    is_undisturbed faketime '2001-02-03' date +%Y
    [[ $output == 2001 ]]
    is_undisturbed faketime -f +2d healthy autotuner
    for days in -2d +2d; do
        trace -- faketime -f $days fault store 47
        proves_planted
        report_has .complete
    done
}

@test "pipelines and a parallel make" {
    is_undisturbed sh -c 'seq 1000 | sort -r | cksum'
    printf 'all: a b\n\t@echo done\na b:\n\t@true\n' >Makefile
    is_undisturbed make -s -j2
}

@test "dlopen still searches the caller's RUNPATH and \$ORIGIN" {
    mkdir private
    cp "$BUILD/fake/libcuda.so.1" private/libprivate.so
    build_opener -Wl,--enable-new-dtags,-rpath,'$ORIGIN/private'
    is_undisturbed ./opener libprivate.so
    [[ $output == "cuInit: 0" ]]
    was_recorded
}

@test "another preload that wraps the driver with RTLD_NEXT" {
    cc -D_GNU_SOURCE -shared -fPIC -o next.so "$ROOT/tests/programs/guest/next.c" -ldl
    LD_PRELOAD=$PWD/next.so trace -- fault store 107
    [[ $output == *"the other preload ran"* ]]
    proves_planted
}

@test "C++ exceptions" {
    command -v c++ >/dev/null || skip "needs a C++ compiler"
    c++ -o throws "$ROOT/tests/programs/guest/throws.cc" "$BUILD/fake/libcuda.so.1"
    is_undisturbed ./throws
    was_recorded
}

@test "AddressSanitizer, also with default options of the program's own" {
    for own in -UOWN_SANITIZER_OPTIONS -DOWN_SANITIZER_OPTIONS; do
        build_opener -fsanitize=address "$own" || skip "needs AddressSanitizer"
        ./opener libcuda.so.1 || skip "AddressSanitizer does not run here"
        is_undisturbed ./opener libcuda.so.1
        was_recorded
    done
}

@test "LeakSanitizer finds nothing of ours in a forked child" {
    build_opener -fsanitize=address -DFORKS || skip "needs AddressSanitizer"
    ./opener libcuda.so.1 || skip "AddressSanitizer does not run here"
    trace -- ./opener libcuda.so.1
    [[ $status == 0 && $stderr != *leaked* ]]
    was_recorded
}

@test "ThreadSanitizer" {
    build_opener -fsanitize=thread || skip "needs ThreadSanitizer"
    setarch -R ./opener libcuda.so.1 || skip "ThreadSanitizer does not run here"
    is_undisturbed setarch -R ./opener libcuda.so.1
    was_recorded
}

@test "a program built for gprof" {
    build_opener -pg
    is_undisturbed ./opener libcuda.so.1
    was_recorded
    [[ -s gmon.out ]]
}

@test "a driver loaded where it cannot be hooked makes the verdict unknown" {
    build_opener
    trace -- ./opener libcuda.so.1 in-new-namespace
    [[ $status == 0 && $output == "cuInit: 0" && $stderr == *libcuda.so.1* ]]
    report_has '.verdict == "unknown" and .complete == false'
}

@test "a program that cannot reach the session runs on, and the report says so" {
    plain=$(healthy basic)
    # shellcheck disable=SC2016
    trace -- sh -c 'rm "$LTTNG_HOME"/.lttng/lttng-ust-sock-*; exec healthy basic'
    [[ $status == 0 && $output == "$plain" && $stderr == *"cannot reach the tracing session"* ]]
    report_has '.verdict == "unknown" and .complete == false'
}

@test "ThreadSanitizer finds nothing of ours at a fault, or at an exit with work in flight" {
    local name
    build_opener -fsanitize=thread || skip "needs ThreadSanitizer"
    setarch -R ./opener libcuda.so.1 || skip "ThreadSanitizer does not run here"
    for name in fault healthy; do
        cc -fsanitize=thread -pthread "$BUILD"/obj/tests/programs/core/{"$name",support,host}.o \
            "$BUILD/fake/libcuda.so.1" -o "$name"
    done
    # The fake driver is not built for it, so its own accesses are no races.
    echo 'called_from_lib:libcuda.so.1' >ignored
    export TSAN_OPTIONS=suppressions=$PWD/ignored
    run "$CUTRACE" -- setarch -R ./fault store 107
    [[ $output == *"error[kernel-fault]"* && $output != *ThreadSanitizer* ]]
    run -0 "$CUTRACE" -- setarch -R ./healthy exit-running
    [[ $output != *ThreadSanitizer* ]]
}
