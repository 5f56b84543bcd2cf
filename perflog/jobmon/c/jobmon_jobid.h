/* The id of this job, or of this task of an array. Part of jobmon.c; _environment.py does the same. */

/* An id that is cut to this size is still too long for a file's name, and so is refused. */
enum { JOBID_SIZE = MAX_STEM + 2, MAX_JOB_AD = 1 << 20 };

static const char *or_variable(const char *given, const char *name)
{
    const char *value = given && *given ? given : getenv(name);
    return value && *value ? value : NULL;
}

static const char *variable(const char *name)
{
    return or_variable(NULL, name);
}

static int read_attribute(const char *ad, const char *start, char digits[11])
{
    const char *found = strstr(ad, start);
    return found && sscanf(found + strlen(start), "%10[0-9]", digits) == 1;
}

/* CLUSTER.PROC. HTCondor has no variable for it, but gives each job a file of attributes. */
static const char *condor_id(char composed[JOBID_SIZE])
{
    const char *path = variable("_CONDOR_JOB_AD");
    char cluster[11], proc[11], *ad = NULL;
    struct stat status;
    int found = 0;
    int file = path ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink <= 1 &&
        (ad = (char *)calloc(1, MAX_JOB_AD + 2)) && read(file, ad + 1, MAX_JOB_AD) > 0) {
        ad[0] = '\n';
        found = read_attribute(ad, "\nClusterId = ", cluster) &&
                read_attribute(ad, "\nProcId = ", proc) &&
                snprintf(composed, JOBID_SIZE, "%s.%s", cluster, proc) > 0;
    }
    free(ad);
    close(file);
    return found ? composed : NULL;
}

/* Returns `given`, a variable's value, `composed`, or NULL outside a job. */
static const char *find_jobid(const char *given, char composed[JOBID_SIZE])
{
    const char *job = or_variable(given, "PERFLOG_JOBID"), *task;
    /* In Slurm and PBS, each task has an id of its own. */
    if ((job = or_variable(or_variable(job, "SLURM_JOB_ID"), "PBS_JOBID")))
        return job;
    if ((job = variable("LSB_JOBID"))) {
        if (!(task = variable("LSB_JOBINDEX")) || strcmp(task, "0") == 0)
            return job;
        return snprintf(composed, JOBID_SIZE, "%s[%s]", job, task) > 0 ? composed : NULL;
    }
    if ((job = variable("FLUX_JOB_ID")))
        return job;
    /* Any program may set JOB_ID. Grid Engine also sets SGE_TASK_ID, in every job. */
    if ((task = variable("SGE_TASK_ID")) && (job = variable("JOB_ID"))) {
        if (strcmp(task, "undefined") == 0)
            return job;
        return snprintf(composed, JOBID_SIZE, "%s.%s", job, task) > 0 ? composed : NULL;
    }
    return (job = variable("LOADL_STEP_ID")) ? job : condor_id(composed);
}
