/* `compile nvrtc|link TEXT OPTION…` calls the compiler that it is linked to, and prints the log. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

int nvrtcCreateProgram(void **program, const char *source, const char *name, int count,
                       char **headers, char **names);
int nvrtcCompileProgram(void *program, int count, char **options);
int nvrtcGetProgramLog(void *program, char *log);

/* The names that nvJitLink.h calls. */
int link_create(void **link, int count, char **options) __asm__("__nvJitLinkCreate_13_0");
int link_add(void *link, int type, const char *data, size_t size,
             const char *name) __asm__("__nvJitLinkAddData_13_0");
int link_complete(void *link) __asm__("__nvJitLinkComplete_13_0");
int link_log(void *link, char *log) __asm__("__nvJitLinkGetErrorLog_13_0");

enum { INPUT_PTX = 2 };

int main(int argc, char **argv)
{
    static char log[1 << 16];
    if (argc < 3)
        return 2;
    void *handle = NULL;
    int result, error;
    if (strcmp(argv[1], "nvrtc") == 0) {
        nvrtcCreateProgram(&handle, argv[2], "k.cu", 0, NULL, NULL);
        errno = EDOM;
        result = nvrtcCompileProgram(handle, argc - 3, argv + 3);
        error = errno;
        nvrtcGetProgramLog(handle, log);
    } else {
        errno = EDOM;
        result = link_create(&handle, argc - 3, argv + 3);
        if (!result)
            result = link_add(handle, INPUT_PTX, argv[2], strlen(argv[2]) + 1, "k.ptx");
        if (!result)
            result = link_complete(handle);
        error = errno;
        link_log(handle, log);
    }
    printf("result %d, errno %d, log: %s\n", result, error, log);
    return result != 0;
}
