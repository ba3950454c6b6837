/* Executables, shared libraries, objects and cubins. */
#include <gelf.h>
#include <string.h>

#include "analyzer/binary/scan.h"

#define MODULES ".nv_fatbin"
#define RELOCATABLES "__nv_relfatbin"
#define WRAPPERS ".nvFatBinSegment"

struct object {
    struct scan *scan;
    const struct bytes *bytes;
    Elf *elf;
    GElf_Ehdr header;
    size_t names;
    bool has_relocatables, has_interpreter;
};

struct section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name;
};

/* Start with a zeroed section. Passes over those with no bytes in the file. */
static bool next_section(const struct object *object, struct section *section)
{
    while ((section->handle = elf_nextscn(object->elf, section->handle))) {
        if (!gelf_getshdr(section->handle, &section->header) ||
            section->header.sh_type == SHT_NOBITS)
            continue;
        section->name = elf_strptr(object->elf, object->names, section->header.sh_name);
        return true;
    }
    return false;
}

static bool inside(const struct object *object, uint64_t offset, uint64_t size)
{
    return offset <= object->bytes->size && size <= object->bytes->size - offset;
}

static bool check_tables(struct object *object)
{
    const GElf_Ehdr *header = &object->header;
    size_t count;
    if (!inside(object, header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize))
        return scan_damaged(object->scan, object->bytes->size,
                            "the file ends before its program headers do");
    if (header->e_shoff == 0)
        return scan_fail(object->scan, "its section table, which locates device code, was removed");
    if (elf_getshdrnum(object->elf, &count) != 0 || count == 0 ||
        !inside(object, header->e_shoff, count * header->e_shentsize) ||
        elf_getshdrstrndx(object->elf, &object->names) != 0)
        return scan_damaged(object->scan, object->bytes->size,
                            "the file ends before its section table does");
    return true;
}

static bool check_sections(struct object *object)
{
    for (struct section section = {0}; next_section(object, &section);) {
        uint64_t at =
            object->header.e_shoff + elf_ndxscn(section.handle) * object->header.e_shentsize;
        if (!section.name)
            return scan_damaged(object->scan, at, "a section's name is not in the table of names");
        /* A cubin has section types of its own that take no room in the file. */
        bool stored = object->header.e_machine != EM_CUDA || section.header.sh_type < SHT_LOPROC;
        if (stored && !inside(object, section.header.sh_offset, section.header.sh_size))
            return scan_damaged(object->scan, at, "a section runs past the end of the file");
        object->has_relocatables |= strcmp(section.name, RELOCATABLES) == 0;
        object->has_interpreter |= strcmp(section.name, ".interp") == 0;
    }
    return true;
}

static uint64_t symbol_value(const struct object *object, const GElf_Shdr *relocations,
                             size_t index)
{
    GElf_Sym symbol;
    Elf_Data *symbols = elf_getdata(elf_getscn(object->elf, relocations->sh_link), NULL);
    return index && symbols && gelf_getsym(symbols, (int)index, &symbol) ? symbol.st_value : 0;
}

struct pointer {
    uint64_t address;
    enum role role; /* of the fat binary there */
};

/* `pointers` are keyed by their place. Some linkers store their values only in relocations. */
static void relocate(const struct object *object, const struct section *wrappers,
                     GHashTable *pointers)
{
    for (struct section section = {0}; next_section(object, &section);) {
        bool applies = object->header.e_type == ET_REL
                           ? section.header.sh_info == elf_ndxscn(wrappers->handle)
                           : (section.header.sh_flags & SHF_ALLOC) != 0;
        if (section.header.sh_type != SHT_RELA || !applies)
            continue;
        Elf_Data *data = elf_getdata(section.handle, NULL);
        GElf_Rela rela;
        for (int i = 0; data && gelf_getrela(data, i, &rela); i++) {
            struct pointer *pointer =
                g_hash_table_lookup(pointers, GSIZE_TO_POINTER(rela.r_offset));
            if (pointer)
                pointer->address = symbol_value(object, &section.header, GELF_R_SYM(rela.r_info)) +
                                   (uint64_t)rela.r_addend;
        }
    }
}

static enum role role_of(const struct object *object, const struct fatbin_wrapper *wrapper)
{
    if (wrapper->version != FATBIN_WRAPPER_LINKED)
        return ROLE_MODULE;
    /* nvcc runs the device linker for every program, whether or not there is anything to link. */
    return object->header.e_type == ET_REL || object->has_relocatables ? ROLE_LINKED : ROLE_STUB;
}

/* Only its wrapper shows that a fat binary is registered, and whether the device linker made it. */
static void read_wrappers(const struct object *object, const struct section *section, GArray *all)
{
    g_autoptr(GHashTable) pointers = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct fatbin_wrapper wrapper;
    for (uint64_t at = 0; at + sizeof wrapper <= section->header.sh_size; at += sizeof at) {
        memcpy(&wrapper, object->bytes->data + section->header.sh_offset + at, sizeof wrapper);
        if (wrapper.magic != FATBIN_WRAPPER_MAGIC)
            continue;
        uint64_t place = section->header.sh_addr + at + offsetof(struct fatbin_wrapper, data);
        struct pointer *pointer = g_new(struct pointer, 1);
        *pointer = (struct pointer){wrapper.data, role_of(object, &wrapper)};
        g_hash_table_insert(pointers, GSIZE_TO_POINTER(place), pointer);
    }
    relocate(object, section, pointers);
    g_autoptr(GList) values = g_hash_table_get_values(pointers);
    for (GList *value = values; value; value = value->next)
        g_array_append_vals(all, value->data, 1);
}

static bool scan_modules(const struct object *object, const GElf_Shdr *header, GArray *pointers)
{
    g_autoptr(GHashTable) roles = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < pointers->len; i++) {
        const struct pointer *pointer = &g_array_index(pointers, struct pointer, i);
        uint64_t at = pointer->address - header->sh_addr + header->sh_offset;
        g_hash_table_insert(roles, GSIZE_TO_POINTER(at), GUINT_TO_POINTER(pointer->role));
    }
    /* An object's wrappers can be in another object. */
    struct fatbins fatbins = {.start = header->sh_offset,
                              .end = header->sh_offset + header->sh_size,
                              .role = object->header.e_type == ET_REL ? ROLE_MODULE : ROLE_STUB,
                              .roles = roles};
    return scan_fatbins(object->scan, object->bytes, &fatbins);
}

static bool scan_host(struct object *object)
{
    struct scan *scan = object->scan;
    g_autoptr(GArray) pointers = g_array_new(false, false, sizeof(struct pointer));
    for (struct section section = {0}; next_section(object, &section);)
        if (strcmp(section.name, WRAPPERS) == 0)
            read_wrappers(object, &section, pointers);

    for (struct section section = {0}; !scan->error && next_section(object, &section);) {
        const GElf_Shdr *header = &section.header;
        uint64_t start = header->sh_offset, end = start + header->sh_size;
        if (strcmp(section.name, MODULES) == 0)
            scan_modules(object, header, pointers);
        else if (strcmp(section.name, RELOCATABLES) == 0)
            scan_fatbins(scan, object->bytes,
                         &(struct fatbins){.start = start, .end = end, .role = ROLE_RELOCATABLE});
        else if (header->sh_type == SHT_PROGBITS &&
                 (header->sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC)
            scan_embedded(scan, object->bytes, start, end);
    }
    return !scan->error;
}

static bool scan_cubin(struct object *object)
{
    struct image_walk walk = summary_walk(object->scan, object->bytes);
    if (!image_walk_cubin(&walk, 0))
        return scan_damaged(object->scan, walk.error_at,
                            walk.error ? walk.error : "the cubin's header is not valid");
    summary_image(object->scan, object->header.e_type == ET_REL ? ROLE_RELOCATABLE : ROLE_MODULE,
                  0);
    return true;
}

static const char *type_of(const struct object *object)
{
    if (object->header.e_machine == EM_CUDA)
        return "cubin";
    if (object->header.e_type == ET_REL)
        return "object";
    return object->header.e_type == ET_DYN && !object->has_interpreter ? "shared library"
                                                                       : "executable";
}

static bool scan_object(struct object *object)
{
    if (!object->elf || !gelf_getehdr(object->elf, &object->header))
        return scan_damaged(object->scan, 0, "the ELF header is cut short or not valid");
    if (object->header.e_type == ET_CORE)
        return scan_fail(object->scan, "a core dump; name the program or library instead");
    if (!check_tables(object) || !check_sections(object))
        return false;
    object->scan->type = type_of(object);
    return object->header.e_machine == EM_CUDA ? scan_cubin(object) : scan_host(object);
}

bool scan_elf(struct scan *scan, const struct bytes *bytes)
{
    if (bytes->size < SELFMAG || memcmp(bytes->data, ELFMAG, SELFMAG) != 0)
        return false;
    elf_version(EV_CURRENT);
    struct object object = {
        .scan = scan, .bytes = bytes, .elf = elf_memory((char *)bytes->data, bytes->size)};
    bool read = scan_object(&object);
    elf_end(object.elf);
    return read;
}
