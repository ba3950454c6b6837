#!/usr/bin/env bats
# cutrace inspect, on one small kernel in every kind of file.
# shellcheck disable=SC2154  # `run` sets stderr
load ../lib/common

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    tar -xf "$ROOT/tests/fixtures/images/images.tar.xz"
    PTX=cuda13.0-compute_80.ptx
}

inspect() {
    timeout 60 "$CUTRACE" inspect "$@"
}

# query FILTER ARG...
query() {
    inspect --format json "${@:2}" | jq -r "[$1] | map(tostring) | join(\" \")"
}

# verdicts FILE ARCH...
verdicts() {
    local arches=("${@:2}")
    query '.gpus[].verdict' "$1" "${arches[@]/#/--arch=}"
}

# refused FILE PATTERN
refused() {
    run -2 --separate-stderr inspect "$1" --arch sm_90
    # shellcheck disable=SC2053  # it is a pattern
    [[ -z $output && $stderr == "cutrace inspect: "$2 ]]
}

# driver SOURCE
driver() {
    mkdir -p driver
    cc -shared -fPIC -xc - -o driver/libcuda.so.1 <<<"$1"
}

@test "a file that cannot run exits 1 with the flag that fixes it" {
    run -1 inspect sm_90.o --arch sm_80
    [[ ${lines[0]} == "sm_90.o: object" ]]
    [[ $output == *"sm_80: does not run"*"1 image has only sm_90"* ]]
    [[ ${lines[-1]} == "  help: build it with nvcc -gencode arch=compute_80,code=sm_80" ]]
}

@test "the flag, applied as printed, makes a program run" {
    require_nvcc
    cat "$ROOT/tests/fixtures/images/kernel.cu" - >main.cu <<<'int main() {}'
    nvcc -gencode arch=compute_90,code=sm_90 main.cu -o main
    run -1 inspect main --arch sm_86
    read -ra flag <<<"${lines[-1]#*with nvcc }"
    nvcc -gencode arch=compute_90,code=sm_90 "${flag[@]}" main.cu -o main
    run -0 inspect main --arch sm_86 --arch sm_90
    [[ ${lines[0]} == "main: executable" ]]
}

@test "machine code comes first, and PTX covers later GPUs" {
    [[ $(query '.gpus[] | .verdict, .images.machine_code, .images.ptx, .ptx_version_needed' \
        sm_80-ptx.o --arch sm_75 --arch sm_86 --arch sm_120) == \
        "does-not-run 0 0 null runs 1 0 null runs 0 1 9.0" ]]
}

@test "entries that were compressed together are each listed" {
    [[ $(query '.code[] | .target, .zstd_entries' concat.fatbin --arch 90) == \
        "sm_86 1 sm_90a 1 compute_86 1 compute_87 1" ]]
    [[ $(query '.gpus[] | .verdict, .ptx_version_needed' concat.fatbin --arch 80 --arch 90 --arch 120) == \
        "does-not-run null runs null runs 9.5" ]]
}

@test "machine code for a Jetson runs on no other GPU" {
    [[ $(verdicts cuda13.5-sm_87.cubin 87 89) == "runs does-not-run" ]]
}

@test "compressed entries, and a and f targets" {
    [[ $(query '.code[] | .target, .lz4_entries' lz4.fatbin --arch 90) == "sm_90a 1 compute_80 1" ]]
    [[ $(query '.code[] | .target, .zstd_entries' zstd.fatbin --arch 90) == \
        "sm_90a 1 sm_100f 1 compute_100f 1" ]]
    [[ $(verdicts zstd.fatbin 89 90 103 120) == "does-not-run runs runs does-not-run" ]]
    [[ $(verdicts cuda12.9-sm_100a.cubin 100 103) == "runs does-not-run" ]]
}

@test "a library that covers a GPU only in part exits 3" {
    cc -shared sm_90.o sm_100f.o -o libtwo.so
    run -3 inspect libtwo.so --arch sm_90
    [[ $output == *"shared library"*"runs partly, 1 of 2 images"*"only sm_100f"* ]]
    run -1 inspect libtwo.so --arch sm_80 --arch sm_90
}

@test "static libraries, thin or not, name the member that lacks code" {
    mkdir lib
    mv sm_100f.o lib/a_member_with_a_long_name.o
    ar rc lib/fat.a sm_90.o lib/a_member*.o
    ar rcT lib/thin.a sm_90.o lib/a_member*.o
    for archive in lib/fat.a lib/thin.a; do
        run -3 inspect "$archive" --arch sm_90
        [[ $output == *"1 of 2 images"*"only sm_100f (in a_member_with_a_long_name.o)"* ]]
    done
    rm sm_90.o
    refused lib/thin.a "lib/thin.a(../sm_90.o): No such file or directory"
}

@test "device-linked code runs on a later GPU through the PTX of its inputs" {
    cc -shared rdc.o rdc-link.o -o librdc.so
    ar rc librdc.a rdc.o rdc-link.o
    for file in librdc.so librdc.a rdc.o; do
        [[ $(verdicts "$file" 75 80 90) == "does-not-run runs runs" ]]
    done
    [[ $(query '.code[].role' librdc.so --arch 90) == "linked relocatable relocatable" ]]
}

@test "the device linker's empty image does not count" {
    cc -shared empty-link.o sm_90.o -o libone.so
    objcopy --remove-section .nvFatBinSegment --only-section .nv_fatbin empty-link.o bare.o
    cc -shared -Wl,-z,noexecstack bare.o sm_90.o -o libunregistered.so
    for file in libone.so libunregistered.so; do
        [[ $(query '.code[] | .target, .role' "$file" --arch 90) == "sm_90 module sm_80 stub" ]]
        [[ $(verdicts "$file" 80 90) == "does-not-run runs" ]]
    done
}

@test "LTO code is listed, with the step that it still needs" {
    [[ $(query '.code[].target' lto.o --arch 90) == "lto_80 lto_90a" ]]
    run -0 inspect lto.o --arch sm_86
    [[ $output == *"LTO code must first be linked"* ]]
    run -1 inspect lto.o --arch sm_75
}

@test "a fat binary kept as data is found" {
    ld -r -b binary zstd.fatbin -o data.o
    cc -Wl,-z,noexecstack data.o -xc - -o program <<<'int main(void) {}'
    [[ $(query '.type, .code[0].role' program --arch 90) == "executable embedded" ]]
    [[ $(verdicts program 80 90) == "does-not-run runs" ]]
    objcopy --rename-section .data=.nv_fatbin data.o
    cc -shared -Wl,-z,noexecstack data.o -o libunregistered.so
    [[ $(verdicts libunregistered.so 80 90) == "does-not-run runs" ]]
}

@test "PTX reads the same however it was saved" {
    cp "$PTX" k.ptx
    expected=$(inspect k.ptx --arch sm_90)
    [[ $expected == *"compute_80 "*"PTX ISA 9.0"*"sm_90: runs"* ]]
    for encoding in utf-8 utf-8-sig utf-16; do
        for newline in $'\n' $'\r\n' $'\r'; do
            python3 -c 'import sys
text = "// é {\n" * 4000 + open(sys.argv[1]).read()
open("k.ptx", "w", encoding=sys.argv[2], newline=sys.argv[3]).write(text)' \
                "$PTX" "$encoding" "$newline"
            [[ $(inspect k.ptx --arch sm_90) == "$expected" ]]
        done
    done
    iconv -t UTF-16LE "$PTX" >unmarked.ptx
    run -2 "$CUTRACE" inspect unmarked.ptx
    [[ $output == *"UTF-16 with a byte-order mark"* ]]
}

@test "a valid file with no device code says so" {
    cc -c -xc - -o host.o <<<'int x;'
    run -0 inspect host.o --arch sm_90
    [[ ${lines[0]} == "host.o: object with no device code" ]]
    [[ $(verdicts host.o 90) == no-device-code ]]
}

@test "damaged and foreign files exit 2 with the cause" {
    head -c 2000 sm_90.o >cut.o
    refused cut.o "cut.o: damaged at byte 2000: the file ends before its section table does"
    head -c 100 zstd.fatbin >cut.fatbin
    refused cut.fatbin "cut.fatbin: damaged at byte 0: a fat binary is cut short"
    ar rcS cut.a sm_90.o cut.fatbin
    refused cut.a "cut.a(cut.fatbin): damaged at byte 0: *"
    head -n -5 "$PTX" >cut.ptx
    refused cut.ptx "cut.ptx: damaged at line *: the file ends inside the block that begins here"
    : >empty
    refused empty "empty: the file is empty"
    echo hello >text
    refused text "text: not an executable, library, *"
    mkfifo pipe
    refused pipe "pipe: not a regular file"
    refused . ".: Is a directory"
    refused missing "missing: No such file or directory"
}

@test "the GPUs present are the default" {
    use_fake_driver
    FAKE_CUDA_DEVICES=sm_90,sm_90 run -0 inspect sm_90.o
    [[ $(grep -c '^sm_90 (.*): runs$' <<<"$output") == 1 ]]
    FAKE_CUDA_DEVICES=sm_90,sm_80 run -1 inspect sm_90.o
    [[ $output == *"sm_90 ("*"): runs"*"sm_80 ("*"): does not run"* ]]
}

@test "with no GPU it lists the code and says how to ask" {
    use_fake_driver
    FAKE_CUDA_DEVICES='' run -0 inspect sm_90.o
    [[ $output == *"machine code"*"no GPU to check it against"*NO_DEVICE*"--arch sm_90" ]]
}

@test "a driver that crashes or is no driver does not stop the listing" {
    driver 'int cuInit(unsigned flags) { __builtin_trap(); }'
    LD_LIBRARY_PATH=driver run -0 inspect sm_90.o
    [[ $output == *"machine code"*"the driver crashed in cuInit"* ]]
    driver 'int other;'
    LD_LIBRARY_PATH=driver run -0 inspect sm_90.o
    [[ $output == *"machine code"*"undefined symbol: cuInit"* ]]
}

@test "options" {
    [[ $(query '.gpus[].arch' sm_90.o --arch sm_90a --arch 9.0 --arch 86 --arch 12.0) == \
        "sm_90 sm_86 sm_120" ]]
    for arch in H100 9 12 999 91 sm_40 sm_ sm_80,sm_90 ''; do
        run -2 inspect sm_90.o --arch "$arch"
        [[ $output == *"--arch takes one architecture such as sm_90"* ]]
    done
    run -2 inspect sm_90.o --format xml
    run -2 inspect sm_90.o lto.o
    run -2 inspect
    run -0 inspect --help
    [[ ${lines[0]} == "Usage: cutrace inspect "* ]]
}

@test "PTX that is newer than the driver present does not run" {
    use_fake_driver
    printf '.version 9.9\n.target sm_90\n.address_size 64\n' >"$BATS_TEST_TMPDIR/new.ptx"
    run -1 "$CUTRACE" inspect "$BATS_TEST_TMPDIR/new.ptx"
    [[ $output == *"does not run"* && $output == *9.0* ]]
}
