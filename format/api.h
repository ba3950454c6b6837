/* The driver API as a table, generated from cuda.h and format/api.def. */
#ifndef CUTRACE_FORMAT_API_H
#define CUTRACE_FORMAT_API_H

#include <stdbool.h>
#include <stdint.h>

#include "api_ids.h" /* enum api_id: API_cuInit, ..., API_COUNT */

/* Never stored in a trace, which names functions instead. */
enum api_role {
    ROLE_OTHER,  /* changes state that needs no tracking */
    ROLE_GETTER, /* only counted when it succeeds */
    ROLE_UNHOOKED,
    ROLE_UNKNOWN,      /* newer than the headers, or than api.def */
    ROLE_UNKNOWN_WORK, /* likewise, and its name suggests GPU work */
    ROLE_PROC_ADDRESS,
    ROLE_INIT,
    ROLE_CTX_CREATE,
    ROLE_CTX_DESTROY,
    ROLE_CTX_RESET,
    ROLE_CTX_RELEASE,
    ROLE_CTX_SET_LIMIT,
    ROLE_LOAD_FILE,
    ROLE_LOAD_DATA,
    ROLE_LINK_DATA,
    ROLE_LINK_FILE,
    ROLE_UNLOAD,
    ROLE_GET_MODULE,
    ROLE_GET_FUNCTION,
    ROLE_KERNEL_FUNCTION,
    ROLE_GET_GLOBAL,
    ROLE_LAUNCH,
    ROLE_LAUNCH_EX,
    ROLE_LAUNCH_MULTI,
    ROLE_LAUNCH_OLD,
    ROLE_GRAPH_LAUNCH,
    ROLE_GRAPH_ADD_NODE,
    ROLE_GRAPH_SET_NODE,
    ROLE_GRAPH_CLONE,
    ROLE_GRAPH_DESTROY,
    ROLE_GRAPH_RELEASE, /* of a user object */
    ROLE_EXEC_CREATE,   /* executable graphs */
    ROLE_EXEC_UPDATE,
    ROLE_EXEC_SET_NODE,
    ROLE_EXEC_UPLOAD,
    ROLE_EXEC_DESTROY,
    ROLE_COPY, /* copies and fills */
    ROLE_WAIT_EVENT,
    ROLE_WAIT_VALUE,
    ROLE_HOST_FUNCTION,
    ROLE_EVENT_RECORD,
    ROLE_EVENT_FORGET,
    ROLE_EVENT_IN_GRAPH,
    ROLE_SYNC_CONTEXT,
    ROLE_SYNC_STREAM,
    ROLE_SYNC_EVENT,
    ROLE_STREAM_CREATE,
    ROLE_STREAM_DESTROY,
    ROLE_CAPTURE_BEGIN,
    ROLE_CAPTURE_END,
    ROLE_ALLOC,
    ROLE_ALLOC_PITCH,
    ROLE_ALLOC_MANAGED,
    ROLE_ALLOC_ASYNC,
    ROLE_ALLOC_HOST,
    ROLE_HOST_REGISTER,
    ROLE_MEM_CREATE,
    ROLE_MEM_MAP,
    ROLE_IPC_OPEN,
    ROLE_FREE,
    ROLE_MEM_UNMAP,
    ROLE_COUNT
};

enum api_flag {
    API_RELEASES = 1,   /* gives something back, as clean-up code does */
    API_POLLS = 2,      /* only counted when it returns "done" or "not ready" */
    API_PER_THREAD = 4, /* its null stream is the per-thread default stream */
    API_DESTROYS = 8,   /* the stream, event or context that is its first argument */
};

enum api_kind { KIND_UNSIGNED, KIND_SIGNED, KIND_POINTER, KIND_OPAQUE /* recorded as 0 */ };

struct api_param {
    const char *name;
    enum api_kind kind;
};

/* Each name is a relocation in every process, and the preloaded object needs none of them. */
#ifdef API_WITHOUT_PARAMS
#define API_PARAMS(...) 0
#else
#define API_PARAMS(...) ((const struct api_param[]){__VA_ARGS__})
#endif

#define API_NO_ARG (-1)

struct api {
    const char *name;
    const struct api_param *params; /* NULL in the preloaded object */
    uint8_t param_count;
    uint8_t role;
    uint8_t flags;
    /* Positions of the arguments that handlers share, or API_NO_ARG. */
    int8_t stream, event, destination, source, size, capture_mode, kernel_node, output;
    uint16_t handles; /* a bit for each argument that is a handle of some handle_kind */
    uint8_t makes;    /* the handle_kind that it stores through `output` */
};

struct api_error {
    int code;
    const char *name;
};

extern const struct api api_table[API_COUNT]; /* sorted by name */
extern const struct api_error api_errors[API_ERROR_COUNT];

/* NULL for a function or code that the headers did not have. */
const struct api *api_find(const char *name);
const char *api_error_name(int code);

/* The length of a function's name without its _vN, _ptsz or _ptds suffixes. */
int api_stem_length(const char *name);

/* A sync, or a poll of a stream or an event. */
static inline bool api_role_syncs(enum api_role role)
{
    return role == ROLE_SYNC_CONTEXT || role == ROLE_SYNC_STREAM || role == ROLE_SYNC_EVENT;
}

/* Of a kernel, not of a graph. */
static inline bool api_role_launches(enum api_role role)
{
    return role == ROLE_LAUNCH || role == ROLE_LAUNCH_EX || role == ROLE_LAUNCH_MULTI ||
           role == ROLE_LAUNCH_OLD;
}

/* Takes new memory, as opposed to mapping or registering what is there. */
static inline bool api_role_allocates(enum api_role role)
{
    return role == ROLE_ALLOC || role == ROLE_ALLOC_PITCH || role == ROLE_ALLOC_MANAGED ||
           role == ROLE_ALLOC_ASYNC || role == ROLE_ALLOC_HOST || role == ROLE_MEM_CREATE;
}

/* May load device code. With lazy loading, so may a search for a function. */
static inline bool api_role_loads(enum api_role role)
{
    return role == ROLE_LOAD_FILE || role == ROLE_LOAD_DATA || role == ROLE_LINK_DATA ||
           role == ROLE_LINK_FILE || role == ROLE_GET_MODULE || role == ROLE_GET_FUNCTION ||
           role == ROLE_KERNEL_FUNCTION;
}

/* Whether the error leaves its context unusable. */
bool api_error_is_sticky(int code);

#endif
