/* Eight threads launch as fast as they can, each on a stream of its own, and one launch faults. */
#include "tests/programs/core/support.h"

enum { THREADS = 8, LAUNCHES = 4000, FAULTY_GRID = 7777 };

static CUstream streams[THREADS];
static long faulty;

static void *flood(void *data)
{
    const CUstream *stream = data;
    CHECK(cuCtxSetCurrent(gpu.context));
    for (long i = 0; i < LAUNCHES; i++) {
        bool wild = stream == streams && i == faulty;
        long index = wild ? WILD_INDEX : 0;
        if (cuLaunchKernel(gpu.kernels[SCATTER], wild ? FAULTY_GRID : 1, 1, 1, 32, 1, 1, 0, *stream,
                           (void *[]){&gpu.data, &index}, NULL) != CUDA_SUCCESS)
            break;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    faulty = argc > 1 ? strtol(argv[1], NULL, 10) : -1;
    gpu_open();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        streams[i] = new_stream();
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(flood, &streams[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(cuCtxSynchronize());
    return 0;
}
