#include "preload/recorder/libraries/math_arguments.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format/math_api.h"
#include "preload/recorder/dispatch.h"
#include "preload/recorder/map.h"

#define NAME_SIZE 96
#define DIMENSIONS_MAX 8
/* No descriptor is smaller, and the libraries only check that one is not null. */
#define DESCRIPTOR_SIZE 64

struct writer {
    const struct math_result *told;
    struct math_description *out;
};

/* ---- The declarations ---- */

/* The rest of the line that begins with that name, from its first space. Or NULL. */
static const char *declaration_of(const char *name)
{
    char key[NAME_SIZE + 2];
    int length = snprintf(key, sizeof key, "\n%s ", name);
    const char *found = strstr(math_declarations, key);
    return found ? found + length - 1 : NULL;
}

struct pair {
    char left[NAME_SIZE], right[NAME_SIZE];
};

/* Reads " left:right", and returns what follows it. NULL at the end of the line. */
static const char *next_pair(const char *at, struct pair *pair)
{
    if (!at || at[1] == '\n')
        return NULL;
    const char *colon = strchr(at, ':'), *end = strchr(colon, ' ');
    snprintf(pair->left, NAME_SIZE, "%.*s", (int)(colon - at - 1), at + 1);
    snprintf(pair->right, NAME_SIZE, "%.*s", (int)(end - colon - 1), colon + 1);
    return end;
}

static bool find_constant(const char *values, int value, struct pair *pair)
{
    while ((values = next_pair(values, pair)))
        if ((int)strtol(pair->left, NULL, 10) == value)
            return true;
    return false;
}

/* ---- Values ---- */

__attribute__((format(printf, 2, 3))) static void put(const struct writer *writer,
                                                      const char *format, ...)
{
    struct math_description *out = writer->out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->arguments + out->size, sizeof out->arguments - out->size, format, arguments);
    va_end(arguments);
    out->size += strlen(out->arguments + out->size);
}

static void put_constant(const struct writer *writer, const char *before, const char *type,
                         int value)
{
    struct pair constant;
    if (find_constant(declaration_of(type), value, &constant))
        put(writer, "%s%s", before, constant.right);
    else
        put(writer, "%s%d", before, value);
}

static void put_list(const struct writer *writer, const char *before, const int *values, int count)
{
    put(writer, "%s[", before);
    for (int i = 0; i < count && i < DIMENSIONS_MAX; i++)
        put(writer, "%s%d", i ? ", " : "", values[i]);
    put(writer, "%s]", count > DIMENSIONS_MAX ? ", ..." : "");
}

static bool put_array(const struct writer *writer, uint64_t address, int length, size_t width)
{
    union {
        int32_t narrow[DIMENSIONS_MAX];
        int64_t wide[DIMENSIONS_MAX];
    } values;
    size_t count = length < DIMENSIONS_MAX ? (size_t)length : DIMENSIONS_MAX;
    if (length <= 0 || safe_read(address, &values, count * width) != count * width)
        return false;
    for (size_t i = 0; i < count; i++)
        put(writer, "%s%" PRId64, i ? ", " : "[", width == 4 ? values.narrow[i] : values.wide[i]);
    put(writer, "%s]", length > DIMENSIONS_MAX ? ", ..." : "");
    return true;
}

/* ---- Descriptors, through the libraries' own getters ---- */

/* Each takes up to ten words. */
static bool ask(const struct writer *writer, const char *name, const void *const words[10])
{
    typedef const void *word;
    int (*get)(word, word, word, word, word, word, word, word, word, word) =
        writer->told->function(writer->told->copy, name);
    return get && get(words[0], words[1], words[2], words[3], words[4], words[5], words[6],
                      words[7], words[8], words[9]) == 0;
}

#define ASK(name, ...) ask(writer, name, (const void *[10]){__VA_ARGS__})
#define NUMBER(value) ((const void *)(uintptr_t)(value))
#define ASK_ATTRIBUTE(name, attribute, variable)                                                   \
    ASK(name, handle, NUMBER(attribute), &(variable), NUMBER(sizeof(variable)), &(size_t){0})

static bool put_matrix_layout(const struct writer *writer, void *handle)
{
    enum { TYPE, ORDER, ROWS, COLUMNS, LEADING, BATCH };
    static const char getter[] = "cublasLtMatrixLayoutGetAttribute";
    int32_t type = 0, order = 0, batch = 1;
    int64_t rows = 0, columns = 0, leading = 0;
    if (!ASK_ATTRIBUTE(getter, TYPE, type) || !ASK_ATTRIBUTE(getter, ORDER, order) ||
        !ASK_ATTRIBUTE(getter, ROWS, rows) || !ASK_ATTRIBUTE(getter, COLUMNS, columns) ||
        !ASK_ATTRIBUTE(getter, LEADING, leading) || !ASK_ATTRIBUTE(getter, BATCH, batch))
        return false;
    put(writer, "{%" PRId64 " x %" PRId64, rows, columns);
    put_constant(writer, " ", "cudaDataType", type);
    put(writer, ", ld %" PRId64, leading);
    if (order)
        put_constant(writer, ", ", "cublasLtOrder_t", order);
    if (batch != 1)
        put(writer, ", batch %d", batch);
    return true;
}

static bool put_matmul(const struct writer *writer, void *handle)
{
    enum { COMPUTE_TYPE = 0, TRANSA = 3, TRANSB = 4, EPILOGUE = 7, NO_EPILOGUE = 1 };
    static const char getter[] = "cublasLtMatmulDescGetAttribute";
    int32_t type = 0, a = 0, b = 0, epilogue = 0;
    if (!ASK_ATTRIBUTE(getter, COMPUTE_TYPE, type) || !ASK_ATTRIBUTE(getter, TRANSA, a) ||
        !ASK_ATTRIBUTE(getter, TRANSB, b) || !ASK_ATTRIBUTE(getter, EPILOGUE, epilogue))
        return false;
    put_constant(writer, "{", "cublasComputeType_t", type);
    put_constant(writer, ", transa ", "cublasOperation_t", a);
    put_constant(writer, ", transb ", "cublasOperation_t", b);
    if (epilogue != NO_EPILOGUE)
        put_constant(writer, ", ", "cublasLtEpilogue_t", epilogue);
    return true;
}

static bool is_packed(const int *sizes, const int *strides, int count)
{
    for (int64_t i = count - 1, stride = 1; i >= 0; stride *= sizes[i--])
        if (strides[i] != stride)
            return false;
    return true;
}

static bool put_tensor(const struct writer *writer, void *handle)
{
    int type = 0, count = 0, sizes[DIMENSIONS_MAX] = {0}, strides[DIMENSIONS_MAX] = {0};
    if (!ASK("cudnnGetTensorNdDescriptor", handle, NUMBER(DIMENSIONS_MAX), &type, &count, sizes,
             strides))
        return false;
    put_list(writer, "{", sizes, count);
    put_constant(writer, " ", "cudnnDataType_t", type);
    if (count <= DIMENSIONS_MAX && !is_packed(sizes, strides, count))
        put_list(writer, ", strides ", strides, count);
    return true;
}

static bool put_filter(const struct writer *writer, void *handle)
{
    int type = 0, format = 0, count = 0, sizes[DIMENSIONS_MAX] = {0};
    if (!ASK("cudnnGetFilterNdDescriptor", handle, NUMBER(DIMENSIONS_MAX), &type, &format, &count,
             sizes))
        return false;
    put_list(writer, "{", sizes, count);
    put_constant(writer, " ", "cudnnDataType_t", type);
    if (format)
        put_constant(writer, ", ", "cudnnTensorFormat_t", format);
    return true;
}

static bool put_convolution(const struct writer *writer, void *handle)
{
    int count = 0, mode = 0, type = 0, groups = 1;
    int pads[DIMENSIONS_MAX] = {0}, strides[DIMENSIONS_MAX] = {0}, dilations[DIMENSIONS_MAX] = {0};
    if (!ASK("cudnnGetConvolutionNdDescriptor", handle, NUMBER(DIMENSIONS_MAX - 2), &count, pads,
             strides, dilations, &mode, &type))
        return false;
    put_list(writer, "{padding ", pads, count);
    put_list(writer, ", stride ", strides, count);
    put_list(writer, ", dilation ", dilations, count);
    if (ASK("cudnnGetConvolutionGroupCount", handle, &groups) && groups != 1)
        put(writer, ", %d groups", groups);
    put_constant(writer, ", ", "cudnnDataType_t", type);
    return true;
}

static bool put_sequences(const struct writer *writer, void *handle)
{
    int type = 0, layout = 0, steps = 0, batch = 0, width = 0;
    if (!ASK("cudnnGetRNNDataDescriptor", handle, &type, &layout, &steps, &batch, &width))
        return false;
    put(writer, "{%d steps, batch %d, width %d", steps, batch, width);
    put_constant(writer, ", ", "cudnnDataType_t", type);
    return true;
}

static bool put_sparse_matrix(const struct writer *writer, void *handle)
{
    int64_t rows = 0, columns = 0, stored = 0;
    int format = 0;
    if (!ASK("cusparseSpMatGetSize", handle, &rows, &columns, &stored) ||
        !ASK("cusparseSpMatGetFormat", handle, &format))
        return false;
    put(writer, "{%" PRId64 " x %" PRId64 ", nnz %" PRId64, rows, columns, stored);
    put_constant(writer, ", ", "cusparseFormat_t", format);
    return true;
}

static bool put_dense_matrix(const struct writer *writer, void *handle)
{
    int64_t rows = 0, columns = 0, leading = 0;
    int type = 0, order = 0;
    if (!ASK("cusparseConstDnMatGet", handle, &rows, &columns, &leading, &(void *){NULL}, &type,
             &order))
        return false;
    put(writer, "{%" PRId64 " x %" PRId64, rows, columns);
    put_constant(writer, " ", "cudaDataType", type);
    put(writer, ", ld %" PRId64, leading);
    put_constant(writer, ", ", "cusparseOrder_t", order);
    return true;
}

static bool put_dense_vector(const struct writer *writer, void *handle)
{
    int64_t size = 0;
    int type = 0;
    if (!ASK("cusparseConstDnVecGet", handle, &size, &(void *){NULL}, &type))
        return false;
    put(writer, "{%" PRId64, size);
    put_constant(writer, " ", "cudaDataType", type);
    return true;
}

static bool put_descriptor(const struct writer *writer, const char *type, uint64_t handle)
{
    static const struct {
        const char *type_part;
        bool (*put)(const struct writer *writer, void *handle); /* all but the closing brace */
    } descriptors[] = {
        {"cublasLtMatrixLayout_t", put_matrix_layout},
        {"cublasLtMatmulDesc_t", put_matmul},
        {"cudnnTensorDescriptor_t", put_tensor},
        {"cudnnFilterDescriptor_t", put_filter},
        {"cudnnConvolutionDescriptor_t", put_convolution},
        {"cudnnRNNDataDescriptor_t", put_sequences},
        {"SpMatDescr_t", put_sparse_matrix},
        {"DnMatDescr_t", put_dense_matrix},
        {"DnVecDescr_t", put_dense_vector},
    };
    char start[DESCRIPTOR_SIZE];
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (!strstr(type, descriptors[i].type_part))
            continue;
        if (writer->told->has_own_log || safe_read(handle, start, sizeof start) != sizeof start ||
            !descriptors[i].put(writer, (void *)handle))
            return false;
        put(writer, "}");
        return true;
    }
    return false;
}

/* ---- The call ---- */

/* False if it is only an address. */
static bool put_value(const struct writer *writer, const char *type, uint64_t word, int length)
{
    if (strcmp(type, "int32") == 0 || strcmp(type, "length") == 0)
        put(writer, "%d", (int)word);
    else if (strcmp(type, "int64") == 0)
        put(writer, "%" PRId64, (int64_t)word);
    else if (strcmp(type, "char") == 0 && (char)word > ' ' && (char)word <= '~')
        put(writer, "'%c'", (char)word);
    else if (strcmp(type, "char") == 0)
        put(writer, "%d", (char)word);
    else if (strchr(type, '['))
        return put_array(writer, word, length, strcmp(type, "int32[]") == 0 ? 4 : 8);
    else if (strcmp(type, "pointer") != 0 && declaration_of(type))
        put_constant(writer, "", type, (int)word);
    else
        return put_descriptor(writer, type, word);
    return true;
}

static void note_operand(struct math_operands *operands, const struct pair *param, uint64_t word)
{
    if (word && strcmp(param->right, "input") == 0 &&
        operands->input_count < COUNT_OF(operands->inputs)) {
        operands->inputs[operands->input_count++] = word;
    } else if (strcmp(param->right, "output") == 0 && !operands->output) {
        operands->output = word;
        memccpy(operands->output_name, param->left, 0, sizeof operands->output_name - 1);
    }
}

static void put_arguments(const struct writer *writer, const char *params)
{
    const struct math_result *told = writer->told;
    struct math_description *out = writer->out;
    /* The descriptor that such a call was to fill holds nothing yet. */
    bool sets_first = strstr(told->symbol, "Set") && strstr(told->symbol, "Descriptor");
    struct pair param;
    int length = 0;
    for (unsigned i = 0; i < told->word_count && (params = next_pair(params, &param)); i++) {
        uint64_t word = told->words[i];
        if (strcmp(param.right, "length") == 0)
            length = (int)word;
        note_operand(&out->operands, &param, word);
        size_t start = out->size;
        put(writer, "%s=", param.left);
        bool is_value = !(sets_first && i == 0) && put_value(writer, param.right, word, length);
        if (!is_value && !word)
            put(writer, "NULL");
        out->hash = hash_text(out->hash, out->arguments + start);
        if (!is_value && word)
            put(writer, "%#" PRIx64, word);
        put(writer, "\n");
    }
}

/* The library knows the statuses of releases other than the headers'. */
static void name_status(const struct math_result *told, struct math_description *out)
{
    static const char *const getters[] = {"cublasGetStatusName", "cublasLtGetStatusName",
                                          "cudnnGetErrorString", "cusparseGetErrorName"};
    const struct math_library *library = math_library_of(told->symbol);
    struct pair constant;
    const char *name = NULL;
    if (library && find_constant(declaration_of(library->status_type), told->result, &constant))
        name = constant.right;
    for (size_t i = 0; !name && !told->has_own_log && i < COUNT_OF(getters); i++) {
        const char *(*get)(int) = told->function(told->copy, getters[i]);
        name = get ? get(told->result) : NULL;
    }
    snprintf(out->status, sizeof out->status, "%s",
             name && strncmp(name, "CU", 2) == 0 ? name : "");
}

void math_describe(const struct math_result *told, struct math_description *description)
{
    const char *params = declaration_of(told->symbol);
    *description = (struct math_description){.is_declared = params != NULL};
    name_status(told, description);
    struct writer writer = {told, description};
    put_arguments(&writer, params);
    if (*told->tensors)
        put(&writer, "tensors=%s\n", told->tensors);
    description->hash = hash_text(description->hash, told->tensors);
}
