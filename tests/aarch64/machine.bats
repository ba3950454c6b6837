#!/usr/bin/env bats
# What only a machine with 64 KiB pages, signed pointers and guarded branches shows.
# shellcheck disable=SC2016,SC2154  # $planted is jq's; bats sets $stderr
load ../lib/common
load ../lib/verdict

@test "aarch64: the machine has Grace's pages and protections" {
    (($(getconf PAGESIZE) == 65536))
    grep -q ' paca .* bti' /proc/cpuinfo
}

@test "aarch64: state packets are not padded to a page, and stock Babeltrace reads them" {
    trace -o t -- sh -c 'fault store 107; sleep 0.3; fault store 107'
    report_has .complete
    run -0 --separate-stderr babeltrace2 t/ctf
    [[ -z $stderr && $(grep -c cutrace_flow:launch <<<"$output") == 400 ]]
    find t/ctf -name 'state_*' -type f -printf '%s\n' | awk '$1 % 65536 { cut = 1 } END { exit !cut }'
}

# Debian 12's start files lack the marks, so the loader would never turn the guard on by itself.
@test "aarch64: every way into the preload passes the check of branch targets" {
    cc -shared -fPIC -x c -o guard.so - <<'END'
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
static int protect(struct dl_phdr_info *info, size_t size, void *guard)
{
    if (!strstr(info->dlpi_name, "libcutrace-preload"))
        return 0;
    if (mprotect((void *)info->dlpi_addr, info->dlpi_phdr[0].p_memsz, PROT_READ | PROT_EXEC | (long)guard))
        abort();
    return write(1, "guard\n", 6);
}
__attribute__((constructor)) static void on(void) { dl_iterate_phdr(protect, (void *)PROT_BTI); }
__attribute__((destructor)) static void off(void) { dl_iterate_phdr(protect, NULL); }
END
    local guarded='LD_PRELOAD=./guard.so:$LD_PRELOAD exec "$@"'
    trace -- sh -c "$guarded" - awkward small-coroutine sync
    [[ $output == guard* ]]
    proves_planted
    LD_LIBRARY_PATH+=:$BUILD/fake_cupti/runtime trace -- sh -c "$guarded" - runtime-shared 9
    [[ $output == guard* ]]
    only_error no-device
}
