/* Programs find a library's folder by asking where one of its functions is, and get a wrapper. */
#include <dlfcn.h>

#include "preload/libraries/hook.h"

static struct {
    __typeof__(&dladdr) plain;
    __typeof__(&dladdr1) extended;
} next;

/* Early, because dlsym discards a pending dlerror. */
__attribute__((constructor)) void dladdr_prepare(void)
{
    if (next.plain)
        return;
    next.extended = next_function("dladdr1");
    next.plain = next_function("dladdr");
}

static struct wrapped find_wrapped(const void *address)
{
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    extern const char _etext[] __attribute__((visibility("hidden")));
    dladdr_prepare();
    if ((uintptr_t)address < (uintptr_t)__ehdr_start || (uintptr_t)address >= (uintptr_t)_etext)
        return (struct wrapped){0};
    struct wrapped wrapped = driver_wrapped_by(address);
    return wrapped.function ? wrapped : hook_wrapped_by(address);
}

static int name_it(int found, Dl_info *info, const void *address, struct wrapped wrapped)
{
    if (found && wrapped.function) {
        info->dli_sname = wrapped.name;
        info->dli_saddr = (void *)address;
    }
    return found;
}

int unwrapping_dladdr(const void *address, Dl_info *info)
{
    struct wrapped wrapped = find_wrapped(address);
    int found = next.plain(wrapped.function ? wrapped.function : address, info);
    return name_it(found, info, address, wrapped);
}

int unwrapping_dladdr1(const void *address, Dl_info *info, void **extra, int flags)
{
    struct wrapped wrapped = find_wrapped(address);
    int found = next.extended(wrapped.function ? wrapped.function : address, info, extra, flags);
    return name_it(found, info, address, wrapped);
}

EXPORTED __typeof__(dladdr) dladdr __attribute__((alias("unwrapping_dladdr")));
EXPORTED __typeof__(dladdr1) dladdr1 __attribute__((alias("unwrapping_dladdr1")));
