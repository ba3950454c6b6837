/* Error names and the driver's log. */
#include "tests/fakes/cuda/api.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LOG_LINES 100
#define LINE_BYTES 256

#define PLAIN(name)                                                                                \
    {                                                                                              \
        "CUDA_ERROR_" #name, CUDA_ERROR_##name, false                                              \
    }
#define STICKY(name)                                                                               \
    {                                                                                              \
        "CUDA_ERROR_" #name, CUDA_ERROR_##name, true                                               \
    }
static const struct error {
    const char *name;
    CUresult code;
    bool sticky;
} errors[] = {
    {"CUDA_SUCCESS", CUDA_SUCCESS, false},
    PLAIN(INVALID_VALUE),
    PLAIN(OUT_OF_MEMORY),
    PLAIN(NOT_INITIALIZED),
    PLAIN(DEINITIALIZED),
    PLAIN(STUB_LIBRARY),
    PLAIN(DEVICE_UNAVAILABLE),
    PLAIN(NO_DEVICE),
    PLAIN(INVALID_DEVICE),
    PLAIN(INVALID_IMAGE),
    PLAIN(INVALID_CONTEXT),
    PLAIN(NO_BINARY_FOR_GPU),
    PLAIN(ECC_UNCORRECTABLE),
    PLAIN(INVALID_PTX),
    PLAIN(NVLINK_UNCORRECTABLE),
    PLAIN(UNSUPPORTED_PTX_VERSION),
    PLAIN(FILE_NOT_FOUND),
    PLAIN(OPERATING_SYSTEM),
    PLAIN(INVALID_HANDLE),
    PLAIN(ILLEGAL_STATE),
    PLAIN(NOT_FOUND),
    PLAIN(NOT_READY),
    PLAIN(LAUNCH_OUT_OF_RESOURCES),
    PLAIN(CONTEXT_IS_DESTROYED),
    PLAIN(HOST_MEMORY_ALREADY_REGISTERED),
    PLAIN(HOST_MEMORY_NOT_REGISTERED),
    PLAIN(COOPERATIVE_LAUNCH_TOO_LARGE),
    PLAIN(NOT_PERMITTED),
    PLAIN(NOT_SUPPORTED),
    PLAIN(SYSTEM_DRIVER_MISMATCH),
    PLAIN(COMPAT_NOT_SUPPORTED_ON_DEVICE),
    PLAIN(STREAM_CAPTURE_UNSUPPORTED),
    PLAIN(STREAM_CAPTURE_INVALIDATED),
    PLAIN(STREAM_CAPTURE_MERGE),
    PLAIN(STREAM_CAPTURE_UNMATCHED),
    PLAIN(STREAM_CAPTURE_UNJOINED),
    PLAIN(STREAM_CAPTURE_ISOLATION),
    PLAIN(STREAM_CAPTURE_IMPLICIT),
    PLAIN(CAPTURED_EVENT),
    PLAIN(STREAM_CAPTURE_WRONG_THREAD),
    PLAIN(GRAPH_EXEC_UPDATE_FAILURE),
    PLAIN(INVALID_CLUSTER_SIZE),
    PLAIN(UNKNOWN),
    STICKY(CONTAINED),
    STICKY(ILLEGAL_ADDRESS),
    STICKY(LAUNCH_TIMEOUT),
    STICKY(ASSERT),
    STICKY(HARDWARE_STACK_ERROR),
    STICKY(ILLEGAL_INSTRUCTION),
    STICKY(MISALIGNED_ADDRESS),
    STICKY(INVALID_ADDRESS_SPACE),
    STICKY(INVALID_PC),
    STICKY(LAUNCH_FAILED),
    STICKY(TENSOR_MEMORY_LEAK),
    STICKY(MPS_CLIENT_TERMINATED),
    STICKY(EXTERNAL_DEVICE),
};

static char lines[LOG_LINES][LINE_BYTES];
static CUlogIterator line_count;
static struct CUlogsCallbackEntry_st {
    CUlogsCallback function;
    void *data;
} callbacks[8];

static const struct error *error_find(CUresult code)
{
    for (size_t i = 0; i < COUNT(errors); i++)
        if (errors[i].code == code)
            return &errors[i];
    return NULL;
}

const char *error_name(CUresult code)
{
    const struct error *error = error_find(code);
    return error ? error->name : NULL;
}

bool error_is_sticky(CUresult code)
{
    const struct error *error = error_find(code);
    /* Broken hardware takes the context with it too. */
    return (error && error->sticky) || code == CUDA_ERROR_ECC_UNCORRECTABLE ||
           code == CUDA_ERROR_NVLINK_UNCORRECTABLE;
}

API(cuGetErrorName, CUresult code, const char **name)
{
    REQUIRE(name);
    *name = error_name(code);
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

API(cuGetErrorString, CUresult code, const char **text)
{
    return cuGetErrorName(code, text);
}

/* The real driver writes each line with one vfprintf of "%s". */
static void print_to_log_file(const char *format, ...)
{
    const char *path = getenv("CUDA_LOG_FILE");
    FILE *file = path ? fopen(path, "ae") : NULL;
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    int (*volatile print)(FILE *, const char *, va_list) = vfprintf; /* never a fortified twin */
    print(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static void log_line(char *message)
{
    struct timespec now;
    struct tm clock;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &clock);
    snprintf(lines[line_count++ % LOG_LINES], LINE_BYTES,
             "[%02d:%02d:%02d.%03d][%lu][CUDA][E] %.180s\n", clock.tm_hour, clock.tm_min,
             clock.tm_sec, (int)(now.tv_nsec / 1000000), (unsigned long)pthread_self(), message);
    print_to_log_file("%s", lines[(line_count - 1) % LOG_LINES]);
    for (size_t i = 0; i < COUNT(callbacks); i++)
        if (callbacks[i].function)
            callbacks[i].function(callbacks[i].data, CU_LOG_LEVEL_ERROR, message, strlen(message));
}

void log_failure(CUresult code, const char *format, ...)
{
    char message[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_line(message);
    snprintf(message, sizeof message, "Returning %d (%s) from %s", code, error_name(code),
             current_call);
    log_line(message);
}

API_SINCE(12090, cuLogsRegisterCallback, CUlogsCallback function, void *data,
          CUlogsCallbackHandle *handle)
{
    ENTER(BEFORE_INIT);
    REQUIRE(function);
    for (size_t i = 0; i < COUNT(callbacks); i++) {
        if (callbacks[i].function)
            continue;
        callbacks[i] = (struct CUlogsCallbackEntry_st){function, data};
        if (handle)
            *handle = &callbacks[i];
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

API_SINCE(12090, cuLogsUnregisterCallback, CUlogsCallbackHandle handle)
{
    ENTER(BEFORE_INIT);
    REQUIRE(handle && handle->function);
    handle->function = NULL;
    return CUDA_SUCCESS;
}

API_SINCE(12090, cuLogsCurrent, CUlogIterator *iterator, unsigned flags)
{
    ENTER(BEFORE_INIT);
    REQUIRE(iterator && flags == 0);
    *iterator = line_count;
    return CUDA_SUCCESS;
}

/* The newest lines since the iterator that fit. Returns their length. */
static size_t dump(CUlogIterator *iterator, char *buffer, size_t size)
{
    CUlogIterator oldest = iterator ? *iterator : 0;
    CUlogIterator first = line_count;
    size_t length = 0;
    while (first > oldest && line_count - first < LOG_LINES &&
           length + strlen(lines[(first - 1) % LOG_LINES]) < size)
        length += strlen(lines[--first % LOG_LINES]);
    *buffer = '\0';
    for (; first < line_count; first++)
        buffer = stpcpy(buffer, lines[first % LOG_LINES]);
    if (iterator)
        *iterator = line_count;
    return length;
}

API_SINCE(12090, cuLogsDumpToMemory, CUlogIterator *iterator, char *buffer, size_t *size,
          unsigned flags)
{
    ENTER(BEFORE_INIT);
    REQUIRE(buffer && size && *size && flags == 0);
    *size = dump(iterator, buffer, *size);
    return CUDA_SUCCESS;
}

API_SINCE(12090, cuLogsDumpToFile, CUlogIterator *iterator, const char *path, unsigned flags)
{
    ENTER(BEFORE_INIT);
    REQUIRE(path && flags == 0);
    FILE *file = fopen(path, "we");
    if (!file)
        return CUDA_ERROR_OPERATING_SYSTEM;
    char text[sizeof lines];
    fwrite(text, 1, dump(iterator, text, sizeof text), file);
    return fclose(file) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}
