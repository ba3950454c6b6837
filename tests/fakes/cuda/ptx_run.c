/* Runs one thread of a kernel, with the faults that its accesses earn. */
#include "tests/fakes/cuda/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define TURN_INSTRUCTIONS 2000
/* An H100's status words. */
#define MISALIGNED_STATUS 0x0500000f
#define SHARED_RANGE_STATUS 0x0c00000e

struct ptx_thread {
    const struct ptx_kernel *kernel;
    char *params, *shared;
    size_t shared_bytes, pc;
    uint64_t wake;
    struct gpu_fault fault;
    uint64_t registers[];
};

uint64_t word_load(const void *at, size_t size)
{
    switch (size) {
    case 1:
        return __atomic_load_n((const uint8_t *)at, __ATOMIC_ACQUIRE);
    case 2:
        return __atomic_load_n((const uint16_t *)at, __ATOMIC_ACQUIRE);
    case 4:
        return __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);
    default:
        return __atomic_load_n((const uint64_t *)at, __ATOMIC_ACQUIRE);
    }
}

void word_store(void *at, size_t size, uint64_t value)
{
    if (size == 1)
        __atomic_store_n((uint8_t *)at, value, __ATOMIC_RELEASE);
    else if (size == 2)
        __atomic_store_n((uint16_t *)at, value, __ATOMIC_RELEASE);
    else if (size == 4)
        __atomic_store_n((uint32_t *)at, value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)at, value, __ATOMIC_RELEASE);
}

struct ptx_thread *ptx_thread_create(const struct ptx_kernel *kernel,
                                     const CUDA_KERNEL_NODE_PARAMS *shape, char *params)
{
    struct ptx_thread *thread = zeroed(sizeof *thread + kernel->register_count * sizeof(uint64_t));
    thread->kernel = kernel;
    thread->params = params;
    thread->shared_bytes = kernel->shared_bytes + shape->sharedMemBytes;
    thread->shared = zeroed(thread->shared_bytes);
    const unsigned sizes[] = {shape->blockDimX, shape->blockDimY, shape->blockDimZ,
                              shape->gridDimX,  shape->gridDimY,  shape->gridDimZ};
    for (size_t i = 0; i < COUNT(sizes); i++)
        thread->registers[PTX_NTID + i] = sizes[i];
    return thread;
}

void ptx_thread_destroy(struct ptx_thread *thread)
{
    if (thread)
        free(thread->shared);
    free(thread);
}

static uint64_t extend(uint64_t value, unsigned size, bool is_signed)
{
    if (size == 0 || size >= 8)
        return value;
    unsigned unused = 64 - 8 * size;
    return is_signed ? (uint64_t)((int64_t)(value << unused) >> unused) : value << unused >> unused;
}

static uint64_t raw(const struct ptx_thread *thread, const struct ptx_instruction *in, int index)
{
    const struct ptx_operand *operand = &in->operands[index];
    return (operand->reg == PTX_TIMER ? now_ns() : thread->registers[operand->reg]) +
           operand->offset;
}

static uint64_t source(const struct ptx_thread *thread, const struct ptx_instruction *in, int index)
{
    return extend(raw(thread, in, index), in->size, in->is_signed);
}

static void assign(struct ptx_thread *thread, const struct ptx_instruction *in, uint64_t value)
{
    if (in->operands[0].reg >= PTX_FIRST_FREE)
        thread->registers[in->operands[0].reg] =
            extend(value, in->result_size, in->is_signed && in->opcode == PTX_LD);
}

static uint64_t compute(const struct ptx_instruction *in, enum ptx_opcode opcode, uint64_t a,
                        uint64_t b, uint64_t c)
{
    bool less = in->is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (opcode) {
    case PTX_ADD:
        return a + b;
    case PTX_SUB:
        return a - b;
    case PTX_MUL:
        return a * b;
    case PTX_MAD:
        return a * b + c;
    case PTX_REM:
        if (b == 0 || (in->is_signed && b == UINT64_MAX))
            return 0;
        return in->is_signed ? (uint64_t)((int64_t)a % (int64_t)b) : a % b;
    case PTX_AND:
        return a & b;
    case PTX_OR:
        return a | b;
    case PTX_XOR:
        return a ^ b;
    case PTX_SHL:
        return b < 64 ? a << b : 0;
    case PTX_SHR:
        return in->is_signed ? (uint64_t)((int64_t)a >> (b & 63)) : a >> (b & 63);
    case PTX_SELP:
        return c ? a : b;
    case PTX_SETP:
        return (in->relation & (a == b ? PTX_EQUAL : less ? PTX_LESS : PTX_GREATER)) != 0;
    case PTX_EXCH:
        return b;
    case PTX_CAS:
        return a == b ? c : a;
    default:
        return a;
    }
}

struct gpu_fault ptx_thread_fault(const struct ptx_thread *thread)
{
    return thread->fault;
}

static CUresult raise_exception(struct ptx_thread *thread, uint32_t status, uint64_t address,
                                CUresult code)
{
    thread->fault = (struct gpu_fault){.stopped = true,
                                       .warp_status = status,
                                       .address = address,
                                       .pc = thread->kernel->address + 16 * (thread->pc - 1)};
    return code;
}

static CUresult access_memory(struct ptx_thread *thread, const struct ptx_instruction *in)
{
    uint64_t address = raw(thread, in, in->opcode == PTX_ST ? 0 : 1);
    if (in->size == 0 || address % in->size)
        return raise_exception(thread, MISALIGNED_STATUS, address, CUDA_ERROR_MISALIGNED_ADDRESS);
    char *at;
    if (in->space == PTX_GLOBAL) {
        at = memory_at(address, in->size);
    } else {
        bool shared = in->space == PTX_SHARED;
        size_t limit = shared ? thread->shared_bytes : thread->kernel->param_bytes;
        at = address < limit && in->size <= limit - address
                 ? (shared ? thread->shared : thread->params) + address
                 : NULL;
    }
    if (!at && in->space == PTX_SHARED)
        return raise_exception(thread, SHARED_RANGE_STATUS, address, CUDA_ERROR_ILLEGAL_ADDRESS);
    if (!at) {
        uint32_t access = in->opcode == PTX_ATOM ? 2 : in->opcode == PTX_ST;
        thread->fault = (struct gpu_fault){.unmapped = true, .access = access, .address = address};
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (in->opcode == PTX_ST) {
        word_store(at, in->size, source(thread, in, 1));
        return CUDA_SUCCESS;
    }
    uint64_t old = extend(word_load(at, in->size), in->size, in->is_signed);
    if (in->opcode == PTX_ATOM)
        word_store(at, in->size,
                   compute(in, in->atomic, old, source(thread, in, 2), source(thread, in, 3)));
    assign(thread, in, old);
    return CUDA_SUCCESS;
}

/* The real driver prints a kernel's text in pieces, each with a vfprintf. */
__attribute__((format(printf, 1, 2))) static void print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

static CUresult step(struct ptx_thread *thread, const struct ptx_instruction *in)
{
    switch (in->opcode) {
    case PTX_NOTHING:
        break;
    case PTX_BRA:
        thread->pc = raw(thread, in, 0);
        break;
    case PTX_RET:
        thread->pc = thread->kernel->length;
        break;
    case PTX_LD:
    case PTX_ST:
    case PTX_ATOM:
        return access_memory(thread, in);
    case PTX_TRAP:
        thread->fault.stopped = true;
        return CUDA_ERROR_LAUNCH_FAILED;
    case PTX_ASSERT:
        print("%s:%u: %s", "kernels.ptx", 1U, thread->kernel->name);
        print(": block: [0,0,0], thread: [0,0,%d", 0);
        print("] Assertion `%s", "index");
        print("%s", "` failed.\n");
        return CUDA_ERROR_ASSERT;
    case PTX_SLEEP:
        thread->wake = now_ns() + source(thread, in, 0);
        return CUDA_ERROR_NOT_READY;
    default:
        assign(thread, in,
               compute(in, in->opcode, source(thread, in, 1), source(thread, in, 2),
                       raw(thread, in, 3)));
    }
    return CUDA_SUCCESS;
}

CUresult ptx_thread_run(struct ptx_thread *thread)
{
    if (thread->wake && now_ns() < thread->wake)
        return CUDA_ERROR_NOT_READY;
    for (int i = 0; i < TURN_INSTRUCTIONS; i++) {
        if (thread->pc >= thread->kernel->length)
            return CUDA_SUCCESS;
        const struct ptx_instruction *in = &thread->kernel->code[thread->pc++];
        if (in->guard == PTX_ZERO || (thread->registers[in->guard] != 0) != in->negated)
            TRY(step(thread, in));
    }
    return CUDA_ERROR_NOT_READY;
}
