#include "common/executable.h"

#include "common/text.h"
#include "format/cuda_libraries.h"

#include <fcntl.h>
#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's own limits. */
enum { INTERPRETER_LINE = 256, INTERPRETER_DEPTH = 5 };

enum { CONSTANTS_MAX = 32 << 20 };

static bool gains_privileges(const char *path, const struct stat *info)
{
    struct statvfs mount;
    if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID))
        return false;
    return ((info->st_mode & S_ISUID) && info->st_uid != getuid()) ||
           ((info->st_mode & S_ISGID) && info->st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* NULL if the program names none. */
static char *find_loader(Elf *elf, int fd)
{
    size_t count = 0;
    elf_getphdrnum(elf, &count);
    GElf_Phdr segment;
    char path[PATH_MAX] = "";
    for (size_t i = 0; i < count; i++)
        if (gelf_getphdr(elf, (int)i, &segment) && segment.p_type == PT_INTERP &&
            pread(fd, path, sizeof path - 1, (off_t)segment.p_offset) > 0)
            return g_strdup(path);
    return NULL;
}

static enum obstacle find_obstacle(Elf *elf, int fd, const char *path)
{
    if (elf_kind(elf) != ELF_K_ELF)
        return OBSTACLE_NONE;
    if (gelf_getclass(elf) == ELFCLASS32)
        return OBSTACLE_32_BIT;
    g_autofree char *loader = find_loader(elf, fd);
    /* glibc's loader names none, yet it honours LD_PRELOAD when run as a program. */
    g_autofree char *real = loader ? NULL : realpath(path, NULL);
    const char *name = file_name(loader ? loader : real ? real : path);
    if (g_str_has_prefix(name, "ld-musl") || g_str_equal(name, "libc.so"))
        return OBSTACLE_OTHER_LIBC;
    return loader || g_str_has_prefix(name, "ld-") ? OBSTACLE_NONE : OBSTACLE_STATIC;
}

static bool needs_cuda(Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Dyn tag;
    for (int i = 0; data && gelf_getdyn(data, i, &tag); i++) {
        const char *name =
            tag.d_tag == DT_NEEDED ? elf_strptr(elf, header->sh_link, tag.d_un.d_val) : NULL;
        if (name && is_cuda_library(name) && !strstr(name, "nvidia-ml"))
            return true;
    }
    return false;
}

static void examine_sections(Elf *elf, struct program *program)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return;
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        program->bypasses_libc |= g_strcmp0(name, ".go.buildinfo") == 0;
        program->uses_cuda |= g_strcmp0(name, ".nv_fatbin") == 0 ||
                              (header.sh_type == SHT_DYNAMIC && needs_cuda(elf, at, &header));
    }
}

static void examine_elf(const char *path, struct program *program)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    program->obstacle = find_obstacle(elf, fd, path);
    examine_sections(elf, program);
    elf_end(elf);
    close(fd);
}

static char *script_interpreter(const char *path)
{
    char line[INTERPRETER_LINE] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    bool script = read(fd, line, sizeof line - 1) > 0 && g_str_has_prefix(line, "#!");
    close(fd);
    const char *name = line + 2 + strspn(line + 2, " \t");
    return script ? g_strndup(name, strcspn(name, " \t\n")) : NULL;
}

/* The file that the kernel ends up running, or NULL. */
static char *follow_scripts(const char *start, struct stat *info)
{
    g_autofree char *path = g_strdup(start);
    for (int depth = 0; depth <= INTERPRETER_DEPTH; depth++) {
        if (stat(path, info) != 0 || !S_ISREG(info->st_mode))
            return NULL;
        char *interpreter = script_interpreter(path);
        if (!interpreter)
            return g_steal_pointer(&path);
        g_free(path);
        path = interpreter;
    }
    return NULL;
}

struct program program_examine(const char *path)
{
    static const char *const interpreters[] = {"python", "pypy", "julia", "java"};
    static const char *const shells[] = {"sh", "dash", "bash", "zsh", "ksh", NULL};
    struct program program = {0};
    struct stat info;
    g_autofree char *file = follow_scripts(path, &info);
    if (!file)
        return program;
    examine_elf(file, &program);
    if (gains_privileges(file, &info))
        program.obstacle = OBSTACLE_PRIVILEGED;
    program.bypasses_libc |= program.obstacle != OBSTACLE_NONE;
    g_autofree char *real = realpath(file, NULL);
    const char *name = file_name(real ? real : file);
    program.interprets = HAS_ANY_PREFIX(name, interpreters);
    program.is_shell = g_strv_contains(shells, name);
    return program;
}

static bool constants_hold(Elf *elf, const char *text)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &header);) {
        if (g_strcmp0(elf_strptr(elf, names, header.sh_name), ".rodata") != 0)
            continue;
        const Elf_Data *data = header.sh_size <= CONSTANTS_MAX ? elf_rawdata(at, NULL) : NULL;
        return data && data->d_buf && memmem(data->d_buf, data->d_size, text, strlen(text));
    }
    return false;
}

bool program_names_driver(const char *path)
{
    g_autofree char *file = program_find_binary(path);
    int fd = file ? open(file, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool found = constants_hold(elf, "libcuda.so");
    elf_end(elf);
    close(fd);
    return found;
}

char *program_find_binary(const char *path)
{
    struct stat info;
    return follow_scripts(path, &info);
}
