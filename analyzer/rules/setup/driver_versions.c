/* Words about the driver's libraries and the kernel module that they must agree with. */
#include <string.h>

#include "analyzer/libraries/libraries.h"
#include "analyzer/rules/setup/library_advice.h"
#include "analyzer/rules/setup/library_errors.h"
#include "common/text.h"

const struct event_machine *machine_at(const struct process *process, uint64_t time)
{
    const struct event_machine *machine = NULL;
    FOR_EACH (const struct event, event, process_events(process, EVENT_machine)) {
        machine = &event->as.machine;
        if (event->time >= time)
            break;
    }
    return machine;
}

const char *driver_file_version(const char *file)
{
    const char *suffix = strstr(file_name(file), ".so.");
    return suffix && strspn(suffix + 4, "0123456789") >= 3 ? suffix + 4 : "";
}

void finding_note_driver_versions(struct finding *finding, const char *file,
                                  const struct event_machine *machine)
{
    const char *version = driver_file_version(file);
    if (*file) {
        finding_note(finding, "the library is %s%s%s", file, *version ? ", version " : "", version);
        finding_detail(finding, "path", file);
    }
    if (*version)
        finding_detail(finding, "library_version", version);
    if (machine && *machine->module) {
        finding_note(finding, "the kernel module is version %s, says %s", machine->module,
                     machine->module_source);
        finding_detail(finding, "module_version", machine->module);
    } else {
        finding_note(finding, "the kernel module's version is unknown: "
                              "/proc/driver/nvidia/version could not be read");
    }
}

static bool is_same_folder(const char *a, const char *b)
{
    g_autofree char *first = g_canonicalize_filename(a, "/nowhere");
    g_autofree char *second = g_canonicalize_filename(b, "/nowhere");
    return strcmp(first, second) == 0;
}

bool finding_help_drop_folder(struct finding *finding, const char *family, const char *path)
{
    const struct library_choice *choice = libraries_choice(finding->process, family, path);
    const char *search =
        choice ? choice->library_path : process_variable(finding->process, "LD_LIBRARY_PATH");
    g_autofree char *folder = g_path_get_dirname(path);
    g_auto(GStrv) entries = g_strsplit_set(search ? search : "", ":;", -1);
    g_autoptr(GString) rest = g_string_new(NULL);
    bool listed = false;
    for (char **entry = entries; *entry; entry++) {
        if (is_same_folder(*entry, folder))
            listed = true;
        else if (**entry)
            g_string_append_printf(rest, "%s%s", rest->len ? ":" : "", *entry);
    }
    if (listed)
        finding_help(finding, "take its folder off the search path: %s%s",
                     rest->len ? "export LD_LIBRARY_PATH=" : "unset LD_LIBRARY_PATH",
                     rest->len ? finding_keep(finding, format_word(rest->str)) : "");
    return listed;
}

void finding_help_match_module(struct finding *finding, const char *family, const char *path,
                               const char *file, const struct event_machine *machine)
{
    const struct library_choice *choice = libraries_choice(finding->process, family, path);
    const char *module = machine ? machine->module : "";
    if (choice && *module) {
        FOR_EACH (const struct library_copy, copy, choice->others) {
            if (!copy->stub && (strcmp(copy->version, module) == 0 ||
                                strcmp(driver_file_version(copy->path), module) == 0)) {
                finding_help_prefer(finding, choice, copy);
                return;
            }
        }
    }
    if (strstr(file, "compat")) {
        if (!finding_help_drop_folder(finding, family, path))
            finding_help(finding, "remove the cuda-compat package and run ldconfig, so that the "
                                  "driver's own library is found");
        return;
    }
    if (library_version_compare(driver_file_version(file), module) >= 0)
        finding_help(finding, "if the driver was updated since the machine started, reboot");
    finding_help(finding, "use the library that came with %s%s, and remove any other copy",
                 *module ? "driver " : "the kernel module", module);
}
