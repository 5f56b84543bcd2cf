/* Private to jobmon.c: keys and their values, in the order in which they were first set. */

enum { MAX_FILE = 64 * 1024, MAX_KEYS = 1024, MAX_KEY = 255, MAX_STRING = 4096 };

typedef struct {
    char key[MAX_KEY + 1];
    jobmon_value value; /* owns its string */
    int is_delta;
} entry;

typedef struct {
    entry *entries;
    size_t count, capacity;
} table;

static jobmon_value value_of(jobmon_type type, int64_t integer, double real, const char *string)
{
    jobmon_value value = {type, integer, real, string, string ? strlen(string) : 0};
    return value;
}

static void free_string(jobmon_value *value)
{
    free((void *)(uintptr_t)value->string);
}

static void table_clear(table *t)
{
    while (t->count > 0)
        free_string(&t->entries[--t->count].value);
    free(t->entries);
    t->entries = NULL;
    t->capacity = 0;
}

static entry *table_find(const table *t, const char *key)
{
    for (size_t i = 0; i < t->count; i++)
        if (strcmp(t->entries[i].key, key) == 0)
            return &t->entries[i];
    return NULL;
}

/* Whether `key` is a table that holds one of the keys, or lies inside one of them. */
static int table_conflicts(const table *t, const char *key)
{
    for (size_t i = 0; i < t->count; i++) {
        const char *a = key, *b = t->entries[i].key;
        while (*a && *a == *b)
            a++, b++;
        if ((*a == '.' && !*b) || (*b == '.' && !*a))
            return 1;
    }
    return 0;
}

/* Store a copy of `value` in `slot`, or under a new `key` if that is NULL. */
static jobmon_status table_put(table *t, entry *slot, const char *key, jobmon_value value,
                               int is_delta)
{
    if (!slot && t->count == MAX_KEYS)
        return JOBMON_ELIMIT;
    if (!slot && t->count == t->capacity) {
        size_t capacity = t->capacity ? 2 * t->capacity : 8;
        entry *grown = (entry *)realloc(t->entries, capacity * sizeof *grown);
        if (!grown)
            return JOBMON_ESYSTEM;
        t->entries = grown;
        t->capacity = capacity;
    }
    if (value.string) {
        char *copy = (char *)calloc(value.length + 1, 1);
        if (!copy)
            return JOBMON_ESYSTEM;
        value.string = (const char *)memcpy(copy, value.string, value.length);
    }
    if (slot) {
        free_string(&slot->value);
    } else {
        slot = &t->entries[t->count++];
        strcpy(slot->key, key);
    }
    slot->value = value;
    slot->is_delta = is_delta;
    return JOBMON_OK;
}

/* Turn the amount `*delta` into the sum of it and `base`. */
static jobmon_status add_to(jobmon_value base, jobmon_value *delta)
{
    int64_t amount = delta->integer;
    if (base.type == JOBMON_FLOAT)
        base.real += (double)amount;
    else if (base.type != JOBMON_INT)
        return JOBMON_EINVAL;
    else if (amount > 0 ? base.integer > INT64_MAX - amount : base.integer < INT64_MIN - amount)
        return JOBMON_ELIMIT;
    else
        base.integer += amount;
    *delta = base;
    return JOBMON_OK;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const entry *)a)->key, ((const entry *)b)->key);
}
