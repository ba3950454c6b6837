/* A library whose constructor waits for a thread whose call of NVML fails. There is no driver. */
#include <pthread.h>
#include <stdio.h>

int nvmlInit_v2(void);

static void *start_nvml(void *unused)
{
    printf("result: %d\n", nvmlInit_v2());
    return unused;
}

__attribute__((constructor)) static void start(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, start_nvml, NULL) == 0)
        pthread_join(thread, NULL);
}
