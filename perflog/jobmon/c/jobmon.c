/* Handles, and the thread that commits them. See jobmon.h. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "jobmon.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "jobmon_table.h"

#include "jobmon_format.h"

#include "jobmon_files.h"

#include "jobmon_jobid.h"

enum { CONFIG, PROGRESS, ENV, KINDS };
enum { COMMIT_DELAY_MS = 500, PATIENCE_MS = 5000, THREAD_PATIENCE_MS = 20 };

static const char *const kind_names[KINDS] = {"config", "progress", "env"};

static const char *const allowed_prefixes[] = {
    "SLURM_", "PBS_", "LSB_", "FLUX_", "SGE_", "CUDA_VISIBLE_DEVICES",
    "OMP_", "GOMP_", "KMP_", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS",
    "OMPI_", "PMI_", "PMIX_", "I_MPI_", "MPICH_", "MV2_",
    "LOADEDMODULES", "MODULEPATH", "LMOD_VERSION", NULL};
static const char *const secret_words[] = {
    "TOKEN", "SECRET", "PASS", "KEY", "CRED", "JWT", "AUTH", "COOKIE", "EXPORT", NULL};

struct jobmon {
    jobmon *next;
    char *directory;
    char stem[MAX_STEM + 1];
    table pending[KINDS];
    jobmon_status refused;
};

/* One mutex guards every handle. fork() takes it too, so no child inherits a job's file lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static jobmon *open_jobs;
static int thread_runs;
static locale_t c_locale;

static void lock_all(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock_all(void)
{
    pthread_mutex_unlock(&mutex);
}

static void drop_pending(jobmon *job)
{
    for (int kind = 0; kind < KINDS; kind++)
        table_clear(&job->pending[kind]);
}

/* What could not be written stays pending. */
static jobmon_status write_pending(jobmon *job, int patience_ms)
{
    jobmon_status result = JOBMON_OK;
    locale_t before = uselocale(c_locale);
    for (int kind = 0; kind < KINDS; kind++) {
        table *updates = &job->pending[kind];
        jobmon_status status = JOBMON_OK;
        if (updates->count > 0)
            status = commit_file(job->directory, job->stem, kind_names[kind], updates, patience_ms,
                                 &job->refused);
        if (status == JOBMON_OK)
            table_clear(updates);
        else
            result = status;
    }
    uselocale(before);
    return result;
}

/* Returns whether anything is left. */
static int write_all(int patience_ms)
{
    int left = 0;
    for (jobmon *job = open_jobs; job; job = job->next)
        left |= write_pending(job, patience_ms) != JOBMON_OK;
    return left;
}

static void *commit_soon(void *unused)
{
    const struct timespec delay = {0, COMMIT_DELAY_MS * 1000000L};
    for (int again = 1; again;) {
        nanosleep(&delay, NULL);
        lock_all();
        again = thread_runs = write_all(THREAD_PATIENCE_MS);
        unlock_all();
    }
    return unused;
}

static int start_thread(void)
{
    pthread_t thread;
    sigset_t all, before;
    int started;
    sigfillset(&all); /* The application's signals are for its own threads. */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    started = pthread_create(&thread, NULL, commit_soon, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static void in_forked_child(void)
{
    for (jobmon *job = open_jobs; job; job = job->next)
        drop_pending(job);
    thread_runs = 0;
    unlock_all();
}

static void at_exit(void)
{
    /* With a deadline: exit() may come from a signal handler that interrupted an update. */
    struct timespec deadline = {time(NULL) + 2, 0};
    if (pthread_mutex_timedlock(&mutex, &deadline) == 0) {
        write_all(PATIENCE_MS);
        unlock_all();
    }
}

static void set_up(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    pthread_atfork(lock_all, unlock_all, in_forked_child);
    atexit(at_exit);
}

static jobmon_status update(jobmon *job, int kind, const char *key, jobmon_value value, int is_delta)
{
    jobmon_status status = JOBMON_OK;
    entry *slot;
    if (!job)
        return JOBMON_OK;
    if (!key || !is_key(key) || (kind == PROGRESS && !isfinite(value.real)) ||
        (value.type == JOBMON_STRING && (!value.string || !is_utf8(value.string, value.length))))
        return JOBMON_EINVAL;
    if (value.length > MAX_STRING)
        return JOBMON_ELIMIT;
    lock_all();
    slot = table_find(&job->pending[kind], key);
    if (slot && is_delta) {
        status = add_to(slot->value, &value);
        is_delta = slot->is_delta;
    }
    if (status == JOBMON_OK)
        status = table_put(&job->pending[kind], slot, key, value, is_delta);
    if (status == JOBMON_OK && !thread_runs && !(thread_runs = start_thread()))
        status = write_pending(job, THREAD_PATIENCE_MS);
    unlock_all();
    return status;
}

static jobmon_status config(jobmon *job, const char *scope, const char *name, jobmon_value value)
{
    char key[MAX_KEY + 1];
    int fits = scope && name && snprintf(key, sizeof key, "%s.%s", scope, name) <= MAX_KEY;
    return update(job, CONFIG, fits ? key : NULL, value, 0);
}

/* Percent-encode a job id, so that it stays in its directory. Returns whether it fits. */
static int encode_stem(const char *jobid, char stem[MAX_STEM + 1])
{
    size_t size = 0;
    for (const char *c = jobid; *c; c++) {
        int plain = strchr(BARE "~[]", *c) || (*c == '.' && c != jobid);
        size += (size_t)snprintf(stem + size, MAX_STEM + 1 - size, plain ? "%c" : "%%%02X",
                                 (unsigned char)*c);
        if (size > MAX_STEM)
            return 0;
    }
    return 1;
}

/* The application may change directory later. */
static char *absolute(const char *path)
{
    char *here, *joined = NULL;
    if (path[0] == '/')
        return strdup(path);
    if ((here = getcwd(NULL, 0)) && asprintf(&joined, "%s/%s", here, path) < 0)
        joined = NULL;
    free(here);
    return joined;
}

static int may_leave_the_node(const char *name)
{
    int allowed = 0;
    for (const char *const *prefix = allowed_prefixes; *prefix; prefix++)
        allowed |= strncmp(name, *prefix, strlen(*prefix)) == 0;
    for (const char *const *word = secret_words; *word; word++)
        allowed &= !strcasestr(name, *word);
    return allowed && name[strspn(name, BARE)] == '\0' && !strchr(name, '-');
}

jobmon_status jobmon_open(jobmon **opened, const char *jobid, const char *directory)
{
    char composed[JOBID_SIZE];
    jobmon *job;
    if (!opened)
        return JOBMON_EINVAL;
    *opened = NULL;
    if (!(jobid = find_jobid(jobid, composed)))
        return JOBMON_OK;
    pthread_once(&once, set_up);
    if (!c_locale || !(job = (jobmon *)calloc(1, sizeof *job)))
        return JOBMON_ESYSTEM;
    if (!encode_stem(jobid, job->stem)) {
        free(job);
        return JOBMON_ELIMIT;
    }
    directory = or_variable(directory, "PERFLOG_JOBMON_DIR");
    if (!(job->directory = absolute(directory ? directory : DEFAULT_DIRECTORY))) {
        free(job);
        return JOBMON_ESYSTEM;
    }
    lock_all();
    job->next = open_jobs;
    *opened = open_jobs = job;
    unlock_all();
    return JOBMON_OK;
}

jobmon_status jobmon_config_int(jobmon *job, const char *scope, const char *name, int64_t value)
{
    return config(job, scope, name, value_of(JOBMON_INT, value, 0, NULL));
}

jobmon_status jobmon_config_float(jobmon *job, const char *scope, const char *name, double value)
{
    return config(job, scope, name, value_of(JOBMON_FLOAT, 0, value, NULL));
}

jobmon_status jobmon_config_bool(jobmon *job, const char *scope, const char *name, int value)
{
    return config(job, scope, name, value_of(JOBMON_BOOL, value != 0, 0, NULL));
}

jobmon_status jobmon_config_string(jobmon *job, const char *scope, const char *name,
                                   const char *value)
{
    return config(job, scope, name, value_of(JOBMON_STRING, 0, 0, value));
}

jobmon_status jobmon_progress(jobmon *job, const char *name, int64_t value)
{
    return update(job, PROGRESS, name, value_of(JOBMON_INT, value, 0, NULL), 0);
}

jobmon_status jobmon_progress_float(jobmon *job, const char *name, double value)
{
    return update(job, PROGRESS, name, value_of(JOBMON_FLOAT, 0, value, NULL), 0);
}

jobmon_status jobmon_add(jobmon *job, const char *name, int64_t amount)
{
    return update(job, PROGRESS, name, value_of(JOBMON_INT, amount, 0, NULL), 1);
}

jobmon_status jobmon_capture_env(jobmon *job)
{
    jobmon_status result = JOBMON_OK;
    for (char **variable = environ; variable && *variable; variable++) {
        char name[MAX_KEY + 1] = "";
        size_t length = strcspn(*variable, "=");
        const char *text = *variable + length;
        if (length <= MAX_KEY && *text++ == '=' &&
            may_leave_the_node((const char *)memcpy(name, *variable, length))) {
            jobmon_status status = update(job, ENV, name, value_of(JOBMON_STRING, 0, 0, text), 0);
            if (status != JOBMON_OK)
                result = status;
        }
    }
    return result;
}

jobmon_status jobmon_commit(jobmon *job)
{
    jobmon_status status;
    if (!job)
        return JOBMON_OK;
    lock_all();
    if ((status = write_pending(job, PATIENCE_MS)) == JOBMON_OK) {
        status = job->refused;
        job->refused = JOBMON_OK;
    }
    unlock_all();
    return status;
}

jobmon_status jobmon_close(jobmon *job)
{
    jobmon_status status = jobmon_commit(job);
    jobmon **link = &open_jobs;
    if (!job)
        return status;
    lock_all();
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    unlock_all();
    drop_pending(job);
    free(job->directory);
    free(job);
    return status;
}

jobmon_status jobmon_read(const char *path, jobmon_visitor visit, void *context)
{
    table values = {NULL, 0, 0};
    jobmon_status status;
    locale_t before;
    if (!path || !visit)
        return JOBMON_EINVAL;
    pthread_once(&once, set_up);
    before = uselocale(c_locale);
    status = load(open_regular(AT_FDCWD, path, O_RDONLY, 0), &values);
    uselocale(before);
    for (size_t i = 0; status == JOBMON_OK && i < values.count; i++)
        visit(values.entries[i].key, &values.entries[i].value, context);
    table_clear(&values);
    return status;
}

const char *jobmon_strerror(jobmon_status status)
{
    switch (status) {
    case JOBMON_OK:
        return "success";
    case JOBMON_EINVAL:
        return "a malformed key or value";
    case JOBMON_ELIMIT:
        return "over a limit: 64 KiB a file, 1024 keys, 4 KiB a string, 64 bits an integer";
    case JOBMON_ECONFLICT:
        return "no key can be both a value and a table";
    case JOBMON_EFORMAT:
        return "the job file is broken";
    case JOBMON_EBUSY:
        return "another process holds the job's lock";
    case JOBMON_ESYSTEM:
        return "a system call failed; see errno";
    }
    return "unknown status";
}
