/* What the test programs share: set-up, launches that are counted, and the truth they print. */
#ifndef CUTRACE_TESTS_PROGRAMS_CORE_SUPPORT_H
#define CUTRACE_TESTS_PROGRAMS_CORE_SUPPORT_H

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define WILD_INDEX (-((long)1 << 40))

enum kernel {
    COUNT,
    FILL,
    GATHER,
    SCATTER,
    TALLY,
    CHECK_INDEX,
    GUARD,
    UNPACK,
    STAGE,
    LOOKUP,
    APPLY,
    WAIT_FOR,
    KERNELS
};

extern struct gpu {
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernels[KERNELS];
    CUdeviceptr data, counter;
    CUdeviceptr never; /* a flag that nothing sets */
    CUstream stream;
} gpu;

/* Exits with 1 if the call fails. */
#define CHECK(call) check(call, #call)
/* Carries on. Both print `noticed: CALL CODE` for the first error. */
#define NOTE(call) note(call, #call)
void check(CUresult result, const char *call);
CUresult note(CUresult result, const char *call);
/* Exits with 1 if a program's own result is wrong. */
void expect(bool condition, const char *what);

const char *kernels_ptx(void);
void gpu_open(void);
/* Fills `gpu` anew in the current context. */
void gpu_load(void);
CUstream new_stream(void);
CUdeviceptr new_buffer(size_t size);
CUevent new_event(void);
CUfunction new_empty_kernel(const char *name); /* in a module of its own */

CUresult launch_with(CUfunction function, unsigned grid, unsigned block, CUstream stream,
                     void **arguments);
/* For kernels that take a pointer and at most one integer. */
CUresult launch(enum kernel kernel, CUstream stream, CUdeviceptr data, long value);
void healthy_work(CUstream stream, int launches);
/* Keeps one thread of the GPU busy. */
void busy_work(CUstream stream, long milliseconds);
/* Prints `planted: launch N` for the latest launch. */
void planted(void);
void plant_wild_store(CUstream stream);
/* Checks and prints how often the count kernel ran. */
int finish(unsigned expected);

void sleep_ms(long milliseconds);
pthread_t start_thread(void *(*function)(void *), void *argument);
/* The child's exit code, or 128 plus its signal. */
int wait_for_child(pid_t child);

struct scenario {
    const char *name;
    int (*run)(void);
};
/* What follows the scenario's name on the command line. */
const char *option(int index, const char *fallback);
/* The list ends with a null name. */
int run_scenario(int argc, char **argv, const struct scenario *scenarios);

#endif
