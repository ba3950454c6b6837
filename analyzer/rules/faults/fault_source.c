#include "analyzer/rules/faults/fault_source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/dump/source_paths.h"
#include "common/text.h"

enum { PLACES_SHOWN = 6, PLACES_MAX = 256, CALLERS_SHOWN = 3, CALL_DEPTH_MAX = 4 };

const struct kernel_code *culprit_code(const struct finding *finding, const struct culprit *culprit)
{
    return culprit->kernel ? process_kernel_code(finding->process, culprit->kernel) : NULL;
}

static bool has_known_pc(const struct kernel_code *code, const struct fault *fault)
{
    return code && fault->has_pc && fault->pc_offset < CODE_SECTION_SPAN &&
           kernel_code_function(code, fault->pc_offset);
}

const struct code_access *fault_instruction(const struct finding *finding,
                                            const struct culprit *culprit,
                                            const struct fault *fault)
{
    const struct kernel_code *code = culprit_code(finding, culprit);
    const struct code_access *access =
        has_known_pc(code, fault) ? kernel_code_access(code, fault->pc_offset) : NULL;
    return access && access->action != CODE_TRAPS ? access : NULL;
}

static bool is_that_access(const struct code_access *access, enum fault_access wanted)
{
    return wanted == ACCESS_UNKNOWN || (wanted == ACCESS_READ && access->action == CODE_READS) ||
           (wanted == ACCESS_WRITE && access->action == CODE_WRITES) ||
           (wanted == ACCESS_ATOMIC && access->action == CODE_ATOMIC);
}

/* The origins of the pointer in question, and of the kernel's other pointers and variables. */
struct bases {
    uint64_t own, others;
};

/* Two pointers into one array cannot be told apart by an address. */
static bool is_same_array(const struct pointer *a, const struct pointer *b)
{
    return b &&
           (a->address == b->address ||
            (a->buffer && b->buffer && a->buffer->address == b->buffer->address && !a->is_block));
}

static struct bases find_bases(const struct kernel_code *code, const struct culprit *culprit,
                               uint32_t offset, const struct pointer *twin_of)
{
    struct bases bases = {kernel_code_origin(code, offset),
                          kernel_code_origin(code, OFFSET_OF_VARIABLES)};
    FOR_EACH (const struct argument, argument, culprit->arguments) {
        FOR_EACH (const struct pointer, pointer, argument->pointers) {
            uint64_t origin =
                kernel_code_origin(code, argument->parameter.offset + pointer->offset);
            *(is_same_array(pointer, twin_of) ? &bases.own : &bases.others) |= origin;
        }
    }
    return bases;
}

/* An address that no pointer among the arguments explains was itself read from memory. */
static enum reach reach_of(const struct code_access *access, struct bases bases)
{
    if (access->origins & bases.own)
        return REACH_SHOWN;
    return (access->origins & ORIGIN_ANY) || !(access->origins & bases.others) ? REACH_UNKNOWN
                                                                               : REACH_NEVER;
}

struct pointer_use culprit_pointer_use(const struct finding *finding, const struct culprit *culprit,
                                       uint32_t offset, enum fault_access wanted)
{
    const struct kernel_code *code = culprit_code(finding, culprit);
    if (!code)
        return (struct pointer_use){.reach = REACH_UNKNOWN};
    struct bases bases = find_bases(code, culprit, offset, NULL);
    struct pointer_use use = {.reach = code->has_all_accesses ? REACH_NEVER : REACH_UNKNOWN};
    FOR_EACH (const struct code_access, access, code->accesses) {
        if (access->space > SPACE_GENERIC || !is_that_access(access, wanted))
            continue;
        enum reach reach = reach_of(access, bases);
        use.reach = MAX(use.reach, reach);
        use.by_data |= reach == REACH_SHOWN && (access->origins & ORIGIN_DATA);
        if (reach == REACH_SHOWN && access->width) {
            use.narrowest = use.narrowest ? MIN(use.narrowest, access->width) : access->width;
            use.widest = MAX(use.widest, access->width);
        }
    }
    return use;
}

const struct device_frame *device_frame_site(const struct device_frame *frame)
{
    const struct device_frame *site = frame;
    for (; frame; frame = frame->caller)
        if (frame->file && (!site->file || source_owner(frame->file) < source_owner(site->file)))
            site = frame;
    return site;
}

struct search {
    struct finding *finding;
    const struct kernel_code *code;
    GPtrArray *frames;
    GHashTable *seen;
    bool is_whole; /* every instruction that could be the one has a frame */
};

static const char *function_name(const struct finding *finding, const char *symbol)
{
    return symbol && *symbol ? finding_keep(finding, demangle_without_parameters(symbol)) : NULL;
}

/* The frames of one instruction, innermost first. */
static struct device_frame *frames_at(const struct search *search, uint64_t address,
                                      const struct code_place *place)
{
    const struct code_function *function = kernel_code_function(search->code, address);
    struct device_frame *first = NULL, *last = NULL;
    for (unsigned depth = 0; !first || (place && depth < CODE_INLINING_MAX); depth++) {
        struct device_frame *frame = ARENA_NEW(search->finding->arena, struct device_frame);
        const char *symbol = place ? place->function : function ? function->symbol : NULL;
        *frame = (struct device_frame){.function = function_name(search->finding, symbol),
                                       .file = place ? place->file : NULL,
                                       .line = place ? place->line : 0,
                                       .offset = function ? address - function->address : 0};
        if (last)
            last->caller = frame;
        first = first ? first : frame;
        last = frame;
        place = place ? place->caller : NULL;
    }
    return first;
}

static const struct device_frame *outermost(const struct device_frame *frame)
{
    while (frame->caller)
        frame = frame->caller;
    return frame;
}

static char *place_key(const struct device_frame *frame)
{
    return frame->file ? g_strdup_printf("%s:%u", frame->file, frame->line)
                       : g_strdup_printf("%s+%" PRIu64, frame->function ? frame->function : "",
                                         frame->offset);
}

static void add_once(struct search *search, const struct device_frame *frame)
{
    g_autofree char *site = place_key(device_frame_site(frame)),
                    *call = place_key(outermost(frame));
    if (!g_hash_table_add(search->seen, g_strconcat(site, " ", call, NULL)))
        return;
    if (search->frames->len < PLACES_MAX)
        g_ptr_array_add(search->frames, (void *)frame);
    else
        search->is_whole = false;
}

/* What `pick` gives for each frame, each place once. */
static GPtrArray *distinct(const GPtrArray *frames,
                           const struct device_frame *(*pick)(const struct device_frame *frame))
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GPtrArray *picked = g_ptr_array_new();
    FOR_EACH (const struct device_frame, frame, frames)
        if (g_hash_table_add(seen, place_key(pick(frame))))
            g_ptr_array_add(picked, (void *)pick(frame));
    return picked;
}

struct visit {
    uint64_t address;
    const struct code_place *place;
    unsigned depth;
};

/* With -G even atomicAdd() is a function apart, so the lines that call it stand for its own. */
static void add_access(struct search *search, const struct code_access *access)
{
    g_autoptr(GArray) visits = g_array_new(FALSE, FALSE, sizeof(struct visit));
    g_array_append_val(visits, ((struct visit){access->address, access->place, 0}));
    for (guint i = 0; i < visits->len; i++) {
        struct visit visit = g_array_index(visits, struct visit, i);
        const struct device_frame *frame = frames_at(search, visit.address, visit.place);
        const char *file = device_frame_site(frame)->file;
        bool is_compilers =
            file ? source_owner(file) == SOURCE_COMPILER : search->code->lines->len > 0;
        guint before = visits->len;
        FOR_EACH (const struct code_call, call, search->code->calls) {
            struct visit caller = {call->address, kernel_code_place(search->code, call->address),
                                   visit.depth + 1};
            if (is_compilers && visit.depth < CALL_DEPTH_MAX && before < PLACES_MAX &&
                call->target / CODE_SECTION_SPAN == visit.address / CODE_SECTION_SPAN &&
                call->target >= CODE_SECTION_SPAN)
                g_array_append_val(visits, caller);
        }
        if (visits->len == before)
            add_once(search, frame);
    }
}

static bool could_cause(const struct code_access *access, const struct fault *fault)
{
    if (access->action == CODE_TRAPS)
        return fault->kind == FAULT_TRAP;
    switch (fault->kind) {
    case FAULT_UNKNOWN:
        return fault->pointer && access->space <= SPACE_GENERIC;
    case FAULT_UNMAPPED:
    case FAULT_PROTECTION:
        return access->space <= SPACE_GENERIC && is_that_access(access, fault->access);
    case FAULT_MISALIGNED:
        return access->width != 1 && !(fault->has_address && fault->exact && access->width &&
                                       !access->copy && fault->address % access->width == 0);
    case FAULT_SHARED_RANGE:
        return access->space == SPACE_SHARED || access->space == SPACE_GENERIC || access->copy;
    default:
        return false;
    }
}

static int by_line(const void *left, const void *right)
{
    const struct device_frame *a = device_frame_site(*(void *const *)left);
    const struct device_frame *b = device_frame_site(*(void *const *)right);
    int order = g_strcmp0(b->file, a->file);
    order = order ? order : (a->line > b->line) - (a->line < b->line);
    order = order ? order
                  : (outermost(a)->line > outermost(b)->line) -
                        (outermost(a)->line < outermost(b)->line);
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

/* Instructions are in no order that a reader knows, so those added here are sorted. */
static void add_accesses(struct search *search, const struct fault *fault, struct bases bases,
                         enum reach reach)
{
    guint first = search->frames->len;
    bool has_places = false;
    FOR_EACH (const struct code_access, access, search->code->accesses)
        has_places |= access->place != NULL;
    FOR_EACH (const struct code_access, access, search->code->accesses) {
        if (!could_cause(access, fault) || reach_of(access, bases) != reach)
            continue;
        if (access->address != CODE_NO_ADDRESS || access->place)
            add_access(search, access);
        else if (!has_places || !search->code->functions->len)
            search->is_whole = false;
    }
    if (search->frames->len > first)
        qsort(search->frames->pdata + first, search->frames->len - first, sizeof(void *), by_line);
}

/* Only the frames of called functions can outgrow the stack. */
static void add_callees(struct search *search)
{
    search->is_whole = false;
    FOR_EACH (const struct code_function, function, search->code->functions)
        if (function->address && function->frame_size)
            add_once(search, frames_at(search, function->address,
                                       kernel_code_place(search->code, function->address)));
}

/* If the kernel makes no such access through the pointer, the pointer was a wrong guess. */
static void find_candidates(struct search *search, const struct culprit *culprit,
                            const struct fault *fault)
{
    struct bases bases = {0};
    if (fault->argument && fault->pointer)
        bases =
            find_bases(search->code, culprit,
                       fault->argument->parameter.offset + fault->pointer->offset, fault->pointer);
    add_accesses(search, fault, bases, REACH_SHOWN);
    add_accesses(search, fault, search->frames->len ? bases : (struct bases){0}, REACH_UNKNOWN);
}

/* Within a list, a file or function is named once: "a.cu:10, 12 or 15". */
static void append_site(GString *text, const struct device_frame *site,
                        const struct device_frame *previous)
{
    bool is_same_file = site->file && previous && g_strcmp0(previous->file, site->file) == 0;
    /* CuPy compiles a string through a file that has a checksum for a name, and deletes that. */
    if (site->file && g_str_has_suffix(site->file, ".cubin.cu"))
        g_string_append_printf(text, "line %u%s", site->line,
                               is_same_file ? "" : " of its source string");
    else if (is_same_file)
        g_string_append_printf(text, "%u", site->line);
    else if (site->file)
        g_string_append_printf(text, "%s:%u", file_name(site->file), site->line);
    else if (previous && !previous->file && g_strcmp0(previous->function, site->function) == 0)
        g_string_append_printf(text, "%#" PRIx64, site->offset);
    else
        g_string_append_printf(text, "offset %#" PRIx64, site->offset);
}

static void append_function(GString *text, const struct device_frame *frame, const char *kernel)
{
    if (!frame->function || strcmp(frame->function, kernel) == 0)
        return;
    g_autofree char *name = shorten(frame->function);
    g_string_append_printf(text, " in %s", name);
}

static void append_chain(GString *text, const struct device_frame *site, const char *kernel)
{
    append_site(text, site, NULL);
    append_function(text, site, kernel);
    unsigned shown = 0;
    for (const struct device_frame *frame = site->caller; frame; frame = frame->caller) {
        if (!frame->file || (++shown >= CALLERS_SHOWN && frame->caller))
            continue;
        g_string_append(text, shown == 1              ? ", called from "
                              : shown > CALLERS_SHOWN ? ", ..., from "
                                                      : ", from ");
        append_site(text, frame, NULL);
    }
}

static void append_list(GString *text, const GPtrArray *frames, const char *kernel)
{
    const struct device_frame *previous = NULL;
    guint shown = MIN(frames->len, PLACES_SHOWN);
    for (guint i = 0; i < shown; i++) {
        const struct device_frame *site = frames->pdata[i];
        g_string_append(text, !i ? "" : i + 1 == frames->len ? " or " : ", ");
        append_site(text, site, previous);
        if (!site->file)
            append_function(text, site, kernel);
        previous = site;
    }
    if (shown < frames->len)
        g_string_append_printf(text, " or one of %u more that the JSON report lists",
                               frames->len - shown);
}

static void append_places(GString *text, const GPtrArray *frames, const char *kernel)
{
    g_autoptr(GPtrArray) sites = distinct(frames, device_frame_site);
    g_autoptr(GPtrArray) calls = distinct(frames, outermost);
    if (frames->len == 1) {
        append_chain(text, sites->pdata[0], kernel);
    } else if (sites->len > 1) {
        append_list(text, sites, kernel);
    } else {
        append_site(text, sites->pdata[0], NULL);
        append_function(text, sites->pdata[0], kernel);
        g_string_append(text, ", called from ");
        append_list(text, calls, kernel);
    }
}

/* An instruction is listed once for each line that it may belong to. */
static void add_instruction(struct search *search, uint64_t address)
{
    add_access(search, &(struct code_access){.address = address,
                                             .place = kernel_code_place(search->code, address)});
    FOR_EACH (const struct code_access, access, search->code->accesses)
        if (access->address == address && access->place)
            add_access(search, access);
}

static const char *verb_of(const struct fault *fault, const struct code_access *instruction)
{
    static const char *const verbs[] = {[CODE_READS] = "reads",
                                        [CODE_WRITES] = "writes",
                                        [CODE_ATOMIC] = "makes the atomic access"};
    if (fault->kind == FAULT_TRAP)
        return "traps";
    if (fault->kind == FAULT_STACK_OVERFLOW)
        return "runs out of stack";
    if (instruction)
        return verbs[instruction->action];
    return fault->access == ACCESS_READ     ? verbs[CODE_READS]
           : fault->access == ACCESS_WRITE  ? verbs[CODE_WRITES]
           : fault->access == ACCESS_ATOMIC ? verbs[CODE_ATOMIC]
                                            : "faults";
}

static bool is_installed(const struct event_object *object)
{
    return g_str_has_prefix(file_name(object->path), "libcu") ||
           source_owner(object->path) != SOURCE_USER;
}

/* How to get lines, or NULL for code that came with a library, which the user did not compile. */
static const char *line_option(const struct finding *finding, const struct culprit *culprit)
{
    const struct image *image = process_image(finding->process, culprit->kernel->image);
    const struct stack *load = image ? process_stack(finding->process, image->event->stack) : NULL;
    const struct event_object *loader = load && load->count ? load->addresses[0].object : NULL;
    if (image && image->address.object)
        return is_installed(image->address.object) ? NULL : "-lineinfo";
    /* The bindings that load a user's own code are in packages too, but are not NVIDIA's libraries.
     */
    if (loader && is_installed(loader) && !strstr(loader->path, ".cpython-"))
        return NULL;
    return strstr(culprit->name, "Array<") ? "lineinfo=True" : "-lineinfo";
}

bool fault_source_describe(struct finding *finding, const struct culprit *culprit,
                           struct fault *fault)
{
    const struct kernel_code *code = culprit_code(finding, culprit);
    fault->source = arena_list(finding->arena);
    if (!code)
        return false;
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct search search = {finding, code, fault->source, seen, .is_whole = true};
    if (has_known_pc(code, fault)) {
        add_instruction(&search, fault->pc_offset);
    } else if (fault->kind == FAULT_STACK_OVERFLOW) {
        add_callees(&search);
    } else {
        search.is_whole = code->has_all_accesses;
        find_candidates(&search, culprit, fault);
    }
    if (!fault->source->len)
        return false;

    const struct device_frame *first = device_frame_site(fault->source->pdata[0]);
    const char *kernel = function_name(finding, code->symbol);
    g_autoptr(GString) text = g_string_new(NULL);
    append_places(text, fault->source, kernel ? kernel : "");
    const char *option = first->file || code->lines->len ? NULL : line_option(finding, culprit);
    const char *advice =
        option ? arena_printf(finding->arena, "compiling the kernel with %s gives the line", option)
               : NULL;
    /* A row of offsets helps nobody. */
    if (first->file || fault->source->len == 1)
        finding_note(finding, "the kernel %s%s at %s%s%s", search.is_whole ? "" : "probably ",
                     verb_of(fault, fault_instruction(finding, culprit, fault)), text->str,
                     advice ? "; " : "", advice ? advice : "");
    else if (advice)
        finding_note(finding, "%s", advice);
    return first->file != NULL;
}
