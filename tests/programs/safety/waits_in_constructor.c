/* A library whose constructor, with the loader's lock held, waits for a thread that uses CUDA. */
#include "tests/programs/core/support.h"

static void *use_gpu(void *unused)
{
    gpu_open();
    healthy_work(gpu.stream, 3);
    plant_wild_store(gpu.stream);
    NOTE(cuStreamSynchronize(gpu.stream));
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    pthread_join(start_thread(use_gpu, NULL), NULL);
}
