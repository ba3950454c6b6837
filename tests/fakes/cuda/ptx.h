/* A subset of PTX, run as thread 0 of block 0: integers, memory, branches, traps and clocks. */
#ifndef CUTRACE_TESTS_FAKES_CUDA_PTX_H
#define CUTRACE_TESTS_FAKES_CUDA_PTX_H

#include "tests/fakes/cuda/api.h"

enum ptx_opcode {
    PTX_NOTHING,
    PTX_MOV,
    PTX_CVT,
    PTX_ADD,
    PTX_SUB,
    PTX_MUL,
    PTX_MAD,
    PTX_REM,
    PTX_AND,
    PTX_OR,
    PTX_XOR,
    PTX_SHL,
    PTX_SHR,
    PTX_SELP,
    PTX_SETP,
    PTX_EXCH,
    PTX_CAS,
    PTX_BRA,
    PTX_LD,
    PTX_ST,
    PTX_ATOM,
    PTX_TRAP,
    PTX_ASSERT,
    PTX_SLEEP,
    PTX_RET
};
enum ptx_space { PTX_GLOBAL, PTX_SHARED, PTX_PARAM };
enum ptx_relation { PTX_LESS = 1, PTX_EQUAL = 2, PTX_GREATER = 4 };

/* The first registers. An immediate is PTX_ZERO plus an offset. */
enum { PTX_ZERO, PTX_TIMER, PTX_NTID, PTX_NCTAID = PTX_NTID + 3, PTX_FIRST_FREE = PTX_NCTAID + 3 };

struct ptx_operand {
    size_t reg;
    uint64_t offset;
};

struct ptx_instruction {
    enum ptx_opcode opcode, atomic;
    enum ptx_space space;
    unsigned relation;
    unsigned size; /* of the sources, in bytes */
    unsigned result_size;
    bool is_signed, negated;
    size_t guard;
    struct ptx_operand operands[4];
};

struct ptx_param {
    size_t offset, size;
};

struct ptx_kernel {
    char *name;
    bool opaque; /* machine code, which the fake cannot run */
    struct ptx_param *params;
    size_t param_count, param_bytes, shared_bytes, register_count;
    int max_threads;
    struct ptx_instruction *code;
    size_t length;
    uint64_t address; /* of its code on the GPU, where an instruction takes 16 bytes */
};

struct ptx_global {
    char *name;
    CUdeviceptr address;
    size_t size;
};

/* Never freed, since queued work and graphs may outlive their module. */
struct ptx_program {
    struct ptx_kernel **kernels;
    size_t kernel_count;
    struct ptx_global *globals;
    size_t global_count;
};

/* Allocates the globals in `context`. */
CUresult ptx_parse(const char *text, CUcontext context, struct ptx_program *program);

struct ptx_thread *ptx_thread_create(const struct ptx_kernel *kernel,
                                     const CUDA_KERNEL_NODE_PARAMS *shape, char *params);
void ptx_thread_destroy(struct ptx_thread *thread);
/* Runs for a short while. Returns CUDA_ERROR_NOT_READY until the kernel ends or faults. */
CUresult ptx_thread_run(struct ptx_thread *thread);

/* What the hardware notes of a thread's fault. All zeros for an assertion. */
struct gpu_fault {
    bool unmapped, stopped;
    uint32_t access, warp_status;
    uint64_t address, pc;
};
struct gpu_fault ptx_thread_fault(const struct ptx_thread *thread);

/* Whole-word accesses, since the host may be watching. */
uint64_t word_load(const void *at, size_t size);
void word_store(void *at, size_t size, uint64_t value);

#endif
