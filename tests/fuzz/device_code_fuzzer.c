/*
 * Device code and what is stored of it. The first byte picks the parser, and the rest is its input:
 * a process's saved code, a cubin or PTX, a listing, a declaration, Triton's IR, or stored facts.
 */
#include <string.h>

#include "analyzer/device_code/describe.h"
#include "analyzer/device_code/parameters.h"
#include "analyzer/device_code/sass.h"
#include "analyzer/device_code/store.h"
#include "analyzer/model/signature.h"
#include "tests/fuzz/fuzz.h"

static const char *const kernel_names[] = {"gather", "stage", "recurse", "copy_tile"};

static void use(struct arena *arena, const struct kernel_code *code)
{
    static const uint64_t layout[] = {8, 8ULL << 32 | 8, 16ULL << 32 | 4};
    json_t *json = kernel_code_to_json(code);
    code = kernel_code_from_json(arena, json);
    json_decref(json);
    for (uint64_t address = 0; address < 0x400; address += 0x90) {
        kernel_code_function(code, address);
        kernel_code_place(code, address);
        kernel_code_access(code, address);
    }
    signature_read_with(arena, code->symbol, (struct words){layout, G_N_ELEMENTS(layout)}, code);
}

/* A deadline in the past leaves out nvdisasm and Triton's cache. */
static void read_image(struct arena *arena, struct cursor image)
{
    struct surroundings surroundings = {arena_table(arena, g_str_hash, g_str_equal),
                                        arena_list(arena), "/nonexistent"};
    GPtrArray *images = arena_list(arena);
    g_ptr_array_add(images, &image);
    for (size_t i = 0; i < G_N_ELEMENTS(kernel_names); i++) {
        struct saved_kernel kernel = {1, kernel_names[i], "", images, NULL};
        GPtrArray *kernels = arena_list(arena);
        g_ptr_array_add(kernels, &kernel);
        kernels_describe(arena, &surroundings, kernels, 0);
        if (kernel.code)
            use(arena, kernel.code);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct arena *arena = arena_create();
    struct cursor input = {.at = arena_copy(arena, data + 1, size - 1), .left = size - 1};
    char *text = arena_adopt(arena, g_strndup((const char *)input.at, input.left), g_free);
    struct kernel_code *code = kernel_code_create(arena, "gather");
    json_t *json = NULL;
    switch (data[0]) {
    case 'c':
        device_code_add_saved(json = json_object(), 1, input, 0);
        break;
    case 'i':
        read_image(arena, input);
        break;
    case 'l':
        CODE_ADD(arena, code->functions, struct code_function, "gather", 0, 0x400, 0);
        sass_read(arena, sass_split(arena, text),
                  &(struct sass_section){.size = UINT32_MAX, .parameter_base = 0x210}, code);
        break;
    case 'd':
        parameters_parse_source(arena, text, code);
        break;
    case 't':
        parameters_parse_triton(arena, text, code);
        break;
    default:
        code = kernel_code_from_json(arena, json = json_loads(text, 0, NULL));
    }
    use(arena, code);
    json_decref(json);
    arena_destroy(arena);
    return 0;
}
