#include "common/elf_dynamic.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "common/read_file.h"
#include "format/cpu/facts.h"

struct reader {
    int file;
    Elf *elf;
};

static bool reader_init(struct reader *reader, const char *path)
{
    elf_version(EV_CURRENT);
    reader->file = open_regular(path);
    reader->elf = reader->file < 0 ? NULL : elf_begin(reader->file, ELF_C_READ_MMAP, NULL);
    GElf_Ehdr header;
    return reader->elf && gelf_getehdr(reader->elf, &header) && header.e_machine == CPU_ELF_MACHINE;
}

static void reader_deinit(const struct reader *reader)
{
    elf_end(reader->elf);
    if (reader->file >= 0)
        close(reader->file);
}

static Elf_Data *find_section(Elf *elf, GElf_Word type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return elf_getdata(section, NULL);
    return NULL;
}

static const char *read_interpreter(struct arena *arena, Elf *elf)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    GElf_Phdr segment;
    for (int i = 0; bytes && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP && segment.p_offset < size &&
            segment.p_filesz <= size - segment.p_offset)
            return arena_adopt(arena, g_strndup(bytes + segment.p_offset, segment.p_filesz),
                               g_free);
    return "";
}

static void read_dynamic(struct arena *arena, Elf *elf, struct elf_file *file)
{
    GElf_Shdr header;
    GElf_Dyn entry;
    Elf_Data *data = find_section(elf, SHT_DYNAMIC, &header);
    for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        const char *text = elf_strptr(elf, header.sh_link, entry.d_un.d_val);
        if (!text)
            continue;
        if (entry.d_tag == DT_NEEDED)
            g_ptr_array_add(file->needed, (void *)arena_text(arena, text));
        else if (entry.d_tag == DT_SONAME)
            file->soname = arena_text(arena, text);
        else if (entry.d_tag == DT_RPATH)
            file->rpath = arena_text(arena, text);
        else if (entry.d_tag == DT_RUNPATH)
            file->runpath = arena_text(arena, text);
    }
}

static bool is_cut_short(Elf *elf)
{
    size_t size = 0;
    GElf_Ehdr header;
    GElf_Phdr segment;
    if (!elf_rawfile(elf, &size) || !gelf_getehdr(elf, &header))
        return true;
    for (int i = 0; i < header.e_phnum; i++)
        if (!gelf_getphdr(elf, i, &segment) ||
            (segment.p_type == PT_LOAD && segment.p_offset + segment.p_filesz > size))
            return true;
    return false;
}

struct elf_file elf_file_read(struct arena *arena, const char *path)
{
    struct reader reader;
    struct elf_file file = {reader_init(&reader, path), false, "", "", "", "", arena_list(arena)};
    file.damaged = file.usable ? is_cut_short(reader.elf)
                               : reader.file >= 0 && elf_kind(reader.elf) != ELF_K_ELF;
    file.usable &= !file.damaged;
    if (file.usable) {
        file.interpreter = read_interpreter(arena, reader.elf);
        read_dynamic(arena, reader.elf, &file);
    }
    reader_deinit(&reader);
    return file;
}

static bool find_definition(Elf *elf, const char *symbol, GElf_Sym *entry)
{
    GElf_Shdr header;
    Elf_Data *data = find_section(elf, SHT_DYNSYM, &header);
    for (int i = 0; data && gelf_getsym(data, i, entry); i++)
        if (entry->st_shndx != SHN_UNDEF &&
            g_strcmp0(elf_strptr(elf, header.sh_link, entry->st_name), symbol) == 0)
            return true;
    return false;
}

bool elf_file_defines(const char *path, const char *symbol)
{
    struct reader reader;
    GElf_Sym entry;
    bool found = reader_init(&reader, path) && find_definition(reader.elf, symbol, &entry);
    reader_deinit(&reader);
    return found;
}

bool elf_file_is_driver_stub(const char *path)
{
    enum { STUB_SIZE_MAX = 64 };
    static const unsigned char return_34[] = {0xb8, 34, 0, 0, 0}; /* mov $34, %eax */
    struct reader reader;
    GElf_Sym entry;
    GElf_Shdr section;
    const Elf_Data *code = NULL;
    if (reader_init(&reader, path) && find_definition(reader.elf, "cuInit", &entry) &&
        entry.st_size <= STUB_SIZE_MAX &&
        gelf_getshdr(elf_getscn(reader.elf, entry.st_shndx), &section))
        code = elf_getdata_rawchunk(reader.elf,
                                    (int64_t)(section.sh_offset + entry.st_value - section.sh_addr),
                                    entry.st_size, ELF_T_BYTE);
    bool stub = code && memmem(code->d_buf, code->d_size, return_34, sizeof return_34);
    reader_deinit(&reader);
    return stub;
}
