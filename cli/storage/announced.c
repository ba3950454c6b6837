#include "cli/storage/announced.h"

#include "common/json.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int file = -1;

void announced_init(void)
{
    file = memfd_create("cutrace-announced", MFD_CLOEXEC);
}

/* Unlike flock, this excludes processes that share a descriptor. It covers the first byte. */
static void set_lock(short type)
{
    fcntl(file, F_SETLKW, &(struct flock){.l_type = type, .l_len = 1});
}

void announced_lock(void)
{
    set_lock(F_WRLCK);
}

void announced_unlock(void)
{
    set_lock(F_UNLCK);
}

pid_t announced_fork_analysis(void)
{
    pid_t pid = fork();
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

void announced_end_analysis(pid_t analysis)
{
    announced_lock();
    kill(analysis, SIGKILL);
    waitpid(analysis, NULL, 0);
    announced_unlock();
}

static json_t *load(void)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *text = g_malloc((size_t)MAX(size, 0));
    json_t *list = size > 0 && pread(file, text, (size_t)size, 0) == size
                       ? json_loadb(text, (size_t)size, JSON_DISABLE_EOF_CHECK, NULL)
                       : NULL;
    g_free(text);
    return list ? list : json_object();
}

void announced_add(const struct finding *finding, const char *text)
{
    json_auto_t *list = load();
    json_object_set_new(
        list, finding->fingerprint,
        json_pack("{sI so}", "count", (json_int_t)finding->count, "text", json_text_or_null(text)));
    /* If this fails, the finding is only printed again. */
    char *stored = json_dumps(list, JSON_COMPACT);
    if (stored && pwrite(file, stored, strlen(stored), 0) < 0)
        perror("cutrace: cannot note what has been reported");
    free(stored);
}

uint64_t announced_count(const struct finding *finding)
{
    json_auto_t *list = load();
    return (uint64_t)json_integer_value(
        json_object_get(json_object_get(list, finding->fingerprint), "count"));
}

GHashTable *announced_texts(void)
{
    GHashTable *texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    json_auto_t *list = load();
    const char *fingerprint;
    json_t *entry;
    json_object_foreach(list, fingerprint, entry) if (*json_text_at(entry, "text"))
        g_hash_table_insert(texts, g_strdup(fingerprint), g_strdup(json_text_at(entry, "text")));
    return texts;
}
