/* Asks a runtime that is linked into it for GPU argv[1], and exits with 1 if that fails. */
#include <stdlib.h>

#include "tests/fakes/cupti/fake.h"

PUBLIC int use_device(int device);

int use_device(int device)
{
    return cudaSetDevice(device);
}

/* argv[2], if there is one, is the status to exit with instead. */
int main(int argc, char **argv)
{
    int result = argc > 1 ? use_device((int)strtol(argv[1], NULL, 10)) : 0;
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : result != 0;
}
