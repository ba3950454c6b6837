/*
 * opener STEP...: loads libraries as programs do, and exits with 1 if the last load failed.
 *
 *   NAME         dlopen, and print dlerror if it fails
 *   quiet:NAME   the same, never asking why
 *   deep:NAME    with RTLD_DEEPBIND
 *   call:SYMBOL  call a function of the last library
 *   start:PATH   start CUDA through the last library, but make a context only if PATH loads
 *   spawn:PATH, exec:PATH   run a program
 */
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *after(const char *step, const char *prefix)
{
    return strncmp(step, prefix, strlen(prefix)) == 0 ? step + strlen(prefix) : NULL;
}

static int start_carelessly(void *driver, const char *profiler)
{
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    int (*use)(void *) = dlsym(driver, "cuCtxSetCurrent");
    int (*allocate)(void **, size_t) = dlsym(driver, "cuMemAlloc_v2");
    void *context, *buffer;
    if (init(0) == 0 && dlopen(profiler, RTLD_NOW) && retain(&context, 0) == 0)
        use(context);
    int result = allocate(&buffer, 64);
    printf("allocation: %d\n", result);
    return result != 0;
}

static int spawn(const char *program)
{
    pid_t child;
    int status = 0;
    if (posix_spawnp(&child, program, NULL, NULL, (char *[]){(char *)program, NULL}, environ) != 0)
        return 1;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
    void *library = NULL;
    int status = 0;
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i], *name;
        if ((name = after(step, "call:"))) {
            int (*function)(void) = library ? dlsym(library, name) : NULL;
            status = function ? function() : (puts(library ? dlerror() : "no library"), 1);
        } else if ((name = after(step, "start:"))) {
            status = start_carelessly(library, name);
        } else if ((name = after(step, "spawn:"))) {
            status = spawn(name);
        } else if ((name = after(step, "exec:"))) {
            status = execlp(name, name, NULL);
        } else if ((name = after(step, "quiet:"))) {
            status = !(library = dlopen(name, RTLD_NOW));
        } else {
            name = after(step, "deep:");
            library = dlopen(name ? name : step, RTLD_NOW | (name ? RTLD_DEEPBIND : 0));
            if ((status = !library))
                puts(dlerror());
        }
    }
    return status;
}
