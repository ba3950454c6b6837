/* The events for the CUDA runtime and CUPTI. The conventions are those of events.h. */
#ifndef CUTRACE_FORMAT_EVENTS_RUNTIME_H
#define CUTRACE_FORMAT_EVENTS_RUNTIME_H

/* It lies beside the recorder. NVTX loads it too, by this variable. */
#define CUPTI_TRACER_FILE "libcutrace-cupti.so"
#define ENV_NVTX "NVTX_INJECTION64_PATH"

enum cupti_state {
    CUPTI_ATTACHED,
    CUPTI_MISSING,     /* no CUPTI that suits; `detail` says where it was sought */
    CUPTI_UNUSABLE,    /* `detail` is the loader's message, or the call that returned `code` */
    CUPTI_STAYED_OUT,  /* `detail` says for what */
    CUPTI_HANDED_OVER, /* `detail` is the program's call */
    CUPTI_NO_TIMES,    /* attached, but `detail` returned `code` */
};

/* Who had CUPTI when one of the program's calls into it failed. */
enum cupti_holder { HOLDER_UNKNOWN, HOLDER_CUTRACE, HOLDER_PROGRAM, HOLDER_TOOL };

enum range_edge { RANGE_PUSH, RANGE_POP, RANGE_START, RANGE_END };

/* clang-format off */

/* A runtime that is linked into the file at `path`, or else into the executable, has started. */
#define FIELDS_static_runtime(F) F(STR, path)
/* Written if the CUPTI tracer was wanted. `path` is the copy of CUPTI, and `insists` is --cupti on. */
#define FIELDS_tracer(F) F(U32, state) F(U32, insists) F(STR, path) F(I32, code) F(STR, detail)
/*
 * A failing call of the CUDA runtime. It shares ids, `error_count` and `retry` with the driver's
 * errors. `cause` is the last of those during the call. `device` is the number asked for, if
 * `has_device`; `kernel` is a launch's symbol, and its geometry is known if `has_geometry`.
 * `function` is the address that the launch was given, and `args` are a copy's, up to its kind.
 */
#define FIELDS_runtime_error(F) F(U32, id) F(STR, call) F(I32, code) F(U32, cause) F(U32, stack) \
    F(U32, has_device) F(I32, device) F(STR, kernel) F(U32, has_geometry) GEOMETRY(F) \
    F(STR, log) F(STR, range) F(U32, after_snapshot) F(U32, exiting) F(HEX, function) \
    F(WORDS, args) F(U64, launches)
/*
 * A failing call of the program's into the CUPTI at `path`, counted likewise. `holder_name` is the
 * call with which the program took the copy at `holder_path`, or what gave a tool away.
 */
#define FIELDS_cupti_error(F) F(U32, id) F(STR, call) F(I32, code) F(STR, path) F(U32, stack) \
    F(U32, holder) F(STR, holder_name) F(STR, holder_path) F(U32, holder_stack)
/* The driver complained outside any public call, as it does for the runtime's private ones. */
#define FIELDS_stray_log(F) F(STR, log)

#define RUNTIME_EVENTS(E) E(static_runtime) E(tracer) E(runtime_error) E(cupti_error) E(stray_log)

/* A runtime call that failed. */
#define FIELDS_runtime_call(F) F(STR, call) F(I32, result) F(U32, stack)
/* An NVTX range begins or ends. `id` pairs a start with its end. */
#define FIELDS_range(F) F(U32, edge) F(U64, id) F(STR, name)
/* A kernel ran, as CUPTI tells later. `driver_stream` is CUPTI's number, not the recorder's. */
#define FIELDS_kernel_time(F) F(STR, name) F(U64, start) F(U64, end) F(U32, device) \
    F(U32, driver_stream)

#define RUNTIME_FLOW_EVENTS(E) E(runtime_call) E(range) E(kernel_time)

/* clang-format on */

#endif
