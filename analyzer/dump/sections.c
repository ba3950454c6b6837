#include "analyzer/dump/sections.h"

#include <string.h>

bool sections_init(struct sections *sections, struct cursor file)
{
    *sections = (struct sections){.file = file};
    if (file.left < sizeof(Elf64_Ehdr) || memcmp(file.at, ELFMAG, SELFMAG) != 0 ||
        file.at[EI_CLASS] != ELFCLASS64 || file.at[EI_DATA] != ELFDATA2LSB)
        return false;
    elf_version(EV_CURRENT);
    sections->elf = elf_memory((char *)file.at, file.left);
    if (elf_getshdrnum(sections->elf, &sections->count) != 0)
        sections->count = 0;
    return true;
}

void sections_deinit(struct sections *sections)
{
    elf_end(sections->elf);
}

struct section section_at(const struct sections *sections, size_t index)
{
    struct section section = {.index = index};
    if (!gelf_getshdr(elf_getscn(sections->elf, index), &section.header))
        return (struct section){0};
    struct cursor file = sections->file;
    cursor_take(&file, section.header.sh_offset);
    section.data = cursor_take(&file, section.header.sh_size);
    return section;
}

struct section section_named(const struct sections *sections, const char *name)
{
    size_t index;
    if (elf_getshdrstrndx(sections->elf, &index) != 0)
        return (struct section){0};
    struct cursor names = section_at(sections, index).data;
    for (size_t i = 1; i < sections->count; i++) {
        struct section section = section_at(sections, i);
        const char *found = cursor_text_at(names, section.header.sh_name);
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return (struct section){0};
}

size_t section_row_count(const struct section *section)
{
    return section->header.sh_entsize ? section->data.left / section->header.sh_entsize : 0;
}

struct cursor section_row(const struct section *section, size_t index)
{
    if (index >= section_row_count(section))
        return (struct cursor){.failed = true};
    struct cursor data = section->data;
    cursor_take(&data, index * section->header.sh_entsize);
    return cursor_take(&data, section->header.sh_entsize);
}
