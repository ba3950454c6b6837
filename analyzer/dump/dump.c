#include "analyzer/dump/dump.h"

#include "analyzer/dump/fault.h"
#include "analyzer/dump/lines.h"
#include "analyzer/dump/source_paths.h"
#include "common/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MACHINE_CUDA = 190, CALLER_LIMIT = 64, STAND_LIMIT = 64 };

static const char *keep(struct dump *dump, const char *text)
{
    return text ? arena_text(dump->arena, text) : NULL;
}

static struct dump_dim dim_at(struct row row, size_t offset)
{
    if (row.data.left < offset + 3 * sizeof(uint32_t))
        return (struct dump_dim){0};
    return (struct dump_dim){true, cursor_u32_at(row.data, offset),
                             cursor_u32_at(row.data, offset + 4),
                             cursor_u32_at(row.data, offset + 8)};
}

static bool grid_fits(struct cursor grid, const struct fault *fault, const struct dump_code *code)
{
    if (fault->block.table)
        return cursor_u64_at(grid, GRID_ID) == cursor_u64_at(fault->block.data, BLOCK_GRID_ID);
    if (code->kernel)
        return cursor_u64_at(grid, GRID_ENTRY) == code->kernel_start;
    return code->function && cursor_u64_at(grid, GRID_MODULE) == code->module;
}

/* Once the warp has gone only its code points to a grid, and several may be running that code. */
static struct row find_grid(const struct sections *core, const struct fault *fault,
                            const struct dump_code *code)
{
    size_t table = table_child(core, fault->device, TABLE_GRIDS);
    struct section grids = section_at(core, table);
    struct row found = {0};
    for (size_t i = 0; i < section_row_count(&grids); i++) {
        if (!grid_fits(section_row(&grids, i), fault, code))
            continue;
        if (found.table)
            return (struct row){0};
        found = (struct row){table, i, section_row(&grids, i)};
    }
    return found;
}

static void describe_grid(struct dump *dump, const struct sections *core, struct row grid)
{
    dump->grid_known = true;
    dump->grid_id = cursor_u64_at(grid.data, GRID_ID);
    dump->grid_size = dim_at(grid, GRID_SIZE);
    dump->block_size = dim_at(grid, GRID_BLOCK_SIZE);
    size_t table = table_child(core, grid, TABLE_PARAMETERS);
    struct cursor parameters = section_at(core, table).data;
    if (table && parameters.left > 0) {
        dump->parameters = arena_copy(dump->arena, parameters.at, parameters.left);
        dump->parameters_size = parameters.left;
    }
}

static uint64_t return_address(const struct section *callers, uint32_t level)
{
    for (size_t i = 0; i < section_row_count(callers); i++)
        if (cursor_u32_at(section_row(callers, i), CALLER_LEVEL) == level)
            return cursor_u64_at(section_row(callers, i), CALLER_RETURN_PC);
    return 0;
}

static void add_callers(struct dump *dump, const struct sections *core, const struct fault *fault,
                        const struct dump_code *code)
{
    size_t table = table_child(core, fault->lane, TABLE_CALLERS);
    struct section callers = section_at(core, table);
    if (!table || section_row_count(&callers) == 0)
        return;
    /* The stack is that of the place where the lane stopped, which may be another function. */
    uint64_t stopped = cursor_u64_at(fault->lane.data, LANE_PC);
    if (code_find(core, fault->device, stopped).start != code->start)
        return;
    uint64_t address;
    for (uint32_t level = 0; level < CALLER_LIMIT && (address = return_address(&callers, level));
         level++) {
        struct dump_code caller = code_find(core, fault->device, address - 1);
        lines_add_frames(dump, &caller, address - 1);
    }
}

static const struct dump_frame *find_user_frame(const GPtrArray *frames)
{
    for (guint i = 0; i < frames->len; i++) {
        const struct dump_frame *frame = frames->pdata[i];
        if (source_owner(frame->file) == SOURCE_USER)
            return frame;
    }
    return NULL;
}

static struct dump *describe(const struct sections *core, const struct fault *fault)
{
    struct arena *arena = arena_create();
    struct dump *dump = ARENA_NEW(arena, struct dump);
    struct cursor device = fault->device.data, texts = section_named(core, ".strtab").data;
    *dump = (struct dump){
        .exception = fault->name,
        .result = fault->result,
        .device = cursor_u32_at(device, DEVICE_ID),
        .pci_bus = cursor_u32_at(device, DEVICE_PCI_BUS),
        .block = dim_at(fault->block, BLOCK_INDEX),
        .thread = dim_at(fault->lane, LANE_THREAD),
        .suspect_threads = fault->suspect_lanes,
        .approximate = fault->approximate,
        .frames = arena_list(arena),
        .arena = arena,
    };
    dump->device_name = keep(dump, cursor_text_at(texts, cursor_u64_at(device, DEVICE_NAME)));

    struct dump_code code = code_find(core, fault->device, fault->pc);
    struct row grid = find_grid(core, fault, &code);
    const char *kernel = code.kernel;
    if (grid.table) {
        describe_grid(dump, core, grid);
        kernel = code_find(core, fault->device, cursor_u64_at(grid.data, GRID_ENTRY)).function;
    }
    dump->kernel = keep(dump, kernel);
    if (code.function) {
        dump->function = g_strcmp0(code.function, kernel) ? keep(dump, code.function) : NULL;
        dump->offset_known = true;
        dump->offset = fault->pc - code.start;
    }

    lines_add_frames(dump, &code, fault->pc);
    add_callers(dump, core, fault, &code);
    dump->user_frame = find_user_frame(dump->frames);
    return dump;
}

static bool is_gpu_core(struct cursor file)
{
    cursor_take(&file, EI_NIDENT);
    uint64_t type = cursor_number(&file, 2);
    return type == ET_CORE && cursor_number(&file, 2) == MACHINE_CUDA;
}

static struct dump *describe_fault(const struct sections *core)
{
    struct fault fault = fault_find(core);
    return fault.evidence == EVIDENCE_NONE ? NULL : describe(core, &fault);
}

/* A loop has many instructions, and may call functions, so the kernel's own line stands for it. */
static bool is_same_line(const struct dump *a, const struct dump *b)
{
    if (g_strcmp0(a->kernel, b->kernel) != 0 || !a->frames->len != !b->frames->len)
        return false;
    if (!a->frames->len)
        return g_strcmp0(a->function, b->function) == 0;
    const struct dump_frame *left = a->frames->pdata[a->frames->len - 1];
    const struct dump_frame *right = b->frames->pdata[b->frames->len - 1];
    return left->line == right->line && strcmp(left->file, right->file) == 0;
}

static int most_threads_first(const void *left, const void *right)
{
    const struct dump *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->threads < b->threads) - (a->threads > b->threads);
}

static void release_dump(void *dump)
{
    dump_destroy(dump);
}

/* Threads that stand at several places past a barrier are in a loop there, and not held by it. */
static uint64_t find_barrier(const struct sections *core, const GArray *stands,
                             const struct stand *stand)
{
    struct dump_code code = code_find(core, stand->place.device, stand->place.pc);
    struct barrier barrier = code_barrier_before(&code, stand->place.pc);
    for (guint i = 0; i < stands->len; i++) {
        const struct stand *other = &g_array_index(stands, struct stand, i);
        if (other != stand && other->place.pc > barrier.at && other->place.pc <= barrier.end)
            return 0;
    }
    return stands->len > 1 ? barrier.at : 0;
}

static struct dump *describe_running(const struct sections *core)
{
    g_autoptr(GArray) stands = stands_find(core);
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    unsigned all_threads = 0;
    for (guint i = 0; i < stands->len; i++) {
        const struct stand *stand = &g_array_index(stands, struct stand, i);
        all_threads += stand->threads;
        if (i >= STAND_LIMIT)
            continue;
        struct fault place = stand->place;
        uint64_t barrier = find_barrier(core, stands, stand);
        bool waits = barrier;
        place.pc = waits ? barrier : place.pc;
        struct dump *here = describe(core, &place), *line = here;
        here->at_barrier = waits;
        FOR_EACH (struct dump, known, lines)
            line = is_same_line(known, here) && known->at_barrier == waits ? known : line;
        line->threads += stand->threads;
        if (line == here)
            g_ptr_array_add(lines, here);
        else
            dump_destroy(here);
    }
    if (!lines->len)
        return NULL;
    g_ptr_array_sort(lines, most_threads_first);
    struct dump *dump = g_ptr_array_remove_index(lines, 0);
    dump->all_threads = all_threads;
    dump->elsewhere = arena_list(dump->arena);
    FOR_EACH (struct dump, other, lines)
        g_ptr_array_add(dump->elsewhere, arena_adopt(dump->arena, other, release_dump));
    return dump;
}

static struct dump *read_dump(const char *path, struct cursor file, bool running, char **error)
{
    struct sections core;
    struct dump *dump = NULL;
    bool is_elf = sections_init(&core, file);
    if (file.left >= sizeof(Elf64_Ehdr) && (!is_elf || !is_gpu_core(file)))
        *error = g_strdup_printf("%s is not a GPU core dump", path);
    else if (core.count == 0)
        *error = g_strdup_printf("%s is cut short: its index, which comes last, is missing", path);
    else if (!(dump = running ? describe_running(&core) : describe_fault(&core)))
        *error = g_strdup_printf("%s shows no %s", path, running ? "running kernel" : "fault");
    sections_deinit(&core);
    return dump;
}

/* The map is private and writable for libelf's sake. */
static bool map_file(const char *path, struct cursor *file)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat info = {0};
    void *map = fstat(fd, &info) == 0 ? NULL : MAP_FAILED;
    if (!map && info.st_size > 0)
        map = mmap(NULL, info.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    int cause = map == MAP_FAILED && S_ISDIR(info.st_mode) ? EISDIR : errno;
    close(fd);
    errno = cause;
    *file = (struct cursor){.at = map, .left = info.st_size};
    return map != MAP_FAILED;
}

static struct dump *open_dump(const char *path, bool running, char **error)
{
    struct cursor file;
    if (!map_file(path, &file)) {
        *error = g_strdup_printf("cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    struct dump *dump = read_dump(path, file, running, error);
    if (file.at)
        munmap((void *)file.at, file.left);
    return dump;
}

struct dump *dump_create(const char *path, char **error)
{
    return open_dump(path, false, error);
}

struct dump *dump_create_running(const char *path, char **error)
{
    return open_dump(path, true, error);
}

void dump_destroy(struct dump *dump)
{
    if (dump)
        arena_destroy(dump->arena);
}

const struct dump_frame *dump_site(const struct dump *dump)
{
    return dump->user_frame || !dump->frames->len ? dump->user_frame : dump->frames->pdata[0];
}
