/* Job monitoring for C and C++: say how a job is configured and how far it has got.
 *
 * Compile jobmon.c with your program. It needs only libc, which before glibc 2.34 means -pthread.
 * Updates gather in memory, and a thread commits them within a second. A handle is safe across
 * threads and fork(), though not in a signal handler. Text is UTF-8.
 */
#ifndef JOBMON_H
#define JOBMON_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jobmon jobmon;

typedef enum {
    JOBMON_OK = 0,
    JOBMON_EINVAL = 1,    /* a malformed key or value */
    JOBMON_ELIMIT = 2,    /* over 64 KiB a file, 1024 keys, 4 KiB a string, or 64 bits */
    JOBMON_ECONFLICT = 3, /* a key would be both a value and a table */
    JOBMON_EFORMAT = 4,   /* the file is not as a job monitoring writer leaves it */
    JOBMON_EBUSY = 5,     /* another process holds the job's lock */
    JOBMON_ESYSTEM = 6    /* see errno */
} jobmon_status;

const char *jobmon_strerror(jobmon_status status);

/* Either argument may be NULL, to take it from the environment. Outside a job, and on failure,
 * *job is NULL: every function accepts that handle, and does nothing. */
jobmon_status jobmon_open(jobmon **job, const char *jobid, const char *directory);

/* Record a setting as "scope.name". */
jobmon_status jobmon_config_int(jobmon *job, const char *scope, const char *name, int64_t value);
jobmon_status jobmon_config_float(jobmon *job, const char *scope, const char *name, double value);
jobmon_status jobmon_config_bool(jobmon *job, const char *scope, const char *name, int value);
jobmon_status jobmon_config_string(jobmon *job, const char *scope, const char *name,
                                   const char *value);

/* Set a counter, or add to it. What the job's processes add is summed. */
jobmon_status jobmon_progress(jobmon *job, const char *name, int64_t value);
jobmon_status jobmon_progress_float(jobmon *job, const char *name, double value);
jobmon_status jobmon_add(jobmon *job, const char *name, int64_t amount);

/* Record the scheduler's, OpenMP's, MPI's and the module system's variables. */
jobmon_status jobmon_capture_env(jobmon *job);

/* Write now. Also reports an update that a file has refused since the last call. */
jobmon_status jobmon_commit(jobmon *job);

/* Commit, and free the handle. One that is still open at exit() is committed then. */
jobmon_status jobmon_close(jobmon *job);

typedef enum { JOBMON_INT, JOBMON_FLOAT, JOBMON_BOOL, JOBMON_STRING } jobmon_type;

typedef struct {
    jobmon_type type;
    int64_t integer;    /* JOBMON_INT, and 0 or 1 for JOBMON_BOOL */
    double real;        /* JOBMON_FLOAT */
    const char *string; /* JOBMON_STRING: `length` bytes, and then a NUL */
    size_t length;
} jobmon_value;

typedef void (*jobmon_visitor)(const char *key, const jobmon_value *value, void *context);

/* Call `visit` for each value of a job file, or for none if the file is broken. */
jobmon_status jobmon_read(const char *path, jobmon_visitor visit, void *context);

#ifdef __cplusplus
}
#endif

#endif
