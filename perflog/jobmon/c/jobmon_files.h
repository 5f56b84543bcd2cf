/* Private to jobmon.c: a job's files, in a directory that every user can write to. */

#define DEFAULT_DIRECTORY "/dev/shm/jobmon"

enum { MAX_STEM = 240, NAME_SIZE = MAX_STEM + 16 };

static void close_quietly(int descriptor)
{
    int saved = errno;
    if (descriptor >= 0)
        close(descriptor);
    errno = saved;
}

/* Open a file that another user may have made, or swapped for a link or a FIFO. */
static int open_regular(int directory, const char *name, int flags, int must_own)
{
    struct stat status;
    int file = openat(directory, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (file < 0 || (fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                     status.st_nlink <= 1 && (!must_own || status.st_uid == geteuid())))
        return file;
    close(file);
    errno = EPERM;
    return -1;
}

static int open_directory(const char *path)
{
    int shared = strcmp(path, DEFAULT_DIRECTORY) == 0, made = mkdir(path, 0700) == 0;
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (shared ? O_NOFOLLOW : 0));
    if (directory >= 0 && made && shared)
        fchmod(directory, 01777);
    return directory;
}

static jobmon_status take_lock(int lock, int patience_ms)
{
    const struct timespec pause = {0, 2000000};
    for (int waited = 0; flock(lock, LOCK_EX | LOCK_NB) != 0; waited += 2) {
        if (errno != EWOULDBLOCK)
            return JOBMON_ESYSTEM;
        if (waited >= patience_ms)
            return JOBMON_EBUSY;
        nanosleep(&pause, NULL);
    }
    futimens(lock, NULL); /* The sampler removes files that lie still. */
    return JOBMON_OK;
}

/* Read and close `file`. */
static jobmon_status load(int file, table *values)
{
    jobmon_status status = JOBMON_ESYSTEM;
    char *text = (char *)calloc(MAX_FILE + 2, 1);
    size_t size = 0;
    ssize_t got = -1;
    while (text && file >= 0 && (got = read(file, text + size, MAX_FILE + 1 - size)) > 0)
        size += (size_t)got;
    if (got == 0)
        status = size > MAX_FILE ? JOBMON_ELIMIT : get_table(text, size, values);
    free(text);
    close_quietly(file);
    return status;
}

/* No sync: the files are meant for memory, and do not outlive their job. */
static jobmon_status save(int directory, const char *temporary, const char *name, table *values)
{
    size_t size = put_table(NULL, values), done = 0;
    char *text = (char *)malloc(size);
    ssize_t written;
    int file;
    if (!text)
        return JOBMON_ESYSTEM;
    qsort(values->entries, values->count, sizeof *values->entries, by_key);
    put_table(text, values);
    unlinkat(directory, temporary, 0);
    file = open_regular(directory, temporary, O_WRONLY | O_CREAT | O_EXCL, 1);
    while (file >= 0 && done < size && (written = write(file, text + done, size - done)) > 0)
        done += (size_t)written;
    free(text);
    close_quietly(file);
    if (done < size || renameat(directory, temporary, directory, name) != 0)
        return JOBMON_ESYSTEM;
    return JOBMON_OK;
}

/* Apply one update, if that leaves a valid file. `*size` follows the file's size. */
static jobmon_status merge(table *values, const entry *update, size_t *size)
{
    entry *slot = table_find(values, update->key);
    jobmon_value value = update->value;
    jobmon_status status = JOBMON_OK;
    size_t grown;
    if (!slot && table_conflicts(values, update->key))
        return JOBMON_ECONFLICT;
    if (slot && update->is_delta && (status = add_to(slot->value, &value)) != JOBMON_OK)
        return status;
    grown = *size + line_size(update->key, &value) - (slot ? line_size(slot->key, &slot->value) : 0);
    status = grown > MAX_FILE ? JOBMON_ELIMIT : table_put(values, slot, update->key, value, 0);
    if (status == JOBMON_OK)
        *size = grown;
    return status;
}

/* Lock, read, merge and rename. `*refused` is set if the file had no place for an update. */
static jobmon_status commit_file(const char *path, const char *stem, const char *kind,
                                 const table *updates, int patience_ms, jobmon_status *refused)
{
    char name[NAME_SIZE], lock_name[NAME_SIZE], temporary[NAME_SIZE];
    table values = {NULL, 0, 0};
    jobmon_status status = JOBMON_ESYSTEM;
    int directory = open_directory(path), lock = -1;
    snprintf(name, sizeof name, "%s.%s", stem, kind);
    snprintf(lock_name, sizeof lock_name, "%s.lock", stem);
    snprintf(temporary, sizeof temporary, "%s.tmp", stem);
    if (directory >= 0 && (lock = open_regular(directory, lock_name, O_RDWR | O_CREAT, 1)) >= 0)
        status = take_lock(lock, patience_ms);
    if (status == JOBMON_OK) {
        int file = open_regular(directory, name, O_RDONLY, 1);
        if (file >= 0 || errno != ENOENT)
            status = load(file, &values);
    }
    if (status == JOBMON_OK) {
        size_t size = put_table(NULL, &values);
        for (size_t i = 0; i < updates->count; i++) {
            jobmon_status merged = merge(&values, &updates->entries[i], &size);
            if (merged != JOBMON_OK)
                *refused = merged;
        }
        if (values.count > 0)
            status = save(directory, temporary, name, &values);
    }
    table_clear(&values);
    close_quietly(lock);
    close_quietly(directory);
    return status;
}
