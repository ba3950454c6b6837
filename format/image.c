#include "format/image.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FATBIN_MAGIC 0xba55ed50U
#define KIND_GROUP 0x100
#define ENTRY_LZ4 0x2000U
#define ENTRY_ZSTD 0x8000U
#define ENTRY_TARGET_A 0x100000U
#define ENTRY_TARGET_F 0x200000U
#define CUBIN_OLD_TARGET_A 0x800U
#define CUBIN_TARGET_A 0x8U /* CUDA 12.8 and 12.9; later ones use the attribute */
#define COMPAT_TARGET_A 9

#define ARCH_MAX 9999
#define ENTRIES_MAX 65536
#define PTX_PREAMBLE_MAX 16384

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, options;
    uint16_t minor, major;
    uint32_t arch, name_offset, name_size;
    uint64_t flags, reserved, unpacked_size;
};

/* An entry's header may end after its flags. */
#define ENTRY_HEADER_MIN offsetof(struct fatbin_entry, reserved)

static bool read_exactly(const struct image_source *source, uint64_t at, void *to, size_t size)
{
    return source->read(source, at, to, size) == size;
}

static bool fail(struct image_walk *walk, uint64_t at, const char *error)
{
    walk->error = error;
    walk->error_at = at;
    return false;
}

static bool in_range(const struct code *code)
{
    return code->arch > 0 && code->arch <= ARCH_MAX && code->ptx_version <= ARCH_MAX;
}

static bool visit(struct image_walk *walk, uint64_t at, const struct image_entry *entry)
{
    if (entry->known && !in_range(&entry->code))
        return fail(walk, at, "the architecture or the PTX version is out of range");
    return walk->visit(entry, walk->context) ||
           fail(walk, at, "a fat binary has too many different targets");
}

bool image_codes_add(struct image_codes *codes, struct code code)
{
    if (!in_range(&code))
        return false;
    for (unsigned i = 0; i < codes->count; i++) {
        const struct code *known = &codes->codes[i];
        if (known->kind == code.kind && known->arch == code.arch && known->suffix == code.suffix &&
            known->ptx_version == code.ptx_version)
            return true;
    }
    if (codes->count == IMAGE_CODES_MAX)
        return false;
    codes->codes[codes->count++] = code;
    return true;
}

static struct image_entry decode_entry(const struct fatbin_entry *raw, uint64_t at)
{
    struct image_entry entry = {.known = true,
                                .code.arch = raw->arch,
                                .offset = at + raw->header_size,
                                .size = raw->size,
                                .packed_size = raw->compressed_size,
                                .unpacked_size =
                                    raw->header_size >= sizeof *raw ? raw->unpacked_size : 0};
    if (raw->flags & (ENTRY_TARGET_A | ENTRY_TARGET_F))
        entry.code.suffix = raw->flags & ENTRY_TARGET_A ? 'a' : 'f';
    if (raw->flags & (ENTRY_LZ4 | ENTRY_ZSTD))
        entry.compression = raw->flags & ENTRY_LZ4 ? COMPRESSION_LZ4 : COMPRESSION_ZSTD;
    switch (raw->kind) {
    case 1:
        entry.code.kind = CODE_PTX;
        entry.code.ptx_version = raw->major * 10U + raw->minor;
        break;
    case 2:
        entry.code.kind = CODE_CUBIN;
        break;
    case 8:
        entry.code.kind = CODE_LTO;
        break;
    default:
        entry.known = false;
    }
    return entry;
}

/*
 * `fatbinary --concat` compresses several entries as one. Their headers follow the group's, each
 * with its place in the unpacked code for a header's size, and with texts of any length behind it.
 */
static bool walk_group(struct image_walk *walk, const struct fatbin_entry *raw, uint64_t start)
{
    struct image_entry group = decode_entry(raw, start);
    uint32_t count_and_size[2];
    uint64_t at = start + raw->options, placed = 0;
    if (raw->options > raw->header_size || !group.compression || group.unpacked_size > UINT32_MAX ||
        !read_exactly(walk->source, at, count_and_size, sizeof count_and_size) ||
        count_and_size[0] > ENTRIES_MAX)
        return fail(walk, start, "a group of entries has a damaged header");
    at += sizeof count_and_size;
    for (uint32_t found = 0; found < count_and_size[0];) {
        struct fatbin_entry member;
        if (at + sizeof member > group.offset ||
            !read_exactly(walk->source, at, &member, sizeof member))
            return fail(walk, start, "a group of entries lacks some of them");
        if (member.version != raw->version || member.header_size != placed) {
            at += sizeof(uint32_t);
            continue;
        }
        if (member.size > group.unpacked_size - placed)
            return fail(walk, at, "an entry runs past the end of its group");
        struct image_entry entry = group, own = decode_entry(&member, at);
        entry.known = own.known;
        entry.code = own.code;
        entry.part_offset = placed;
        entry.part_size = member.size;
        if (!visit(walk, at, &entry))
            return false;
        placed += member.size;
        at += sizeof member;
        found++;
    }
    return true;
}

static bool walk_entries(struct image_walk *walk, uint64_t at)
{
    for (unsigned i = 0; at < walk->end; i++) {
        struct fatbin_entry raw = {0};
        uint64_t left = walk->end - at;
        if (i == ENTRIES_MAX)
            return fail(walk, at, "a fat binary has too many entries");
        if (left < ENTRY_HEADER_MIN ||
            walk->source->read(walk->source, at, &raw, sizeof raw) < ENTRY_HEADER_MIN)
            return fail(walk, at, "an entry's header is cut short");
        if (raw.header_size < ENTRY_HEADER_MIN)
            return fail(walk, at, "an entry's header is too small");
        if (raw.header_size > left || raw.size > left - raw.header_size)
            return fail(walk, at, "an entry runs past the end of its fat binary");
        struct image_entry entry = decode_entry(&raw, at);
        if (entry.compression && raw.compressed_size > raw.size)
            return fail(walk, at, "compressed code runs past the end of its entry");
        if (!(raw.kind == KIND_GROUP ? walk_group(walk, &raw, at) : visit(walk, at, &entry)))
            return false;
        at += raw.header_size + raw.size;
    }
    return true;
}

bool image_walk_fatbin(struct image_walk *walk, uint64_t at)
{
    struct fatbin_header header = {0};
    size_t size = walk->source->read(walk->source, at, &header, sizeof header);
    if (at >= walk->limit || header.magic != FATBIN_MAGIC)
        return fail(walk, at, NULL);
    uint64_t left = walk->limit - at;
    if (size < sizeof header || header.header_size > left ||
        header.size > left - header.header_size)
        return fail(walk, at, "a fat binary is cut short");
    if (header.header_size < sizeof header)
        return fail(walk, at, "a fat binary's header is too small");
    walk->end = at + header.header_size + header.size;
    return walk_entries(walk, at + header.header_size);
}

/* Attributes are a format byte, an id, and two bytes that are a value or, in format 4, a length. */
static char compat_suffix(const uint8_t *attributes, size_t size)
{
    for (size_t at = 0; at + 4 <= size;) {
        const uint8_t *attribute = attributes + at;
        if (attribute[1] == COMPAT_TARGET_A && attribute[0] != 4)
            return attribute[2] ? 'a' : 0;
        at += 4 + (attribute[0] == 4 ? attribute[2] | attribute[3] << 8 : 0);
    }
    return 0;
}

/* A family target shows only in the assembler's recorded command line. */
static char toolkit_note_suffix(const uint8_t *note, size_t size, unsigned arch)
{
    char target[16];
    int length = snprintf(target, sizeof target, "sm_%uf", arch);
    return memmem(note, size, target, (size_t)length) ? 'f' : 0;
}

static char cubin_suffix(const struct image_source *source, uint64_t at, const Elf64_Ehdr *elf,
                         unsigned arch)
{
    Elf64_Shdr names, section;
    uint64_t table = at + elf->e_shoff;
    if (!read_exactly(source, table + elf->e_shstrndx * sizeof names, &names, sizeof names))
        return 0;
    /* The assembler puts both sections ahead of those of the kernels, which can be thousands. */
    for (unsigned i = 1; i < elf->e_shnum && i < 64; i++) {
        char name[20] = "";
        uint8_t data[512];
        if (!read_exactly(source, table + i * sizeof section, &section, sizeof section))
            break;
        source->read(source, at + names.sh_offset + section.sh_name, name, sizeof name - 1);
        bool compat = strcmp(name, ".nv.compat") == 0;
        if (!compat && strcmp(name, ".note.nv.tkinfo") != 0)
            continue;
        size_t size = source->read(source, at + section.sh_offset, data,
                                   section.sh_size < sizeof data ? section.sh_size : sizeof data);
        int suffix = compat ? compat_suffix(data, size) : toolkit_note_suffix(data, size, arch);
        if (suffix)
            return (char)suffix;
    }
    return 0;
}

bool image_walk_cubin(struct image_walk *walk, uint64_t at)
{
    Elf64_Ehdr elf;
    if (!read_exactly(walk->source, at, &elf, sizeof elf) ||
        memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_machine != EM_CUDA)
        return fail(walk, at, NULL);
    if (elf.e_ident[EI_CLASS] != ELFCLASS64)
        return fail(walk, at + EI_CLASS, "the cubin is not a 64-bit one");
    struct code code = {.kind = CODE_CUBIN};
    if (elf.e_ident[EI_ABIVERSION] < 8) {
        code.arch = elf.e_flags & 0xff;
        code.suffix = elf.e_flags & CUBIN_OLD_TARGET_A ? 'a' : 0;
    } else {
        code.arch = (elf.e_flags >> 8) & 0xff;
        code.suffix = cubin_suffix(walk->source, at, &elf, code.arch);
        if (elf.e_flags & CUBIN_TARGET_A)
            code.suffix = 'a';
    }
    return visit(walk, at + offsetof(Elf64_Ehdr, e_flags),
                 &(struct image_entry){.known = true, .code = code});
}

/* The assembler and the linker put both tables behind the sections. */
uint64_t image_cubin_size(const struct image_source *source, uint64_t at)
{
    Elf64_Ehdr elf;
    Elf64_Shdr first;
    if (!read_exactly(source, at, &elf, sizeof elf) || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 ||
        elf.e_machine != EM_CUDA)
        return 0;
    uint64_t count = elf.e_shnum;
    if (!count && read_exactly(source, at + elf.e_shoff, &first, sizeof first))
        count = first.sh_size;
    uint64_t sections = elf.e_shoff + count * sizeof first;
    uint64_t segments = elf.e_phoff + elf.e_phnum * sizeof(Elf64_Phdr);
    return sections > segments ? sections : segments;
}

static const char *skip_blanks_and_comments(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n");
        if (strncmp(text, "//", 2) == 0) {
            text += strcspn(text, "\r\n");
        } else if (strncmp(text, "/*", 2) == 0) {
            const char *end = strstr(text + 2, "*/");
            text = end ? end + 2 : strchr(text, 0);
        } else {
            return text;
        }
    }
}

/* A number that is too large stays out of range. */
static unsigned parse_number(const char *text, char **end)
{
    unsigned long number = strtoul(text, end, 10);
    return number > ARCH_MAX ? ARCH_MAX + 1 : (unsigned)number;
}

static const char *parse_arch(const char *text, struct code *code)
{
    char *end;
    code->arch = parse_number(text, &end);
    if (*end == 'a' || *end == 'f')
        code->suffix = *end++;
    return end;
}

static const char *parse_ptx_version(const char *text, struct code *code)
{
    char *end;
    code->ptx_version = parse_number(text, &end) * 10;
    if (*end == '.')
        code->ptx_version += parse_number(end + 1, &end);
    return end;
}

/* The architecture is one of a list that can also hold options such as "debug". */
static bool parse_target(const char *text, struct code *code)
{
    for (;; text++) {
        text = skip_blanks_and_comments(text);
        if (strncmp(text, "sm_", 3) == 0 || strncmp(text, "compute_", 8) == 0) {
            parse_arch(strchr(text, '_') + 1, code);
            return true;
        }
        text = skip_blanks_and_comments(text + strcspn(text, ", \t\r\n"));
        if (*text != ',')
            return false;
    }
}

/* PTX begins with .version and then .target. */
bool image_walk_ptx(struct image_walk *walk, const char *start)
{
    struct code code = {.kind = CODE_PTX};
    const char *text = start;
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    text = skip_blanks_and_comments(text);
    if (strncmp(text, ".version", 8) != 0)
        return fail(walk, 0, NULL);
    const char *target = skip_blanks_and_comments(parse_ptx_version(text + 8, &code));
    uint64_t at = (uint64_t)(target - start);
    if (code.ptx_version == 0)
        return fail(walk, (uint64_t)(text - start), ".version has no number");
    if (strncmp(target, ".target", 7) != 0)
        return fail(walk, at, ".target does not follow .version");
    if (!parse_target(target + 7, &code))
        return fail(walk, at, ".target names no architecture");
    return visit(walk, at, &(struct image_entry){.known = true, .code = code});
}

static bool read_ptx(struct image_walk *walk, uint64_t at)
{
    char *text = calloc(1, PTX_PREAMBLE_MAX + 1);
    bool found = text && walk->source->read(walk->source, at, text, PTX_PREAMBLE_MAX) &&
                 image_walk_ptx(walk, text);
    free(text);
    return found;
}

static bool collect(const struct image_entry *entry, void *codes)
{
    return !entry->known || image_codes_add(codes, entry->code);
}

bool image_read(const struct image_source *source, uint64_t offset, struct image_codes *codes)
{
    struct image_walk walk = {
        .source = source, .limit = UINT64_MAX, .visit = collect, .context = codes};
    struct fatbin_wrapper start;
    codes->count = 0;
    if (!read_exactly(source, offset, &start, sizeof start))
        return false;
    if (start.magic == FATBIN_WRAPPER_MAGIC)
        return source->in_memory && image_walk_fatbin(&walk, start.data);
    if (start.magic == FATBIN_MAGIC)
        return image_walk_fatbin(&walk, offset);
    if (memcmp(&start, ELFMAG, SELFMAG) == 0)
        return image_walk_cubin(&walk, offset);
    return read_ptx(&walk, offset);
}

static const char *const prefixes[] = {
    [CODE_CUBIN] = "sm_", [CODE_PTX] = "compute_", [CODE_LTO] = "lto_"};

void code_name(const struct code *code, char name[CODE_NAME_SIZE])
{
    snprintf(name, CODE_NAME_SIZE, "%s%u%.1s", prefixes[code->kind], code->arch, &code->suffix);
}

void image_codes_format(const struct image_codes *codes, char text[IMAGE_TEXT_SIZE])
{
    char *end = text + IMAGE_TEXT_SIZE;
    *text = 0;
    for (unsigned i = 0; i < codes->count; i++) {
        const struct code *code = &codes->codes[i];
        char name[CODE_NAME_SIZE];
        code_name(code, name);
        text += snprintf(text, (size_t)(end - text), "%s%s", i ? " " : "", name);
        if (code->ptx_version)
            text += snprintf(text, (size_t)(end - text), ":%u.%u", code->ptx_version / 10,
                             code->ptx_version % 10);
    }
}

void image_codes_parse(const char *text, struct image_codes *codes)
{
    codes->count = 0;
    for (; *(text += strspn(text, " ")); text += strcspn(text, " ")) {
        for (enum code_kind kind = CODE_CUBIN; kind <= CODE_LTO; kind++) {
            size_t length = strlen(prefixes[kind]);
            if (strncmp(text, prefixes[kind], length) != 0)
                continue;
            struct code code = {.kind = kind};
            const char *rest = parse_arch(text + length, &code);
            if (*rest == ':')
                parse_ptx_version(rest + 1, &code);
            image_codes_add(codes, code);
        }
    }
}

bool code_fits(const struct code *code, unsigned gpu_arch)
{
    if (code->suffix == 'a')
        return code->arch == gpu_arch;
    /* Machine code for a Jetson runs on no other GPU. */
    if (code->kind == CODE_CUBIN &&
        (code->arch == 53 || code->arch == 62 || code->arch == 72 || code->arch == 87))
        return code->arch == gpu_arch;
    /* sm_101, later renamed sm_110, is a family of its own. */
    if (code->suffix == 'f' && (code->arch == 101) != (gpu_arch == 101))
        return false;
    if (code->kind == CODE_CUBIN || code->suffix == 'f')
        return code->arch / 10 == gpu_arch / 10 && code->arch <= gpu_arch;
    return code->arch <= gpu_arch;
}
