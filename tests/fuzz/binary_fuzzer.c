/* Device images as the recorder reads them, files as `inspect` does, and libraries. */
#include <string.h>

#include "analyzer/binary/inspection.h"
#include "common/elf_dynamic.h"
#include "tests/fuzz/fuzz.h"

struct input {
    struct image_source source;
    const uint8_t *data;
    size_t size;
};

static size_t read_input(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    const struct input *input = (const struct input *)source;
    if (at >= input->size)
        return 0;
    size = MIN(size, input->size - at);
    memcpy(to, input->data + at, size);
    return size;
}

static void read_image(const uint8_t *data, size_t size)
{
    struct input input = {{.read = read_input, .in_memory = true}, data, size};
    struct image_codes codes, again;
    if (!image_read(&input.source, 0, &codes))
        return;
    char text[IMAGE_TEXT_SIZE];
    image_codes_format(&codes, text);
    image_codes_parse(text, &again);
    g_assert(again.count == codes.count);
}

static void inspect(const char *path, const uint8_t *data, size_t size)
{
    g_autofree char *error = NULL;
    struct binary *binary = binary_create_from(path, data, size, &error);
    g_assert(!binary != !error);
    if (!binary)
        return;
    struct fit fits[] = {{.arch = 90, .gpu = "H100", .newest_ptx = 85}, {.arch = 100}};
    for (size_t i = 0; i < G_N_ELEMENTS(fits); i++)
        fit_judge(&fits[i], binary);
    struct inspection inspection = {path, binary, fits, G_N_ELEMENTS(fits), NULL};
    inspection_write_text(&inspection, fuzz_sink());
    inspection_write_json(&inspection, fuzz_sink());
    binary_destroy(binary);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A thin archive would have this read whatever files it names. */
    if (memmem(data, size, "!<thin>", strlen("!<thin>")))
        return 0;
    const char *path = fuzz_file(data, size);
    read_image(data, size);
    inspect(path, data, size);
    struct arena *arena = arena_create();
    elf_file_read(arena, path);
    elf_file_is_driver_stub(path);
    elf_file_defines(path, "cuInit");
    arena_destroy(arena);
    return 0;
}
