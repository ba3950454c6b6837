/* Reads which device code a fat binary, cubin or PTX text holds, from its headers alone. */
#ifndef CUTRACE_FORMAT_IMAGE_H
#define CUTRACE_FORMAT_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum code_kind { CODE_CUBIN, CODE_PTX, CODE_LTO };

struct code {
    enum code_kind kind;
    unsigned arch;        /* 90 for sm_90 */
    char suffix;          /* 'a', 'f' or 0 */
    unsigned ptx_version; /* 85 for PTX ISA 8.5; 0 if not PTX or unknown */
};

#define IMAGE_CODES_MAX 64

/* Distinct entries, in the order found. */
struct image_codes {
    struct code codes[IMAGE_CODES_MAX];
    unsigned count;
};

#define FATBIN_WRAPPER_MAGIC 0x466243b1U
#define FATBIN_WRAPPER_LINKED 2 /* the version for the device linker's output */

/* The start of what host code hands to the runtime, to register a fat binary. */
struct fatbin_wrapper {
    uint32_t magic, version;
    uint64_t data;
};

/* Copies up to `size` bytes at `offset` and returns how many there were. */
struct image_source {
    size_t (*read)(const struct image_source *source, uint64_t offset, void *to, size_t size);
    bool in_memory; /* offsets are addresses, so a fat binary wrapper can be followed */
    int descriptor;
};

/* False if there is no image at `offset`, or a damaged one. */
bool image_read(const struct image_source *source, uint64_t offset, struct image_codes *codes);

/* How many bytes the cubin at `offset` has, by its header. 0 if it is none. */
uint64_t image_cubin_size(const struct image_source *source, uint64_t offset);

enum compression { COMPRESSION_NONE, COMPRESSION_LZ4, COMPRESSION_ZSTD };

struct image_entry {
    bool known; /* false for a kind of entry that `code.kind` cannot name */
    struct code code;
    enum compression compression;
    /* These are 0 outside a fat binary. */
    uint64_t offset, size;               /* of the code as stored, with its padding */
    uint64_t packed_size, unpacked_size; /* if it is compressed */
    uint64_t part_offset, part_size;     /* in the unpacked bytes, if it shares them with others */
};

/* The reader behind image_read, for callers that want every entry, or the reason for a failure. */
struct image_walk {
    const struct image_source *source;
    uint64_t limit; /* a fat binary must end by this offset */
    bool (*visit)(const struct image_entry *entry, void *context); /* false if it has no room */
    void *context;

    uint64_t end;      /* of the fat binary just read */
    const char *error; /* after a failure; NULL if the bytes are no such image at all */
    uint64_t error_at;
};

bool image_walk_fatbin(struct image_walk *walk, uint64_t offset);
bool image_walk_cubin(struct image_walk *walk, uint64_t offset);
bool image_walk_ptx(struct image_walk *walk, const char *text);

/* False if the list is full, or the code is out of range. */
bool image_codes_add(struct image_codes *codes, struct code code);

/* The form in a trace: "sm_80 sm_90a compute_90:8.5 lto_90". */
#define IMAGE_TEXT_SIZE (IMAGE_CODES_MAX * 24)
void image_codes_format(const struct image_codes *codes, char text[IMAGE_TEXT_SIZE]);
void image_codes_parse(const char *text, struct image_codes *codes);

/* As nvcc spells it: "sm_90a", "compute_90" or "lto_90". */
#define CODE_NAME_SIZE 24
void code_name(const struct code *code, char name[CODE_NAME_SIZE]);

/* Whether the code is for a GPU of that architecture, leaving the PTX version aside. */
bool code_fits(const struct code *code, unsigned gpu_arch);

#endif
