/* Opens the library that is named and calls its cuInit, in a new namespace if asked. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    void *library = argc > 2 ? dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW) : dlopen(argv[1], RTLD_NOW);
    if (!library) {
        puts(dlerror());
        return 1;
    }
    int (*init)(unsigned) = dlsym(library, "cuInit");
#ifdef FORKS
    /* The sanitizer can hang a child that is forked while a thread starts, so no driver starts. */
    printf("cuInit: %d\n", init(~0U));
    fflush(stdout);
    sleep(1);
    int status;
    return fork() != 0 && (wait(&status) < 0 || status != 0);
#else
    printf("cuInit: %d\n", init(0));
    return 0;
#endif
}

#ifdef OWN_SANITIZER_OPTIONS
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
#endif
