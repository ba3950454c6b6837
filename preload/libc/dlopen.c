/*
 * Watches dlopen and dlerror. glibc searches the RUNPATH and $ORIGIN of whoever its return address
 * belongs to, so dlopen is reached by a jump, and its result is never seen here.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "preload/cpu/cpu.h"
#include "preload/elf/loaded_object.h"
#include "preload/notify/load_log.h"
#include "preload/preload.h"

struct functions {
    void *open;
    char *(*error)(void);
};

static struct functions next; /* in a sanitizer, another preload or glibc */
static struct functions own;  /* glibc's, once its symbols are redirected */

/* The name that is on its way through a function between this object and glibc. */
static __thread const char *passing __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) void dlopen_prepare(void)
{
    if (next.open)
        return;
    dladdr_prepare();
    next.error = next_function("dlerror");
    next.open = next_function("dlopen");
}

__asm__(ASM_FUNCTION(dlopen, ASM_LANDING ASM_JUMP_AFTER(before_dlopen)));
__asm__(ASM_HIDDEN(deep_dlopen)
            ASM_FUNCTION(deep_dlopen, ASM_LANDING ASM_JUMP_AFTER(before_deep_dlopen)));

#pragma GCC visibility push(hidden)
void deep_dlopen(void);
void *before_dlopen(const char *name, int flags, const void *caller);
void *before_deep_dlopen(const char *name, int flags, const void *caller);
#pragma GCC visibility pop

static char *note_error(char *message)
{
    char *mark = message ? strstr(message, DLERROR_PUT_BACK) : NULL;
    if (mark)
        return mark + strlen(DLERROR_PUT_BACK);
    int saved = errno;
    libraries_note_dlerror(message);
    errno = saved;
    return message;
}

EXPORTED char *dlerror(void)
{
    dlopen_prepare();
    return note_error(next.error());
}

static char *deep_dlerror(void)
{
    return note_error(own.error());
}

/*
 * A library loaded with RTLD_DEEPBIND looks in glibc first. From 2.34 each function has two
 * versions in libc, and before that it is in libdl.
 */
static int redirect_glibc(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct object libc;
    if (!object_init(&libc, info) ||
        (strcmp(libc.soname, "libc.so.6") != 0 && strcmp(libc.soname, "libdl.so.2") != 0))
        return 0;
    for (size_t i = 0, count = object_symbol_count(&libc); i < count; i++) {
        ElfW(Sym) *symbol = &libc.symbols[i];
        const char *name = libc.strings + symbol->st_name;
        void *function = (void *)(info->dlpi_addr + symbol->st_value);
        if (symbol->st_shndx == SHN_UNDEF)
            continue;
        if (strcmp(name, "dlopen") == 0) {
            own.open = function;
            object_redirect_symbol(&libc, symbol, (void *)deep_dlopen);
        } else if (strcmp(name, "dlerror") == 0) {
            own.error = function;
            object_redirect_symbol(&libc, symbol, (void *)deep_dlerror);
        } else if (strcmp(name, "dladdr") == 0) {
            object_redirect_symbol(&libc, symbol, (void *)unwrapping_dladdr);
        } else if (strcmp(name, "dladdr1") == 0) {
            object_redirect_symbol(&libc, symbol, (void *)unwrapping_dladdr1);
        }
    }
    return 0;
}

/* Only where the message is about to be discarded anyway. */
__attribute__((destructor)) static void note_unasked_error(void)
{
    if (libraries_awaiting_reason())
        note_error(next.error());
}

static void note(const char *name, int flags, const void *caller)
{
    static bool redirected;
    int saved = errno;
    dlopen_prepare();
    note_unasked_error();
    libraries_opening(name, flags, caller);
    if (flags & RTLD_DEEPBIND && settings_read() &&
        !__atomic_exchange_n(&redirected, true, __ATOMIC_RELAXED))
        dl_iterate_phdr(redirect_glibc, NULL);
    errno = saved;
}

__attribute__((used)) void *before_dlopen(const char *name, int flags, const void *caller)
{
    note(name, flags, caller);
    passing = next.open == own.open ? NULL : name;
    return next.open;
}

__attribute__((used)) void *before_deep_dlopen(const char *name, int flags, const void *caller)
{
    if (name != passing)
        note(name, flags, caller);
    passing = NULL;
    return own.open;
}
