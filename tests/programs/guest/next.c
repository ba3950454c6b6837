/* Another preload, which finds the function that it wraps with RTLD_NEXT. */
#include <dlfcn.h>
#include <stdio.h>

int cuInit(unsigned flags)
{
    int (*next)(unsigned) = dlsym(RTLD_NEXT, "cuInit");
    puts("the other preload ran");
    return next(flags);
}
