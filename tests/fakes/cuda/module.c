/* Modules, which are judged as they load, and libraries, which are judged at their first use. */
#include "tests/fakes/cuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUmod_st {
    struct object object;
    struct image image;
    struct ptx_program program;
    bool parsed;
    CUfunction *functions;
    size_t function_count;
};

static CUresult judge(CUmodule module, CUdevice device)
{
    int sm = devices[device].sm;
    CUresult result = image_judge(&module->image, sm);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return FAIL(result, "The PTX was made by a newer toolchain than this driver supports");
    if (result != CUDA_SUCCESS)
        return FAIL(result, "The image has no code that can run on sm_%d", sm);
    return CUDA_SUCCESS;
}

/* Without a context, a library has to fit some GPU. */
static CUresult prepare(CUmodule module, CUcontext context)
{
    CUdevice device = context ? context->device : 0;
    while (!context && device < device_count - 1 &&
           image_judge(&module->image, devices[device].sm) != CUDA_SUCCESS)
        device++;
    TRY(judge(module, device));
    if (module->image.ptx && !module->parsed) {
        module->program = (struct ptx_program){0};
        TRY(ptx_parse(module->image.ptx, module->object.context, &module->program));
    }
    module->parsed = true;
    return CUDA_SUCCESS;
}

static void module_destroy(CUmodule module)
{
    for (size_t i = 0; i < module->function_count; i++) {
        object_destroy(module->functions[i]->kernel);
        object_destroy(module->functions[i]);
    }
    for (size_t i = 0; i < module->program.global_count; i++)
        allocation_destroy(allocation_at(module->program.globals[i].address));
    free(module->functions);
    image_deinit(&module->image);
    object_destroy(module);
}

static CUresult load(enum kind kind, CUmodule *loaded, const void *data, size_t size)
{
    REQUIRE(loaded && data);
    struct image image;
    TRY(image_init(&image, data, size));
    CUmodule module =
        object_create(kind, sizeof *module, kind == MODULE ? context_current() : NULL);
    module->image = image;
    CUresult result = kind == MODULE ? prepare(module, context_current()) : CUDA_SUCCESS;
    if (result == CUDA_SUCCESS)
        *loaded = module;
    else
        module_destroy(module);
    return result;
}

static CUresult load_file(enum kind kind, CUmodule *loaded, const char *path)
{
    REQUIRE(path);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return CUDA_ERROR_FILE_NOT_FOUND;
    char *data = NULL;
    size_t size = 0, count;
    do {
        data = resized(data, size + BUFSIZ + 1);
        size += count = fread(data + size, 1, BUFSIZ, file);
    } while (count == BUFSIZ);
    fclose(file);
    data[size] = '\0';
    CUresult result = load(kind, loaded, data, size);
    free(data);
    return result;
}

static const struct ptx_kernel *find_code(CUmodule module, const char *name)
{
    for (size_t i = 0; i < module->program.kernel_count; i++)
        if (strcmp(module->program.kernels[i]->name, name) == 0)
            return module->program.kernels[i];
    if (module->image.ptx ||
        !memmem(module->image.bytes, module->image.size, name, strlen(name) + 1))
        return NULL;
    struct ptx_kernel opaque = {
        .name = strdup(name), .opaque = true, .max_threads = MAX_BLOCK_THREADS};
    return duplicate(&opaque, sizeof opaque);
}

static CUresult find_function(CUmodule module, const char *name, CUfunction *found)
{
    REQUIRE(found && name);
    for (size_t i = 0; i < module->function_count; i++) {
        if (strcmp(module->functions[i]->code->name, name) == 0) {
            *found = module->functions[i];
            return CUDA_SUCCESS;
        }
    }
    const struct ptx_kernel *code = find_code(module, name);
    if (!code)
        return CUDA_ERROR_NOT_FOUND;
    CUfunction function = object_create(FUNCTION, sizeof *function, module->object.context);
    function->module = module;
    function->code = code;
    function->code_address = code->address;
    function->function = function;
    function->max_dynamic_shared = DEFAULT_SHARED_BYTES - (int)code->shared_bytes;
    if (IS(module, LIBRARY)) {
        function->kernel = object_create(KERNEL, sizeof *function, NULL);
        function->kernel->function = function;
    }
    APPEND(module->functions, module->function_count, function);
    *found = function;
    return CUDA_SUCCESS;
}

static CUresult find_global(CUmodule module, const char *name, CUdeviceptr *address, size_t *size)
{
    REQUIRE(name);
    for (size_t i = 0; i < module->program.global_count; i++) {
        const struct ptx_global *global = &module->program.globals[i];
        if (strcmp(global->name, name) != 0)
            continue;
        if (address)
            *address = global->address;
        if (size)
            *size = global->size;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult function_resolve(CUfunction handle, CUcontext context, CUfunction *function)
{
    if (!IS(handle, FUNCTION) && !IS(handle, KERNEL))
        return CUDA_ERROR_INVALID_HANDLE;
    *function = handle->function;
    CUcontext owner = (*function)->object.context;
    if (owner && context && owner->root != context->root)
        return CUDA_ERROR_INVALID_HANDLE;
    return owner ? CUDA_SUCCESS : prepare((*function)->module, context);
}

/* Fills the caller's error buffer, and puts the length in place of its size. */
static CUresult jit_log(CUresult result, unsigned count, const CUjit_option *options, void **values)
{
    char *log = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            log = values[i];
        else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            size = &values[i];
    }
    if (result == CUDA_ERROR_INVALID_PTX && log && size && *size) {
        snprintf(log, (unsigned)(uintptr_t)*size, "ptxas application ptx input; error   : syntax");
        *size = (void *)strlen(log);
    }
    return result;
}

API(cuModuleLoad, CUmodule *module, const char *path)
{
    ENTER(NEEDS_HEALTH);
    return load_file(MODULE, module, path);
}

API(cuModuleLoadData, CUmodule *module, const void *image)
{
    ENTER(NEEDS_HEALTH);
    return load(MODULE, module, image, SIZE_MAX);
}

API(cuModuleLoadDataEx, CUmodule *module, const void *image, unsigned count, CUjit_option *options,
    void **values)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(!count || (options && values));
    return jit_log(load(MODULE, module, image, SIZE_MAX), count, options, values);
}

struct CUlinkState_st {
    unsigned count;
    CUjit_option *options;
    void **values;
};

API_SINCE(6050, cuLinkCreate_v2, unsigned count, CUjit_option *options, void **values,
          CUlinkState *link)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(link && (!count || (options && values)));
    *link = resized(NULL, sizeof **link);
    **link = (struct CUlinkState_st){count, options, values};
    return CUDA_SUCCESS;
}

API_SINCE(6050, cuLinkAddData_v2, CUlinkState link, CUjitInputType type, void *data, size_t size,
          const char *name, unsigned count, CUjit_option *options, void **values)
{
    (void)type, (void)name;
    ENTER(NEEDS_HEALTH);
    REQUIRE(link && (!count || (options && values)));
    CUmodule module;
    CUresult result = load(MODULE, &module, data, size);
    if (result == CUDA_SUCCESS)
        module_destroy(module);
    return jit_log(result, link->count, link->options, link->values);
}

API(cuLinkDestroy, CUlinkState link)
{
    ENTER(NEEDS_INIT);
    free(link);
    return CUDA_SUCCESS;
}

API(cuModuleLoadFatBinary, CUmodule *module, const void *image)
{
    ENTER(NEEDS_HEALTH);
    return load(MODULE, module, image, SIZE_MAX);
}

API(cuModuleUnload, CUmodule module)
{
    ENTER(NEEDS_INIT);
    HANDLE(module, MODULE);
    TRY(context_drain(module->object.context));
    module_destroy(module);
    return CUDA_SUCCESS;
}

/* A library stands in for its own module in every context. */
static CUresult module_check(CUmodule module)
{
    return IS(module, MODULE) || IS(module, LIBRARY) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

API(cuModuleGetFunction, CUfunction *function, CUmodule module, const char *name)
{
    ENTER(NEEDS_HEALTH);
    TRY(module_check(module));
    return find_function(module, name, function);
}

API_SINCE(3020, cuModuleGetGlobal_v2, CUdeviceptr *address, size_t *size, CUmodule module,
          const char *name)
{
    ENTER(NEEDS_HEALTH);
    TRY(module_check(module));
    return find_global(module, name, address, size);
}

API_SINCE(12000, cuLibraryLoadData, CUlibrary *library, const void *image, CUjit_option *jit,
          void **jit_values, unsigned jit_count, CUlibraryOption *options, void **values,
          unsigned count)
{
    ENTER(NEEDS_INIT);
    REQUIRE((!jit_count || (jit && jit_values)) && (!count || (options && values)));
    return load(LIBRARY, (CUmodule *)library, image, SIZE_MAX);
}

API_SINCE(12000, cuLibraryLoadFromFile, CUlibrary *library, const char *path, CUjit_option *jit,
          void **jit_values, unsigned jit_count, CUlibraryOption *options, void **values,
          unsigned count)
{
    ENTER(NEEDS_INIT);
    REQUIRE((!jit_count || (jit && jit_values)) && (!count || (options && values)));
    return load_file(LIBRARY, (CUmodule *)library, path);
}

API_SINCE(12000, cuLibraryUnload, CUlibrary library)
{
    ENTER(NEEDS_INIT);
    HANDLE(library, LIBRARY);
    if (context_usable(context_current()) == CUDA_SUCCESS)
        TRY(context_drain(context_current()));
    module_destroy((CUmodule)library);
    return CUDA_SUCCESS;
}

static CUresult library_prepare(CUlibrary library)
{
    HANDLE(library, LIBRARY);
    return prepare((CUmodule)library, context_current());
}

API_SINCE(12000, cuLibraryGetKernel, CUkernel *kernel, CUlibrary library, const char *name)
{
    ENTER(NEEDS_INIT);
    REQUIRE(kernel);
    TRY(library_prepare(library));
    CUfunction function;
    TRY(find_function((CUmodule)library, name, &function));
    *kernel = (CUkernel)function->kernel;
    return CUDA_SUCCESS;
}

API_SINCE(12000, cuLibraryGetModule, CUmodule *module, CUlibrary library)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(module);
    TRY(library_prepare(library));
    *module = (CUmodule)library;
    return CUDA_SUCCESS;
}

API_SINCE(12000, cuLibraryGetGlobal, CUdeviceptr *address, size_t *size, CUlibrary library,
          const char *name)
{
    ENTER(NEEDS_HEALTH);
    TRY(library_prepare(library));
    return find_global((CUmodule)library, name, address, size);
}

API_SINCE(12000, cuKernelGetFunction, CUfunction *function, CUkernel kernel)
{
    ENTER(NEEDS_HEALTH);
    REQUIRE(function);
    HANDLE(kernel, KERNEL);
    return function_resolve((CUfunction)kernel, context_current(), function);
}

API_SINCE(12050, cuKernelGetLibrary, CUlibrary *library, CUkernel kernel)
{
    ENTER(NEEDS_INIT);
    REQUIRE(library);
    HANDLE(kernel, KERNEL);
    *library = (CUlibrary)((CUfunction)kernel)->function->module;
    return CUDA_SUCCESS;
}

API(cuFuncGetModule, CUmodule *module, CUfunction function)
{
    ENTER(NEEDS_INIT);
    REQUIRE(module);
    HANDLE(function, FUNCTION);
    *module = function->module;
    return CUDA_SUCCESS;
}
