/* Allocates through the CUDA runtime. With an argument, it does without if that fails. */
#include <stdio.h>

int cudaMalloc(void **pointer, size_t size);

int main(int argc, char **argv)
{
    (void)argv;
    void *data;
    int result = cudaMalloc(&data, 4096);
    printf("cudaMalloc: %d\n", result);
    return result && argc < 2;
}
