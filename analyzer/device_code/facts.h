/* What a trace keeps of the code of its suspect kernels: lines, memory accesses and parameters. */
#ifndef CUTRACE_ANALYZER_DEVICE_CODE_FACTS_H
#define CUTRACE_ANALYZER_DEVICE_CODE_FACTS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"

/*
 * An address counts from the kernel's entry. A function that is compiled apart from the kernel has
 * a place on the GPU that we do not know, so the Nth of those is given N * CODE_SECTION_SPAN.
 */
#define CODE_SECTION_SPAN (1ULL << 32)
#define CODE_NO_ADDRESS ((uint64_t)INT64_MAX)
#define CODE_INLINING_MAX 64
#define CODE_ASSERT_FUNCTION "__assertfail"

enum code_action { CODE_READS, CODE_WRITES, CODE_ATOMIC, CODE_TRAPS };
enum code_space { SPACE_GLOBAL, SPACE_GENERIC, SPACE_SHARED, SPACE_LOCAL, SPACE_NONE };

enum code_copy {
    COPY_NONE,
    COPY_ASYNC,  /* cp.async, from global to shared memory */
    COPY_BULK,   /* cp.async.bulk */
    COPY_TENSOR, /* TMA: cp.async.bulk.tensor */
};

struct code_place {
    const char *function; /* mangled; NULL if unknown */
    const char *file;
    uint32_t line;
    const struct code_place *caller; /* into which this was inlined, or NULL */
};

/* A set of origins has bit N for the kernel's `origin_offsets[N - 1]`, and this for any other. */
#define ORIGIN_ANY 1ULL
#define ORIGINS_MAX 61
/* And this if a value that was read from memory goes into the address. */
#define ORIGIN_DATA (2ULL << ORIGINS_MAX)
/* In place of a parameter's offset: the address of a variable, such as a __device__ array. */
#define OFFSET_OF_VARIABLES 0xfffffff8U

/* An instruction that reads or writes memory, or a trap. */
struct code_access {
    uint64_t address;
    const char *opcode; /* "LDG.E.128", or without nvdisasm "ld.global.v4.f32" */
    enum code_action action;
    enum code_space space;
    enum code_copy copy;
    uint32_t width;                 /* in bytes, and the alignment that it needs; 0 if unknown */
    uint64_t origins;               /* the parameters from which its address is computed */
    const struct code_place *place; /* or NULL */
    uint32_t size; /* of all the instructions that one of PTX became; 0 for a single one */
};

struct code_function {
    const char *symbol;
    uint64_t address, size;
    uint32_t frame_size; /* on the stack; 0 if none or unknown */
};

/* Holds from its address to the next one's. */
struct code_line {
    uint64_t address;
    const struct code_place *place; /* or NULL */
};

/* A call of a function that is compiled apart. */
struct code_call {
    uint64_t address, target;
};

struct code_parameter {
    const char *name, *type; /* either may be NULL */
};

struct kernel_code {
    const char *symbol;
    uint32_t static_shared;   /* bytes that the kernel declares */
    uint32_t reserved_shared; /* bytes that the system keeps ahead of those */
    bool has_all_accesses;
    bool never_asserts;         /* nor does any function that it names */
    bool has_hidden_parameters; /* Triton adds some after those of `parameters` */
    uint32_t origin_count;
    uint32_t origin_offsets[ORIGINS_MAX]; /* of 8-byte words among the parameters */
    /* Lists of struct code_... PTX that the driver compiled has only the last two. */
    GPtrArray *functions, *lines, *calls, *accesses, *parameters;
};

/* Appends a new struct, with those members, to a list. */
#define CODE_ADD(arena, list, type, ...)                                                           \
    g_ptr_array_add(list, arena_copy(arena, &(type){__VA_ARGS__}, sizeof(type)))

struct kernel_code *kernel_code_create(struct arena *arena, const char *symbol);

/* Each gives NULL if there is none at that address. */
const struct code_function *kernel_code_function(const struct kernel_code *code, uint64_t address);
const struct code_place *kernel_code_place(const struct kernel_code *code, uint64_t address);
const struct code_access *kernel_code_access(const struct kernel_code *code, uint64_t address);

/* The origin for the parameters' word that holds this byte, or 0 if the code never uses it. */
uint64_t kernel_code_origin(const struct kernel_code *code, uint32_t offset);
/* The same, but adds the word if it is new. */
uint64_t kernel_code_add_origin(struct kernel_code *code, uint32_t offset);

json_t *kernel_code_to_json(const struct kernel_code *code);
struct kernel_code *kernel_code_from_json(struct arena *arena, const json_t *json);

/* A trace's file of these. NULL if it is damaged, and empty if it is absent. */
GHashTable *device_code_load(struct arena *arena, const char *path);
const struct kernel_code *device_code_find(GHashTable *loaded, uint64_t process, uint32_t kernel);

/* The key under which that file has a kernel. g_free() it. */
char *device_code_key(uint64_t process, uint32_t kernel);

#endif
