/* The events for calls into other libraries. The conventions are those of events.h. */
#ifndef CUTRACE_FORMAT_EVENTS_LIBRARIES_H
#define CUTRACE_FORMAT_EVENTS_LIBRARIES_H

enum library_kind { LIBRARY_NVVM, LIBRARY_NVRTC, LIBRARY_JITLINK, LIBRARY_NVML, LIBRARY_KINDS };

/* clang-format off */

/*
 * The first failure with this call, code, stack and log. A `code` of 0 is NVML's "not available" in
 * place of a process's memory. `path` is the library as the loader found it and `file` has links
 * resolved. `release` is 13000 for CUDA 13.0, or 0. `options` is NUL-separated, and `log` lacks the
 * lines that quote the source. NVRTC has the `archs` that it accepts, and in `builtins` the file of
 * that name beside it, if there is one.
 */
#define FIELDS_tool_error(F) F(U32, id) F(U32, tool) F(STR, call) F(I32, code) F(STR, path) \
    F(STR, file) F(I32, release) F(BYTES, options) F(STR, log) F(WORDS, archs) F(STR, builtins) \
    F(U32, stack) F(U64, launches)
/* How often it has come so far, and whether such a call has succeeded since the last time. */
#define FIELDS_tool_status(F) F(U32, error) F(U64, count) F(U32, recovered)

/*
 * Follows the `error` with the same code, stack and image. `options` are the program's JIT options
 * as pairs of option and value, and `log` is from its own error buffer.
 */
#define FIELDS_jit_error(F) F(I32, code) F(U32, stack) F(U32, image) F(WORDS, options) F(STR, log)

/*
 * The machine, when a result pointed at the set-up. `driver_file` has links resolved. `module` is
 * the kernel module's version and `module_source` where that was read. `gpus` counts those that the
 * module lists, `gpu_files` those in /dev. `visible` is CUDA_VISIBLE_DEVICES, if `has_visible`.
 */
#define FIELDS_machine(F) F(STR, driver_path) F(STR, driver_file) F(I32, driver_version) \
    F(STR, module) F(STR, module_source) F(U32, gpus) F(U32, gpu_files) \
    F(U32, has_visible) F(STR, visible)
/*
 * Code for a later major release than the driver's looked at the driver. `wanted` is from the
 * runtime's soname if `is_runtime`, else a version that was passed to cuGetProcAddress.
 */
#define FIELDS_newer_client(F) F(I32, wanted) F(U32, is_runtime) F(STR, path) F(U32, stack)

/*
 * A failing call of cuBLAS, cuDNN or their kin. It shares ids, `error_count`, `retry` and
 * `error_passed` with the driver's errors, and `cause` is the last of those during the call.
 * `arguments` has a line "name=value" for each, if `is_declared` in the headers of the build.
 * `status` is the name of `code`, or empty. `reason` is in the library's words, which were not
 * asked for if `has_own_log`.
 */
#define FIELDS_math_error(F) F(U32, id) F(STR, call) F(I32, code) F(STR, status) F(STR, path) \
    F(U32, is_declared) F(STR, arguments) F(STR, reason) F(U32, has_own_log) F(U32, cause) \
    F(U32, stack) F(U32, after_snapshot) F(U32, exiting) F(U64, launches)

/*
 * What its thread then did with the `argument` that such a call was to fill. See math_watch.c.
 * `kernel` is 0 for a copy.
 */
#define FIELDS_math_output(F) F(U32, error) F(STR, argument) F(U32, kernel) F(U32, stack)
/* After that event, other work may have filled it after all. */
#define FIELDS_math_output_filled(F) F(U32, error)

#define LIBRARY_EVENTS(E) E(tool_error) E(tool_status) E(jit_error) E(machine) E(newer_client) \
    E(math_error) E(math_output) E(math_output_filled)

/* clang-format on */

#endif
