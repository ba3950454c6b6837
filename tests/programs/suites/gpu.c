/* What the suites of every runner call, so that each is only a list of tests. */
#include "tests/programs/suites/gpu.h"

#include "tests/programs/core/support.h"

static void open_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, gpu_open);
    cuCtxSetCurrent(gpu.context);
}

int suite_launch(void)
{
    open_once();
    return (int)launch(FILL, gpu.stream, gpu.data, 1);
}

int suite_sync(void)
{
    open_once();
    return (int)cuStreamSynchronize(gpu.stream);
}

int suite_work(void)
{
    int result = suite_launch();
    return result ? result : suite_sync();
}

int suite_fault(void)
{
    open_once();
    plant_wild_store(gpu.stream);
    return fflush(stdout);
}

int suite_assert(void)
{
    open_once();
    launch(CHECK_INDEX, gpu.stream, gpu.data, WILD_INDEX);
    planted();
    return fflush(stdout);
}

int suite_ask(void)
{
    size_t available, total;
    open_once();
    return (int)cuMemGetInfo(&available, &total);
}

int suite_refused_launch(void)
{
    long value = 0;
    open_once();
    return (int)launch_with(gpu.kernels[GATHER], 1, 4096, gpu.stream,
                            (void *[]){&gpu.data, &value});
}

int suite_exhaust_memory(void)
{
    CUdeviceptr address;
    open_once();
    return (int)cuMemAlloc(&address, (size_t)1 << 50);
}

static void *fault_in_thread(void *unused)
{
    suite_fault();
    return unused;
}

int suite_fault_in_thread(void)
{
    return pthread_join(start_thread(fault_in_thread, NULL), NULL);
}
