#include "analyzer/device_code/describe.h"

#include <string.h>

#include "analyzer/device_code/cubin.h"
#include "analyzer/device_code/disassembler.h"
#include "analyzer/device_code/parameters.h"
#include "analyzer/device_code/ptx_join.h"
#include "analyzer/device_code/sass.h"

/* nvdisasm is slow to start, so it gets the kernels together, up to about this many bytes. */
enum { BATCH_SIZE = 512 << 10, KERNEL_SIZE_MAX = 2 << 20 };

/* From sm_90 on, a kernel's shared memory starts with a part for the system. */
enum { FIRST_ARCH_TO_RESERVE = 90, RESERVED_SHARED = 1024 };

/* A kernel in a cubin, which waits for its listing. */
struct pending {
    struct kernel_code *code;
    struct cubin_kernel cubin;
    uint64_t offset; /* in the batch */
};

struct describer {
    struct arena *arena;
    const struct surroundings *surroundings;
    gint64 deadline;
    GHashTable *modules; /* struct ptx_module, by the address of its text */
    struct code target;  /* of the batch */
    GByteArray *batch;
    GPtrArray *pending;
};

static const struct ptx_module *module_of(struct describer *describer, struct cursor text)
{
    if (!g_hash_table_contains(describer->modules, text.at))
        g_hash_table_insert(describer->modules, (void *)text.at,
                            ptx_module_read(describer->arena, text));
    return g_hash_table_lookup(describer->modules, text.at);
}

static bool read_listing(struct arena *arena, const struct pending *kernel,
                         const GPtrArray *listing)
{
    struct sass_section section = {kernel->offset, .parameter_base = kernel->cubin.parameter_base,
                                   .has_other_functions = kernel->cubin.has_other_functions};
    FOR_EACH (const struct cubin_section, each, kernel->cubin.sections) {
        section.size = each->bytes.left;
        if (!sass_read(arena, listing, &section, kernel->code)) {
            g_ptr_array_set_size(kernel->code->accesses, 0);
            return false;
        }
        section.offset += section.size;
        section.address += CODE_SECTION_SPAN;
    }
    return true;
}

static void add_accesses(struct describer *describer, const struct pending *kernel,
                         const GPtrArray *listing)
{
    struct arena *arena = describer->arena;
    bool is_listed = listing && read_listing(arena, kernel, listing);
    struct ptx_kernel ptx;
    bool has_ptx =
        kernel->cubin.ptx.left && ptx_kernel_read(arena, module_of(describer, kernel->cubin.ptx),
                                                  kernel->cubin.parameter_base, kernel->code, &ptx);
    if (has_ptx)
        ptx_join(arena, &ptx, kernel->cubin.ptx_lines, is_listed, kernel->code);
    else if (!is_listed)
        kernel->code->has_all_accesses = false;
}

static void finish_batch(struct describer *describer)
{
    if (!describer->pending->len)
        return;
    g_autofree char *text = disassemble(describer->surroundings, &describer->target,
                                        describer->batch, describer->deadline);
    const GPtrArray *listing = text ? sass_split(describer->arena, text) : NULL;
    FOR_EACH (const struct pending, kernel, describer->pending)
        add_accesses(describer, kernel, listing);
    g_ptr_array_set_size(describer->pending, 0);
    g_byte_array_set_size(describer->batch, 0);
}

static void add_to_batch(struct describer *describer, struct pending *kernel, struct code target)
{
    uint64_t size = 0;
    FOR_EACH (const struct cubin_section, section, kernel->cubin.sections)
        size += section->bytes.left;
    if (size > KERNEL_SIZE_MAX || !kernel->cubin.parameter_base) {
        add_accesses(describer, kernel, NULL);
        return;
    }
    if (describer->batch->len + size > BATCH_SIZE || target.arch != describer->target.arch)
        finish_batch(describer);
    /* A target with the suffix has every instruction of the one without. */
    if (!describer->pending->len || target.suffix == 'a')
        describer->target = target;
    kernel->offset = describer->batch->len;
    FOR_EACH (const struct cubin_section, section, kernel->cubin.sections)
        g_byte_array_append(describer->batch, section->bytes.at, (guint)section->bytes.left);
    g_ptr_array_add(describer->pending, kernel);
}

struct memory_source {
    struct image_source source;
    struct cursor bytes;
};

static size_t read_memory(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    struct cursor bytes = ((const struct memory_source *)source)->bytes;
    if (at >= bytes.left)
        return 0;
    size = MIN(size, bytes.left - at);
    memcpy(to, bytes.at + at, size);
    return size;
}

static bool describe_cubin(struct describer *describer, const struct sections *cubin,
                           const char *path, struct kernel_code *code)
{
    struct arena *arena = describer->arena;
    struct memory_source memory = {{.read = read_memory}, cubin->file};
    struct image_codes targets;
    struct pending *kernel = ARENA_NEW(arena, struct pending);
    kernel->code = code;
    if (!image_read(&memory.source, 0, &targets) ||
        !cubin_kernel_read(arena, cubin, code, &kernel->cubin))
        return false;
    if (targets.codes[0].arch >= FIRST_ARCH_TO_RESERVE) {
        code->reserved_shared = RESERVED_SHARED;
        code->static_shared -= MIN(code->static_shared, RESERVED_SHARED);
    }
    parameters_from_triton(arena, describer->surroundings, cubin->file, path, describer->deadline,
                           code);
    if (!code->parameters->len)
        parameters_from_source(arena, describer->surroundings, &kernel->cubin.declaration, code);
    if (!code->parameters->len)
        parameters_from_dwarf(arena, cubin, code);
    add_to_batch(describer, kernel, targets.codes[0]);
    return true;
}

/* The driver compiled it, so its instructions' addresses are unknown. */
static bool describe_ptx(struct describer *describer, struct cursor text, struct kernel_code *code)
{
    struct ptx_kernel ptx;
    if (!ptx_kernel_read(describer->arena, module_of(describer, text), 0, code, &ptx))
        return false;
    FOR_EACH (struct code_access, access, ptx.accesses)
        access->address = CODE_NO_ADDRESS;
    code->accesses = ptx.accesses;
    code->has_all_accesses = ptx.has_all_accesses;
    code->never_asserts = ptx.has_all_accesses && !ptx.asserts;
    code->static_shared = ptx.static_shared;
    parameters_from_source(describer->arena, describer->surroundings, &ptx.declaration, code);
    return true;
}

static void describe_kernel(struct describer *describer, struct saved_kernel *kernel)
{
    for (guint i = 0; !kernel->code && i < kernel->images->len; i++) {
        const struct cursor *image = kernel->images->pdata[i];
        struct kernel_code *code = kernel_code_create(describer->arena, kernel->symbol);
        struct sections cubin;
        if (sections_init(&cubin, *image) ? describe_cubin(describer, &cubin, kernel->path, code)
                                          : describe_ptx(describer, *image, code))
            kernel->code = code;
        sections_deinit(&cubin);
    }
}

void kernels_describe(struct arena *arena, const struct surroundings *surroundings,
                      const GPtrArray *kernels, gint64 deadline)
{
    g_autoptr(GByteArray) batch = g_byte_array_new();
    struct describer describer = {arena,          surroundings,
                                  deadline,       arena_table(arena, NULL, NULL),
                                  .batch = batch, .pending = arena_list(arena)};
    FOR_EACH (struct saved_kernel, kernel, kernels)
        if (g_get_monotonic_time() < deadline || kernel == kernels->pdata[0])
            describe_kernel(&describer, kernel);
    finish_batch(&describer);
}
