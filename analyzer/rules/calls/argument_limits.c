/* The limits that cuda.h states for the arguments of driver calls, to say which one a call broke.
 */
#include <fnmatch.h>
#include <inttypes.h>

#include "analyzer/rules/calls/call_arguments.h"

enum { BROKEN_LIMITS_SHOWN = 3 };

/* The values of CUDA's enums, some of which are newer than the oldest headers that we build with.
 */
enum { INTERLEAVE_NONE, INTERLEAVE_32B = 2, SWIZZLE_32B = 1, WIDE_MODE_W = 0 };
enum { TYPE_FLOAT16 = 6, TYPE_U4_ALIGN8 = 13, TYPE_U4_ALIGN16, TYPE_U6_ALIGN16 };
enum { MEMORY_HOST = 1, MEMORY_DEVICE, MEMORY_ARRAY, MEMORY_UNIFIED };
enum { LAST_PLAIN_FORMAT = 0x20 };

#define NO_BOUND INT64_MIN

/* 0 if the call has no such argument. */
static int64_t value_of(const GPtrArray *arguments, const char *name)
{
    const struct call_argument *argument = call_argument_find(arguments, name);
    return argument ? (int64_t)MIN(argument->values.data[0], INT64_MAX / 8) : 0;
}

#define ARG(name) value_of(arguments, #name)

/* Each gives a limit's bound for one call, or NO_BOUND if the limit does not apply to it. */
#define BOUND(name, applies, bound)                                                                \
    static int64_t name(const GPtrArray *arguments)                                                \
    {                                                                                              \
        return (applies) ? (int64_t)(bound) : NO_BOUND;                                            \
    }

static int64_t element_bits(const GPtrArray *arguments)
{
    static const uint8_t bits[] = {8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 8, 8};
    uint64_t type = (uint64_t)ARG(tensorDataType);
    return type < G_N_ELEMENTS(bits) ? bits[type] : 0;
}

/* NO_BOUND, too, if there is nothing to divide by. */
static int64_t divide(int64_t whole, int64_t part)
{
    return part && whole != NO_BOUND ? whole / part : NO_BOUND;
}

static bool is_padded_type(const GPtrArray *arguments)
{
    return ARG(tensorDataType) == TYPE_U4_ALIGN16 || ARG(tensorDataType) == TYPE_U6_ALIGN16;
}

static bool is_integer_type(const GPtrArray *arguments)
{
    return ARG(tensorDataType) < TYPE_FLOAT16 ||
           (ARG(tensorDataType) >= TYPE_U4_ALIGN8 && ARG(tensorDataType) <= TYPE_U6_ALIGN16);
}

static bool has_rows(const GPtrArray *arguments, const char *memory_type)
{
    return value_of(arguments, memory_type) != MEMORY_ARRAY && (ARG(Height) > 1 || ARG(Depth) > 1);
}

static bool is_on_gpu(int64_t memory_type)
{
    return memory_type == MEMORY_DEVICE || memory_type == MEMORY_UNIFIED;
}

/* clang-format off */
BOUND(tensor_alignment, true,
      ARG(interleave) == INTERLEAVE_32B || is_padded_type(arguments) ? 32 : 16)
BOUND(interleaved_rank, ARG(interleave) != INTERLEAVE_NONE, 3)
BOUND(packed_width, is_padded_type(arguments) || ARG(tensorDataType) == TYPE_U4_ALIGN8,
      is_padded_type(arguments) ? 128 : 2)
BOUND(padded_box, is_padded_type(arguments), 128)
BOUND(box_step, ARG(interleave) == INTERLEAVE_NONE, divide(128, element_bits(arguments)))
BOUND(swizzled_box, ARG(interleave) == INTERLEAVE_NONE && ARG(swizzle),
      divide(ARG(swizzle) == 1 ? 256 : ARG(swizzle) == 2 ? 512 : 1024, element_bits(arguments)))
BOUND(interleaved_swizzle, ARG(interleave) == INTERLEAVE_32B, SWIZZLE_32B)
BOUND(six_bit_interleave, ARG(tensorDataType) == TYPE_U6_ALIGN16, INTERLEAVE_NONE)
BOUND(integer_fill, is_integer_type(arguments), 0)
BOUND(least_corner, ARG(tensorRank) >= 3,
      ARG(tensorRank) == 3 ? -32768 : ARG(tensorRank) == 4 ? -128 : -16)
BOUND(most_corner, ARG(tensorRank) >= 3,
      ARG(tensorRank) == 3 ? 32767 : ARG(tensorRank) == 4 ? 127 : 15)
BOUND(most_pixels, ARG(mode) == WIDE_MODE_W, 1024)
BOUND(source_row, ARG(srcPitch) && has_rows(arguments, "srcMemoryType"),
      ARG(WidthInBytes) + ARG(srcXInBytes))
BOUND(target_row, ARG(dstPitch) && has_rows(arguments, "dstMemoryType"),
      ARG(WidthInBytes) + ARG(dstXInBytes))
BOUND(source_rows, ARG(srcHeight) && ARG(srcMemoryType) != MEMORY_ARRAY && ARG(Depth) > 1,
      ARG(Height) + ARG(srcY))
BOUND(target_rows, ARG(dstHeight) && ARG(dstMemoryType) != MEMORY_ARRAY && ARG(Depth) > 1,
      ARG(Height) + ARG(dstY))
BOUND(source_on_host, ARG(srcMemoryType) == MEMORY_HOST, 0)
BOUND(target_on_host, ARG(dstMemoryType) == MEMORY_HOST, 0)
BOUND(source_on_gpu, is_on_gpu(ARG(srcMemoryType)), 0)
BOUND(target_on_gpu, is_on_gpu(ARG(dstMemoryType)), 0)
BOUND(row_of_8, ARG(Height) > 1, ARG(Width))
BOUND(row_of_16, ARG(Height) > 1, ARG(Width) * 2)
BOUND(row_of_32, ARG(Height) > 1, ARG(Width) * 4)
BOUND(node_row, ARG(height) > 1 && ARG(elementSize) <= 4, ARG(width) * ARG(elementSize))
BOUND(block_width, true, divide(divide(1024, ARG(blockDimY)), ARG(blockDimZ)))
BOUND(plain_channels, ARG(Format) <= LAST_PLAIN_FORMAT, 1)
/* clang-format on */

enum test {
    AT_LEAST,
    AT_MOST,
    EXACTLY,
    MULTIPLE_OF,
    NOT_NULL,
    DOUBLINGS_OF, /* the bound, or two or four times that */
};

enum elements { NO_ARRAY, EVERY_ELEMENT, FIRST_ELEMENT };

#define TENSOR "cuTensorMapEncode*"
#define COPY "cu*Memcpy*"
#define HELP_PITCH "a pitch is the distance between rows in bytes, not in elements"
#define HELP_MEMORY_TYPE "set it to a CU_MEMORYTYPE value that says where the data is"
#define HELP_ADDRESS "the memory type says which of the Host, Device and Array fields is read"

/* clang-format off */
static const struct limit {
    const char *calls, *name;
    enum test test;
    enum elements elements;
    int64_t bound;                                /* unless there is a `bound_for` */
    int64_t (*bound_for)(const GPtrArray *arguments);
    const char *why;  /* follows the bound in a sentence */
    const char *help; /* besides the nearest value that fits */
} limits[] = {
    {"cuTensorMap*", "tensorMap", MULTIPLE_OF, .bound = 64,
     .help = "malloc does not align that far: use a variable of the type, or aligned_alloc"},
    {TENSOR, "tensorRank", AT_LEAST, .bound = 1},
    {TENSOR, "tensorRank", AT_MOST, .bound = 5, .help = "merge dimensions that are contiguous"},
    {TENSOR, "tensorRank", AT_LEAST, .bound_for = interleaved_rank,
     .why = "for an interleaved layout"},
    {"cuTensorMapEncodeIm2col*", "tensorRank", AT_LEAST, .bound = 3},
    {"cuTensorMap*", "globalAddress", MULTIPLE_OF, .bound_for = tensor_alignment,
     .help = "a view that starts inside a buffer may need a copy of its own"},
    {TENSOR, "globalDim", AT_LEAST, .elements = EVERY_ELEMENT, .bound = 1,
     .help = "skip the work when the tensor is empty"},
    {TENSOR, "globalDim", AT_MOST, .elements = EVERY_ELEMENT, .bound = INT64_C(1) << 32},
    {TENSOR, "globalDim", MULTIPLE_OF, .bound_for = packed_width, .elements = FIRST_ELEMENT,
     .why = "for this packed type"},
    {TENSOR, "globalStrides", MULTIPLE_OF, .elements = EVERY_ELEMENT, .bound_for = tensor_alignment,
     .help = "strides are in bytes, so pad the tensor's rows to that"},
    {TENSOR, "globalStrides", AT_MOST, .elements = EVERY_ELEMENT, .bound = (INT64_C(1) << 40) - 1},
    {TENSOR, "boxDim", AT_LEAST, .elements = EVERY_ELEMENT, .bound = 1},
    {TENSOR, "boxDim", AT_MOST, .elements = EVERY_ELEMENT, .bound = 256,
     .help = "load a larger tile in several copies"},
    {TENSOR, "boxDim", EXACTLY, .bound_for = padded_box, .elements = FIRST_ELEMENT,
     .why = "for this packed type"},
    {TENSOR, "boxDim", MULTIPLE_OF, .bound_for = box_step, .elements = FIRST_ELEMENT,
     .why = "so that the box's rows are a multiple of 16 bytes"},
    {TENSOR, "boxDim", AT_MOST, .bound_for = swizzled_box, .elements = FIRST_ELEMENT,
     .why = "so that a row of the box fits the swizzle's span",
     .help = "or use a wider swizzle, or none"},
    {TENSOR, "channelsPerPixel", AT_MOST, .bound = 256},
    {TENSOR, "channelsPerPixel", EXACTLY, .bound_for = padded_box, .why = "for this packed type"},
    {TENSOR, "channelsPerPixel", AT_MOST, .bound_for = swizzled_box,
     .why = "so that a row of the box fits the swizzle's span",
     .help = "or use a wider swizzle, or none"},
    {TENSOR, "pixelsPerColumn", AT_MOST, .bound_for = most_pixels},
    {TENSOR, "pixelBoxLowerCorner", AT_LEAST, .elements = EVERY_ELEMENT,
     .bound_for = least_corner, .why = "at this rank"},
    {TENSOR, "pixelBoxLowerCorner", AT_MOST, .elements = EVERY_ELEMENT, .bound_for = most_corner,
     .why = "at this rank"},
    {TENSOR, "pixelBoxUpperCorner", AT_LEAST, .elements = EVERY_ELEMENT,
     .bound_for = least_corner, .why = "at this rank"},
    {TENSOR, "pixelBoxUpperCorner", AT_MOST, .elements = EVERY_ELEMENT, .bound_for = most_corner,
     .why = "at this rank"},
    {TENSOR, "pixelBoxLowerCornerWidth", AT_LEAST, .bound = -32768},
    {TENSOR, "pixelBoxLowerCornerWidth", AT_MOST, .bound = 32767},
    {TENSOR, "pixelBoxUpperCornerWidth", AT_LEAST, .bound = -32768},
    {TENSOR, "pixelBoxUpperCornerWidth", AT_MOST, .bound = 32767},
    {TENSOR, "elementStrides", AT_LEAST, .elements = EVERY_ELEMENT, .bound = 1,
     .help = "a stride of 1 takes every element"},
    {TENSOR, "elementStrides", AT_MOST, .elements = EVERY_ELEMENT, .bound = 8,
     .help = "these strides are in elements"},
    {TENSOR, "swizzle", EXACTLY, .bound_for = interleaved_swizzle,
     .why = "(CU_TENSOR_MAP_SWIZZLE_32B) with a 32-byte interleave"},
    {"cuTensorMapEncodeIm2colWide", "swizzle", AT_LEAST, .bound = 2,
     .why = "(CU_TENSOR_MAP_SWIZZLE_64B)"},
    {TENSOR, "interleave", EXACTLY, .bound_for = six_bit_interleave,
     .why = "(CU_TENSOR_MAP_INTERLEAVE_NONE) for this packed type"},
    {TENSOR, "oobFill", EXACTLY, .bound_for = integer_fill,
     .why = "(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) unless the type is a floating-point one"},

    {COPY, "srcMemoryType", AT_LEAST, .bound = MEMORY_HOST, .help = HELP_MEMORY_TYPE},
    {COPY, "dstMemoryType", AT_LEAST, .bound = MEMORY_HOST, .help = HELP_MEMORY_TYPE},
    {COPY, "srcMemoryType", AT_MOST, .bound = MEMORY_UNIFIED, .help = HELP_MEMORY_TYPE},
    {COPY, "dstMemoryType", AT_MOST, .bound = MEMORY_UNIFIED, .help = HELP_MEMORY_TYPE},
    {COPY, "srcHost", NOT_NULL, .bound_for = source_on_host, .help = HELP_ADDRESS},
    {COPY, "dstHost", NOT_NULL, .bound_for = target_on_host, .help = HELP_ADDRESS},
    {COPY, "srcDevice", NOT_NULL, .bound_for = source_on_gpu, .help = HELP_ADDRESS},
    {COPY, "dstDevice", NOT_NULL, .bound_for = target_on_gpu, .help = HELP_ADDRESS},
    {COPY, "srcPitch", AT_LEAST, .bound_for = source_row, .why = "to hold a row of the copy",
     .help = HELP_PITCH},
    {COPY, "dstPitch", AT_LEAST, .bound_for = target_row, .why = "to hold a row of the copy",
     .help = HELP_PITCH},
    {COPY, "srcHeight", AT_LEAST, .bound_for = source_rows, .why = "to hold a slice of the copy"},
    {COPY, "dstHeight", AT_LEAST, .bound_for = target_rows, .why = "to hold a slice of the copy"},
    {COPY, "attrsIdxs", EXACTLY, .bound = 0, .elements = FIRST_ELEMENT},

    {"cuMemsetD2D8*", "dstPitch", AT_LEAST, .bound_for = row_of_8, .why = "to hold a row"},
    {"cuMemsetD2D16*", "dstPitch", AT_LEAST, .bound_for = row_of_16, .why = "to hold a row",
     .help = HELP_PITCH},
    {"cuMemsetD2D32*", "dstPitch", AT_LEAST, .bound_for = row_of_32, .why = "to hold a row",
     .help = HELP_PITCH},
    {"cuMemsetD2D16*", "dstPitch", MULTIPLE_OF, .bound = 2},
    {"cuMemsetD2D32*", "dstPitch", MULTIPLE_OF, .bound = 4},
    {"cuMemset*D16*", "dstDevice", MULTIPLE_OF, .bound = 2},
    {"cuMemset*D32*", "dstDevice", MULTIPLE_OF, .bound = 4},
    {"cuGraph*MemsetNode*", "elementSize", DOUBLINGS_OF, .bound = 1},
    {"cuGraph*MemsetNode*", "pitch", AT_LEAST, .bound_for = node_row, .why = "to hold a row",
     .help = HELP_PITCH},

    {"cuGraph*KernelNode*", "gridDimX", AT_LEAST, .bound = 1},
    {"cuGraph*KernelNode*", "gridDimY", AT_LEAST, .bound = 1},
    {"cuGraph*KernelNode*", "gridDimZ", AT_LEAST, .bound = 1},
    {"cuGraph*KernelNode*", "blockDimX", AT_LEAST, .bound = 1},
    {"cuGraph*KernelNode*", "blockDimY", AT_LEAST, .bound = 1},
    {"cuGraph*KernelNode*", "blockDimZ", AT_LEAST, .bound = 1},
    {"cuGraph*KernelNode*", "blockDimX", AT_MOST, .bound_for = block_width,
     .why = "so that a block has at most 1024 threads"},

    {"cuMemAllocPitch*", "ElementSizeBytes", DOUBLINGS_OF, .bound = 4},
    {"cu*Array*Create*", "Width", AT_LEAST, .bound = 1},
    {"cu*Array*Create*", "NumChannels", DOUBLINGS_OF, .bound_for = plain_channels,
     .help = "pad three channels to four"},
    {"cuMemCreate", "type", AT_LEAST, .bound = 1, .why = "(CU_MEM_ALLOCATION_TYPE_PINNED)"},
    {"cuMemPoolCreate", "allocType", AT_LEAST, .bound = 1,
     .why = "(CU_MEM_ALLOCATION_TYPE_PINNED)"},
};
/* clang-format on */

static bool passes(enum test test, enum api_kind kind, uint64_t value, int64_t bound)
{
    bool is_signed = kind == KIND_SIGNED;
    switch (test) {
    case AT_LEAST:
        return is_signed ? (int64_t)value >= bound : value >= (uint64_t)bound;
    case AT_MOST:
        return is_signed ? (int64_t)value <= bound : value <= (uint64_t)bound;
    case EXACTLY:
        return value == (uint64_t)bound;
    case MULTIPLE_OF:
        return value % (uint64_t)bound == 0;
    case NOT_NULL:
        return value != 0;
    default:
        return value == (uint64_t)bound || value == (uint64_t)bound * 2 ||
               value == (uint64_t)bound * 4;
    }
}

static const char *describe_demand(struct arena *arena, enum test test, enum api_kind kind,
                                   int64_t bound)
{
    static const char *const phrases[] = {[AT_LEAST] = "at least ",
                                          [AT_MOST] = "at most ",
                                          [EXACTLY] = "",
                                          [MULTIPLE_OF] = "a multiple of "};
    if (test == NOT_NULL)
        return "set for this memory type";
    if (test == DOUBLINGS_OF)
        return arena_printf(arena, "%" PRId64 ", %" PRId64 " or %" PRId64, bound, bound * 2,
                            bound * 4);
    if (test == MULTIPLE_OF && kind == KIND_POINTER)
        return arena_printf(arena, "aligned to %" PRId64 " bytes", bound);
    return arena_printf(arena, "%s%" PRId64, phrases[test], bound);
}

static const char *describe_name(struct arena *arena, const struct call_argument *argument,
                                 uint32_t index)
{
    if (argument->is_array)
        return arena_printf(arena, "%s[%u]", argument->parameter, index);
    return argument->field ? argument->field : argument->parameter;
}

static void report_broken(struct finding *finding, const struct limit *limit, int64_t bound,
                          const struct call_argument *argument, uint32_t index, bool is_first)
{
    struct arena *arena = finding->arena;
    uint64_t value = argument->values.data[index];
    const char *name = describe_name(arena, argument, index);
    const char *shown = call_value_describe(arena, argument->kind, value);
    const char *demand = describe_demand(arena, limit->test, argument->kind, bound);
    const char *sentence = arena_printf(arena, "%s is %s, and must be %s%s%s", name, shown, demand,
                                        limit->why ? " " : "", limit->why ? limit->why : "");
    if (is_first) {
        finding_title(finding, "%s: %s", finding->title, sentence);
        finding_detail(finding, "argument", name);
        finding_detail(finding, "value", shown);
        finding_detail(finding, "must_be", demand);
    } else {
        finding_note(finding, "also, %s", sentence);
    }
    if (limit->test == MULTIPLE_OF && argument->kind != KIND_POINTER)
        demand = arena_printf(arena, "%" PRIu64, value - value % (uint64_t)bound + (uint64_t)bound);
    finding_help(finding, "%s %s%s%s%s%s", limit->test == NOT_NULL ? "set" : "make", name,
                 limit->test == NOT_NULL ? "" : " ", limit->test == NOT_NULL ? "" : demand,
                 limit->help ? "; " : "", limit->help ? limit->help : "");
}

bool finding_name_broken_limits(struct finding *finding, const char *call,
                                const GPtrArray *arguments)
{
    const struct call_argument *blamed = NULL;
    unsigned count = 0;
    for (const struct limit *limit = limits;
         limit < limits + G_N_ELEMENTS(limits) && count < BROKEN_LIMITS_SHOWN; limit++) {
        const struct call_argument *argument =
            fnmatch(limit->calls, call, 0) == 0 ? call_argument_find(arguments, limit->name) : NULL;
        /* Of an array that could not be read there is only the address. */
        if (!argument || (limit->elements != NO_ARRAY && !argument->is_array) || argument == blamed)
            continue;
        int64_t bound = limit->bound_for ? limit->bound_for(arguments) : limit->bound;
        uint32_t end = limit->elements == FIRST_ELEMENT ? 1 : argument->values.count, index = 0;
        while (bound != NO_BOUND && index < end &&
               passes(limit->test, argument->kind, argument->values.data[index], bound))
            index++;
        if (bound == NO_BOUND || index == end)
            continue;
        report_broken(finding, limit, bound, argument, index, count == 0);
        blamed = argument;
        count++;
    }
    return count;
}
