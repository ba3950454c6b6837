/* Device code built for another GPU or another driver. */
#include "tests/programs/core/support.h"

#include <elf.h>

#define KERNEL "_Z5solvePf"
#define PTX(version, target)                                                                       \
    ".version " version "\n.target " target "\n.address_size 64\n"                                 \
    ".visible .entry " KERNEL "(.param .u64 data)\n{\n    ret;\n}\n"

struct image {
    const void *bytes;
    size_t size;
};

/* A fat binary with one entry. */
struct fatbin {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
    struct {
        uint16_t kind, version;
        uint32_t header_size;
        uint64_t size, unused;
        uint16_t minor, major;
        uint32_t sm;
        uint64_t name, flags, reserved[2];
    } entry;
    char payload[256];
};

static struct image text(const char *ptx)
{
    return (struct image){ptx, strlen(ptx) + 1};
}

static struct fatbin *fatbin_for(uint16_t kind, uint32_t sm, uint16_t major, uint16_t minor)
{
    static struct fatbin fatbin;
    fatbin = (struct fatbin){
        0xba55ed50,
        1,
        16,
        sizeof fatbin - 16,
        {kind,
         0x101,
         sizeof fatbin.entry,
         sizeof fatbin.payload,
         0,
         minor,
         major,
         sm,
         0,
         0x11,
         {0}},
        {0},
    };
    return &fatbin;
}

/* Only headers: a driver that turns the architecture down reads no further. */
static struct image sm_80_cubin(void)
{
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT, 0x41,
                    8},
        .e_type = ET_EXEC,
        .e_machine = EM_CUDA,
        .e_version = EV_CURRENT,
        .e_flags = 0x06005004,
        .e_ehsize = sizeof header,
    };
    struct fatbin *fatbin = fatbin_for(2, 80, 1, 8);
    memcpy(fatbin->payload, &header, sizeof header);
    memcpy(fatbin->payload + sizeof header, KERNEL, sizeof KERNEL);
    return (struct image){fatbin, sizeof *fatbin};
}

static const char *write_file(struct image image)
{
    const char *path = option(1, "solver.bin");
    FILE *file = fopen(path, "wbe");
    expect(file && fwrite(image.bytes, image.size, 1, file) == 1 && fclose(file) == 0,
           "a writable path for the image");
    return path;
}

static CUresult load(struct image image, CUfunction *function)
{
    const char *route = option(0, "data");
    CUresult result;
    if (strncmp(route, "library", 7) == 0) {
        CUlibrary library;
        if (strcmp(route, "library-file") == 0)
            result = NOTE(
                cuLibraryLoadFromFile(&library, write_file(image), NULL, NULL, 0, NULL, NULL, 0));
        else
            result = NOTE(cuLibraryLoadData(&library, image.bytes, NULL, NULL, 0, NULL, NULL, 0));
        return result ? result : NOTE(cuLibraryGetKernel((CUkernel *)function, library, KERNEL));
    }
    CUmodule module;
    if (strcmp(route, "file") == 0) {
        result = NOTE(cuModuleLoad(&module, write_file(image)));
    } else {
        expect(strcmp(route, "data") == 0, "data, file, library or library-file");
        result = NOTE(cuModuleLoadData(&module, image.bytes));
    }
    return result ? result : NOTE(cuModuleGetFunction(function, module, KERNEL));
}

static int solve_with(const struct image *images, size_t count)
{
    gpu_open();
    healthy_work(gpu.stream, 10);
    CUfunction function = NULL;
    for (size_t i = 0; i < count && load(images[i], &function) != CUDA_SUCCESS; i++)
        function = NULL;
    if (!function) {
        fputs("cannot load the solver\n", stderr);
        return 1;
    }
    CHECK(launch_with(function, 1, 32, gpu.stream, (void *[]){&gpu.data}));
    return finish(10);
}

static int solve(struct image image)
{
    return solve_with(&image, 1);
}

static int newer_gpu(void)
{
    return solve(text(PTX("8.7", "sm_120")));
}

static int other_a(void)
{
    return solve(text(PTX("8.6", "sm_100a")));
}

static int older_cubin(void)
{
    return solve(sm_80_cubin());
}

static int newer_fatbin(void)
{
    static const char ptx[] = PTX("8.7", "sm_120");
    struct fatbin *fatbin = fatbin_for(1, 120, 8, 7);
    memcpy(fatbin->payload, ptx, sizeof ptx);
    return solve((struct image){fatbin, sizeof *fatbin});
}

static int newer_ptx(void)
{
    return solve(text(PTX("9.9", "sm_80")));
}

static int only_sm_90a(void)
{
    return solve(text(PTX("8.0", "sm_90a")));
}

static int fallback(void)
{
    struct image images[] = {text(PTX("9.9", "sm_80")), text(PTX("8.7", "sm_120")), sm_80_cubin(),
                             text(PTX("7.0", "sm_75"))};
    return solve_with(images, sizeof images / sizeof *images);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"newer-gpu", newer_gpu},     {"other-a", other_a},
        {"older-cubin", older_cubin}, {"newer-fatbin", newer_fatbin},
        {"newer-ptx", newer_ptx},     {"only-sm_90a", only_sm_90a},
        {"fallback", fallback},       {NULL, NULL},
    };
    return run_scenario(argc, argv, scenarios);
}
