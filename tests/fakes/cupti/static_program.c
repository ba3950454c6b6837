/* Asks a runtime that is linked into it for GPU argv[1], and exits with 1 if that fails. */
#include <stdlib.h>
#include <string.h>

#include "tests/fakes/cupti/fake.h"

PUBLIC int use_device(int device);

int use_device(int device)
{
    return cudaSetDevice(device);
}

static CUstream open_stream(void)
{
    CUcontext context;
    CUstream stream = NULL;
    cudaSetDevice(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuStreamCreate(&stream, 0);
    return stream;
}

static int launch_on_destroyed_stream(bool then_abort)
{
    CUstream stream = open_stream();
    struct size one = {1, 1, 1};
    cuStreamDestroy(stream);
    int result = cudaLaunchKernel(NULL, one, one, NULL, 0, stream);
    if (then_abort)
        abort();
    return result != 0;
}

/* argv[1] may also be stale or stale-then-abort. argv[2] is the status to exit with instead. */
int main(int argc, char **argv)
{
    if (argc > 1 && strncmp(argv[1], "stale", 5) == 0)
        return launch_on_destroyed_stream(strstr(argv[1], "abort"));
    int result = argc > 1 ? use_device((int)strtol(argv[1], NULL, 10)) : 0;
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : result != 0;
}
