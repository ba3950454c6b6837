#!/usr/bin/env bats
# Libraries that are missing, or are the wrong copy, as the dynamic loader meets them.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154  # jq and inner shells expand; bats sets $stderr
load ../lib/common
load ../lib/verdict
load ../lib/nvidia
load ../lib/libraries

setup_file() {
    export K=$BATS_FILE_TMPDIR
    local link='int nvJitLinkOld(void) { return 0; }'
    local use='int nvJitLinkNew(void); int use(void) { return nvJitLinkNew(); }'
    cc -D_GNU_SOURCE -o "$K/opener" "$ROOT/tests/programs/libraries/opener.c"
    make_library "$K/kit/extras/CUPTI/lib64/libcupti.so.77" 'int cupti;'
    make_library "$K/kit/lib64/libcublas.so.77.1.2" 'int cublasWork(void) { return 0; }'
    make_library "$K/kit/lib64/libcufft.so.77" 'int cufftWork(void) { return 0; }'
    make_library "$K/conda env/lib/libnvJitLink.so.77.0.5" "$link"
    mkdir "$K/conda env/conda-meta"
    echo '{"files": ["lib/libnvJitLink.so.77.0.5"]}' >"$K/conda env/conda-meta/libnvjitlink-77.0.9-0.json"
    export SITE=$K/venv/lib/python3.12/site-packages
    export NEW=$SITE/nvidia/nvjitlink/lib/libnvJitLink.so.77
    make_library "$NEW" "$link int nvJitLinkNew(void) { return 0; }"
    mkdir "$SITE/nvidia_nvjitlink_cu77-77.4.1.dist-info"
    echo "${NEW#"$SITE/"},," >"$SITE/nvidia_nvjitlink_cu77-77.4.1.dist-info/RECORD"
    make_library "$SITE/frame/libframe.so" "$use" "$NEW" -Wl,-rpath,'$ORIGIN/../nvidia/nvjitlink/lib'

    local both='int cublasWork(void), cufftWork(void); int main(void) { return cublasWork() + cufftWork(); }'
    make_program "$K/linked" "$both" "$K"/kit/lib64/libcu{blas,fft}.so.77
    make_library "$K/libplugin.so" "${both/main/work}" "$K"/kit/lib64/libcu{blas,fft}.so.77
    make_program "$K/lazy" "${use/use/main}" "$NEW" -Wl,-z,lazy
    make_program "$K/eager" "${use/use/main}" "$NEW" -Wl,-z,now
}

# The loader's status, 127, makes bats warn unless it is expected.
refused() {
    run -127 --separate-stderr timeout 120 "$CUTRACE" --json report.json -- "$@"
    echo "$stderr"
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    unset LD_LIBRARY_PATH
    export CUDA_HOME=$K/kit VIRTUAL_ENV=$K/venv
    PATH=$K:$PATH
}

# The help lines of the last report, as printed, make the command succeed in silence.
help_fixes() {
    follow_help "$stderr"
    trace -- "$@"
    [[ $status == 0 && -z $stderr ]]
    report_has '.findings == []'
}

@test "a swallowed libcupti comes first, and the 201 follows from it" {
    use_fake_driver
    trace -- opener libcuda.so.1 start:libcupti.so.77
    only_error library-missing '.follow_on == 1 and .error.code == 201'
    [[ $stderr == *"libcupti.so.77 was not found"*"LD_LIBRARY_PATH $BUILD/fake"* ]]
    [[ $stderr == *"copy at $K/kit/extras/CUPTI/lib64/libcupti.so.77"* ]]
    help_fixes opener libcuda.so.1 start:libcupti.so.77
}

@test "the cause is found when the command hides the failure too" {
    use_fake_driver
    run -0 --separate-stderr timeout 60 "$CUTRACE" -- sh -c 'opener libcuda.so.1 start:libcupti.so.77; true'
    [[ $stderr == 'error[library-missing]'*extras/CUPTI/lib64* && $stderr != *api-error* ]]
}

@test "a library that a working program did without is not blamed for its exit status" {
    use_fake_driver
    trace -- opener libcudnn.so.77 libcuda.so.1 start:libm.so.6 call:absent
    report_has '.exit.code == 1 and [.findings[].severity] == ["warning"]'
    trace -- sh -c 'opener libcudnn.so.77 libm.so.6; false'
    report_has '.exit.code == 1 and [.findings[].severity] == ["warning"]'
}

@test "failed probes before or after a good one are no finding" {
    export LD_LIBRARY_PATH=$K/kit/lib64
    is_undisturbed opener libcublas.so.79 quiet:libcublas.so.78 libcublas.so.77 libcublas.so.76 \
        libcublas.so.77 call:cublasAbsent
    report_has '.exit.code == 1 and .findings == []'
}

@test "another library's copy of another version is no answer, unless the prober takes it" {
    export LD_LIBRARY_PATH=$K/kit/lib64
    is_undisturbed opener "$K/libplugin.so" libcublas.so.76 libcublas.so.77 call:absent
    report_has '.findings == []'
    trace -- opener "$K/libplugin.so" libcublas.so.76
    only_error library-missing '.details.library == "libcublas.so.76"'
}

@test "a load that works once its dependencies are loaded by path is no finding" {
    is_undisturbed opener "$K/libplugin.so" "$K"/kit/lib64/libcu{blas,fft}.so.77 "$K/libplugin.so" call:absent
    report_has '.findings == []'
}

@test "a process that never uses CUDA leaves no record, however it is started" {
    timeout 60 "$CUTRACE" -o t -- sh -c 'opener libabsent.so libm.so.6 spawn:true spawn:absent exec:true; env true'
    [[ $(ls t/pages) == processes.log && $(wc -c <t/pages/processes.log) -lt 512 && ! -e t/libraries.json ]]
}

@test "a program that cannot start names every library that it lacks" {
    refused linked
    report_has '[.findings[] | [.id, .severity, .certainty, .details.library]] ==
        [["library-missing", "error", "proven", "libcublas.so.77"],
         ["library-missing", "error", "proven", "libcufft.so.77"]]'
    help_fixes linked
}

@test "a program that a shell, exec or posix_spawn cannot start names what it lacks" {
    for command in linked 'env linked' 'opener spawn:linked' 'opener exec:linked'; do
        run --separate-stderr timeout 60 "$CUTRACE" -- sh -c "$command || exit 3"
        [[ $stderr == *'error[library-missing]: libcublas.so.77'*"refused to start $K/linked"* ]]
    done
}

@test "a program that was started is not judged by files that have gone since" {
    cp -a "$K/kit/lib64" lib
    LD_LIBRARY_PATH=$PWD/lib trace -- sh -c 'linked && opener spawn:linked && rm -r lib && exit 5'
    report_has '.exit.code == 5 and .findings == []'
}

@test "a missing library that is not CUDA's, and a static program, are no finding" {
    make_library libother.so.1 'int other(void) { return 0; }'
    make_program other 'int other(void); int main(void) { return other(); }' ./libother.so.1
    make_program static 'int main(void) { return 1; }' -static
    is_undisturbed sh -c './other; ./static'
}

@test "the CUDA dependencies of another library count, whether or not dlerror is asked" {
    for step in "$K/libplugin.so" "quiet:$K/libplugin.so"; do
        trace -- opener "$step"
        report_has '.verdict == "failed" and [.findings[].details.library] == ["libcublas.so.77", "libcufft.so.77"]'
        [[ $stderr == *"$K/libplugin.so needs it"* ]]
    done
    help_fixes opener "$K/libplugin.so"
}

@test "dlopen keeps its caller's RUNPATH, also under RTLD_DEEPBIND, and is seen there" {
    make_library inner/libinner.so '#include <dlfcn.h>
        int good(void) { return !dlopen("libcufft.so.77", RTLD_NOW); }
        int bad(void) { return !dlopen("libcurand.so.77", RTLD_NOW) && dlerror(); }' \
        -Wl,-rpath,'$ORIGIN/private'
    make_library inner/private/libcufft.so.77 'int x;'
    for how in '' deep:; do
        trace -o "t$how" -- opener "$how./inner/libinner.so" call:good call:bad
        only_error library-missing '.details.library == "libcurand.so.77"'
        [[ $stderr == *"libinner.so tried to load it"*"RUNPATH $PWD/inner/private"* ]]
        jq -e '[.processes[].loads[].reason] == ["RUNPATH"]' "t$how/libraries.json"
    done
}

@test "a name without a version gets a link to the copy that has one" {
    make_library wheels/lib/libnvjpeg.so.77 'int x;'
    if /sbin/ldconfig -p | grep -q 'libnvjpeg\.so '; then skip "this machine has libnvjpeg.so"; fi
    export HOME=$PWD
    CUDA_HOME=$PWD/wheels trace -- opener libnvjpeg.so
    only_error library-missing
    help_fixes opener libnvjpeg.so
}

@test "an old copy in LD_LIBRARY_PATH lacks a symbol: at start, at a call and in dlopen" {
    for command in eager lazy "opener $SITE/frame/libframe.so"; do
        export LD_LIBRARY_PATH="$K/conda env/lib"
        read -ra words <<<"$command"
        if [[ $command == opener* ]]; then trace -- "${words[@]}"; else refused "$command"; fi
        only_error library-shadowed '.details | .symbol == "nvJitLinkNew" and .version == "77.0.9" and
            .origin == "conda" and .reason == "LD_LIBRARY_PATH" and .other_version == "77.4.1"'
        [[ $stderr == *"$NEW (77.4.1, pip wheel)"* ]]
        help_fixes "${words[@]}"
    done
}

@test "the help also beats an RPATH, and a copy that was loaded first by its path" {
    cp -a "$K/conda env/lib" old
    make_program pinned 'int nvJitLinkNew(void); int main(void) { return nvJitLinkNew(); }' "$NEW" \
        -Wl,--disable-new-dtags,-rpath,"$PWD/old"
    refused ./pinned
    only_error library-shadowed '.details.reason == "RPATH"'
    help_fixes ./pinned
    unset LD_PRELOAD
    trace -- opener "$PWD/old/libnvJitLink.so.77" "$SITE/frame/libframe.so"
    only_error library-shadowed '.details.reason == "absolute path"'
    help_fixes opener "$PWD/old/libnvJitLink.so.77" "$SITE/frame/libframe.so"
}

@test "an old copy lacks a version" {
    local source='int cudnnWork(void) { return 0; }'
    for age in old new; do
        echo "$age { global: *; };" >script
        make_library $age/lib/libcudnn.so.77 "$source" -Wl,--version-script=script
    done
    make_program app 'int cudnnWork(void); int main(void) { return cudnnWork(); }' new/lib/libcudnn.so.77
    export LD_LIBRARY_PATH=$PWD/old/lib:$PWD/new/lib
    trace -- ./app
    only_error library-shadowed '.title | test("lacks version new")'
    help_fixes ./app
}

@test "a function that is never called is not blamed for a crash" {
    make_program crash '#include <stdlib.h>
        int nvJitLinkNew(void); int main(int argc, char **argv) { return argc > 1 ? nvJitLinkNew() : (abort(), 0); }' \
        "$NEW" -Wl,-z,lazy
    ulimit -c 0
    LD_LIBRARY_PATH="$K/conda env/lib" trace -- sh -c './crash; exit'
    report_has 'all(.findings[]; .severity != "error" or (.id | test("library") | not))'
}

@test "NVIDIA's cuSPARSE 12.1 with nvJitLink 12.0" {
    require_libraries old-jitlink new-jitlink
    export LD_LIBRARY_PATH=$NVIDIA/old-jitlink/lib:$NVIDIA/new-jitlink/lib
    trace -- opener libcusparse.so.12
    only_error library-shadowed '.details | (.symbol | test("nvJitLink.*12_1")) and
        (.version | startswith("12.0")) and (.other_version | startswith("12.1"))'
    help_fixes opener libcusparse.so.12
}

@test "NVIDIA's runtime finds no driver" {
    require_no_driver
    require_libraries toolkit
    make_program app 'int cudaFree(void *); int main(int argc, char **argv) { return cudaFree(0) && argc == 1; }' \
        "$NVIDIA/toolkit/lib/libcudart_static.a" -lstdc++
    trace -- ./app
    only_error driver-missing '.details.library == "libcuda.so.1" and .class == "environment"'
    rm -r cutrace-app-*
    is_undisturbed ./app falls-back
    report_has '[.findings[] | [.id, .severity]] == [["driver-missing", "warning"]]'
}

@test "a library that looks for the driver as it loads is not blamed for a failure" {
    require_no_driver
    make_library libcurand.so.77 '#include <dlfcn.h>
        void *driver; __attribute__((constructor)) void look(void) { driver = dlopen("libcuda.so.1", RTLD_NOW); }'
    trace -- opener ./libcurand.so.77 call:absent
    report_has '.exit.code == 1 and [.findings[] | [.id, .severity]] == [["driver-missing", "warning"]]'
    trace -- opener ./libcurand.so.77 libcuda.so.1
    only_error driver-missing
}

@test "a driver in a folder that is not searched" {
    require_no_driver
    mkdir -p driver/lib64
    cp "$BUILD/fake/libcuda.so.1" driver/lib64
    CUDA_HOME=$PWD/driver refused "$BUILD/programs/fault"
    only_error driver-missing
    follow_help "$stderr"
    opener libcuda.so.1 start:libm.so.6
}

@test "the trace reads the same once the libraries are gone, and survives damage" {
    cp -a "$K/kit" kit
    CUDA_HOME=$PWD/kit trace -o t -- opener libcupti.so.77
    rm -r kit
    run -1 "$CUTRACE" report t
    [[ $output == *"copy at $PWD/kit/extras"* ]]
    rm t/libraries.json
    run -1 "$CUTRACE" report t
    [[ $output == 'error[library-missing]: libcupti.so.77 was not found'* ]]
    echo '{"processes": [1, {"failures": [{"winner": 2}]' >t/libraries.json
    truncate -s 40 t/pages/processes.log
    run -3 "$CUTRACE" report t
    [[ $output == *'libraries.json is damaged'* ]]
}

@test "noting loads does not kill a program that may not write files" {
    is_undisturbed sh -c 'ulimit -f 0; exec opener quiet:libcupti.so.77 quiet:libm.so.6 spawn:true'
}

@test "a loader built with a sanitizer is watched too" {
    for sanitizer in address thread; do
        cc -D_GNU_SOURCE -fsanitize=$sanitizer -o checked "$ROOT/tests/programs/libraries/opener.c" 2>/dev/null &&
            ./checked || skip "-fsanitize=$sanitizer does not work here"
        trace -- ./checked spawn:true libcupti.so.77
        only_error library-missing
    done
}

@test "dlsym fails in an old copy, however many probes came first" {
    make_library old/libnvvm.so.76 'int x;'
    make_library new/libnvvm.so.77 'int nvvmNew(void) { return 0; }'
    ln -s libnvvm.so.76 old/libnvvm.so
    ln -s libnvvm.so.77 new/libnvvm.so
    export LD_LIBRARY_PATH=$PWD/old:$PWD/new
    trace -o t -- opener "$PWD/absent/libcuda.so.1" libnvvm.so call:nvvmProbe{1..500} call:nvvmNew
    only_error library-shadowed '.details.symbol == "nvvmNew" and .certainty == "likely"'
    (($(wc -c <t/pages/processes.log) < 24576))
    local report=$stderr
    is_undisturbed opener libnvvm.so call:nvvmNew libm.so.6
    report_has '.findings == []'
    stderr=$(grep 'other copy first' <<<"$report")
    help_fixes opener libnvvm.so call:nvvmNew
}

@test "ctypes asks NVIDIA's old libnvvm for a newer function" {
    require_libraries old-nvvm toolkit
    CUDA_HOME=$NVIDIA/toolkit trace -- python3 -c \
        "import ctypes; ctypes.CDLL('$NVIDIA/old-nvvm/lib/libnvvm.so').nvvmLazyAddModuleToProgram"
    only_error library-shadowed '.details | (.version | startswith("9.2")) and .reason == "absolute path"'
}

@test "a probe that only precedes the failure says so, and is a warning if the program carried on" {
    trace -- opener libcudnn.so.77 call:absent
    only_error library-missing '.certainty == "likely"'
    [[ $stderr == *'may have another cause'* ]]
    for step in libm.so.6 spawn:true; do
        trace -- opener libcudnn.so.77 $step call:absent
        only_warning library-missing
    done
    trace -- opener libcudnn.so.77 libm.so.6 libcudnn.so.77
    only_error library-missing
}

@test "the last failed load gets the 201, and an earlier good one is no excuse" {
    use_fake_driver
    trace -- opener libnccl.so.77 libcuda.so.1 start:libcupti.so.77
    only_error library-missing '.details.library == "libcupti.so.77" and .follow_on == 1'
    trace -- opener "$K/kit/extras/CUPTI/lib64/libcupti.so.77" libcuda.so.1 start:libcupti.so.76
    only_error library-missing '.details.library == "libcupti.so.76" and .follow_on == 1'
}

@test "a driver file that is empty or cut short is named" {
    mkdir bad
    ulimit -c 0
    for size in 0 5000; do
        head -c $size "$BUILD/fake/libcuda.so.1" >bad/libcuda.so.1
        export LD_LIBRARY_PATH=$PWD/bad:$BUILD/fake
        trace -- opener libcuda.so.1
        only_error driver-missing
        [[ $stderr == *"$K/opener tried to load it"*"$PWD/bad/libcuda.so.1"* ]]
        help_fixes opener libcuda.so.1
    done
}

@test "a missing driver is no finding in a program that never wanted it, or that succeeded" {
    require_no_driver
    make_library libcurand.so.77 '#include <dlfcn.h>
        void *driver; __attribute__((constructor)) void look(void) { driver = dlopen("libcuda.so.1", RTLD_NOW); }'
    make_program usage 'extern void *driver; int main(void) { return driver ? 3 : 2; }' ./libcurand.so.77 -Wl,-rpath,"$PWD"
    is_undisturbed ./usage
    is_undisturbed sh -c 'opener libcuda.so.1 libm.so.6; false'
}

@test "NVML is said to come with the driver" {
    trace -- opener libnvidia-ml.so.77
    only_error library-missing 'any(.help[]; test("comes with the NVIDIA driver.*--gpus"))'
}
