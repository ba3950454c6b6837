/*
 * The native side of python_lines.py. As a library, it allocates from threads that Python does not
 * know. As a program, `python_host LIBPYTHON` embeds an interpreter, restarts it and unloads it.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* Declared here so that a test can compile this without the CUDA headers. */
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **buffer, size_t size);
int cuMemFree_v2(void *buffer);

struct batch {
    size_t size, count;
};

void allocate(size_t size)
{
    static __thread void *context;
    void *buffer;
    if (!context &&
        (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)))
        abort();
    /* It fails in a thread that outlives the driver. */
    if (cuMemAlloc_v2(&buffer, size) == 0)
        cuMemFree_v2(buffer);
}

static void *work(void *data)
{
    const struct batch *batch = data;
    for (size_t i = 0; i < batch->count; i++)
        allocate(batch->size);
    return NULL;
}

void allocate_in_thread(size_t size, size_t count)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, &(struct batch){size, count}))
        abort();
    pthread_join(thread, NULL);
}

static void *library;

static void *find(const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        abort();
    return symbol;
}

#define PYTHON(result, name, ...) ((result(*)(__VA_ARGS__))find(#name))

static void *allocate_method(void *self, void *number)
{
    (void)self;
    allocate(PYTHON(size_t, PyLong_AsSize_t, void *)(number));
    return PYTHON(void *, PyLong_FromLong, long)(0);
}

static void run_interpreter(int round)
{
    static const struct {
        const char *name;
        void *(*function)(void *, void *);
        int flags;
        const char *help;
    } method = {"allocate", allocate_method, 8 /* METH_O */, NULL};
    char script[256];
    snprintf(script, sizeof script,
             "import sys\n"
             "exec(compile('\\n' * %d + 'sys.allocate(%d)', 'round%d.py', 'exec'))\n"
             "print('[%d, 0, [[\"<module>\", \"round%d.py\", %d], '\n"
             "      '[\"<module>\", \"<string>\", 2]]]', flush=True)\n",
             round, round, round, round, round, round + 1);
    PYTHON(void, Py_InitializeEx, int)(0);
    void *function = PYTHON(void *, PyCFunction_NewEx, const void *, void *, void *)(&method, 0, 0);
    if (PYTHON(int, PySys_SetObject, const char *, void *)("allocate", function) ||
        PYTHON(int, PyRun_SimpleStringFlags, const char *, void *)(script, NULL) ||
        PYTHON(int, Py_FinalizeEx, void)())
        abort();
}

static void allocate_without_python(size_t size)
{
    allocate(size);
    allocate_in_thread(size, 1);
    printf("[%zu, 0, []]\n", size);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    allocate_without_python(100);
    for (int round = 1; round <= 4; round += 2) {
        library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (!library || dlsym(library, "no_such_symbol"))
            abort();
        allocate_without_python(101);
        if (!dlerror())
            abort();
        run_interpreter(round);
        allocate_without_python(102);
        run_interpreter(round + 1);
        dlclose(library);
        allocate_without_python(103);
    }
    return 0;
}
