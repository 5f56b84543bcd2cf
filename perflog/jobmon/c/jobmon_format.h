/* Private to jobmon.c: the text of a job file, byte for byte as the Python writer has it.
 * Callers switch to the "C" locale first, or numbers could get a decimal comma. */

#define BARE "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

static int is_control(char c)
{
    return (unsigned char)c < 0x20 || c == 0x7f;
}

static int is_utf8(const char *text, size_t length)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (size_t i = 0; i < length;) {
        uint32_t code = (unsigned char)text[i++];
        size_t more = code < 0x80 ? 0 : code < 0xe0 ? 1 : code < 0xf0 ? 2 : 3;
        if (more == 0)
            continue;
        if (code < 0xc0 || code > 0xf7 || length - i < more)
            return 0;
        code &= 0x3fu >> more;
        for (size_t n = 0; n < more; n++, i++) {
            if ((text[i] & 0xc0) != 0x80)
                return 0;
            code = code << 6 | (uint32_t)(text[i] & 0x3f);
        }
        if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
            return 0;
    }
    return 1;
}

static int is_key(const char *key)
{
    size_t length = strlen(key);
    for (size_t i = 0; i < length; i++)
        if (is_control(key[i]))
            return 0;
    return length > 0 && length <= MAX_KEY && key[0] != '.' && key[length - 1] != '.' &&
           !strstr(key, "..") && is_utf8(key, length);
}

/* ---- Writing */

/* With no `bytes`, it only measures. */
typedef struct {
    char *bytes;
    size_t size;
} output;

static void put(output *out, const char *bytes, size_t size)
{
    if (out->bytes)
        memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void put_quoted(output *out, const char *text, size_t length)
{
    put(out, "\"", 1);
    for (size_t i = 0; i < length; i++) {
        char c = text[i], piece[8] = {c, 0};
        if (c == '"' || c == '\\' || c == '\n' || c == '\t')
            snprintf(piece, sizeof piece, "\\%c", c == '\n' ? 'n' : c == '\t' ? 't' : c);
        else if (is_control(c))
            snprintf(piece, sizeof piece, "\\u%04X", (unsigned char)c);
        put(out, piece, strlen(piece));
    }
    put(out, "\"", 1);
}

static void put_value(output *out, const jobmon_value *value)
{
    char text[40] = "nan";
    if (value->type == JOBMON_STRING) {
        put_quoted(out, value->string, value->length);
        return;
    }
    if (value->type == JOBMON_BOOL)
        strcpy(text, value->integer ? "true" : "false");
    else if (value->type == JOBMON_INT)
        snprintf(text, sizeof text, "%lld", (long long)value->integer);
    else if (!isnan(value->real)) {
        int digits = 15;
        do
            snprintf(text, sizeof text, "%.*g", digits, value->real);
        while (digits++ < 17 && strtod(text, NULL) != value->real);
        if (!strpbrk(text, ".en"))
            strcat(text, ".0");
    }
    put(out, text, strlen(text));
}

static void put_line(output *out, const char *key, const jobmon_value *value)
{
    for (;; key++) {
        size_t length = strcspn(key, ".");
        (strspn(key, BARE) == length ? put : put_quoted)(out, key, length);
        key += length;
        if (!*key)
            break;
        put(out, ".", 1);
    }
    put(out, " = ", 3);
    put_value(out, value);
    put(out, "\n", 1);
}

static size_t line_size(const char *key, const jobmon_value *value)
{
    output out = {NULL, 0};
    put_line(&out, key, value);
    return out.size;
}

static size_t put_table(char *bytes, const table *t)
{
    output out = {bytes, 0};
    for (size_t i = 0; i < t->count; i++)
        put_line(&out, t->entries[i].key, &t->entries[i].value);
    return out.size;
}

/* ---- Reading. Each function returns where it stopped, or NULL for text that no writer makes. */

static const char *get_quoted(const char *in, output *out, size_t room)
{
    for (in++; *in != '"'; in++) {
        char c = *in;
        if (is_control(c) || out->size >= room)
            return NULL;
        if (c == '\\' && strncmp(in, "\\u00", 4) == 0 && strspn(in + 4, "01234567") > 0 &&
            strspn(in + 5, "0123456789ABCDEF") > 0) {
            char hex[3] = {in[4], in[5], 0};
            c = (char)strtol(hex, NULL, 16);
            in += 5;
        } else if (c == '\\') {
            if (strspn(++in, "\"\\nt") == 0)
                return NULL;
            c = *in == 'n' ? '\n' : *in == 't' ? '\t' : *in;
        }
        put(out, &c, 1);
    }
    return in + 1;
}

static const char *get_key(const char *in, char key[MAX_KEY + 2])
{
    output out = {key, 0};
    do {
        size_t start = out.size, bare = strspn(in, BARE);
        if (start + bare > MAX_KEY)
            return NULL;
        put(&out, in, bare);
        in = bare == 0 && *in == '"' ? get_quoted(in, &out, MAX_KEY) : in + bare;
        if (!in || memchr(key + start, '.', out.size - start))
            return NULL;
        put(&out, ".", 1);
    } while (*in++ == '.');
    key[out.size - 1] = '\0';
    return strlen(key) == out.size - 1 && is_key(key) ? in - 1 : NULL;
}

static const char *get_value(const char *in, jobmon_value *value, char string[MAX_STRING])
{
    size_t length = strcspn(in, "\n");
    char *end;
    *value = value_of(JOBMON_BOOL, *in == 't', 0, NULL);
    if (strncmp(in, "true\n", 5) == 0 || strncmp(in, "false\n", 6) == 0)
        return in + length;
    if (*in == '"') {
        output out = {string, 0};
        in = get_quoted(in, &out, MAX_STRING);
        value->type = JOBMON_STRING;
        value->string = string;
        value->length = out.size;
        return is_utf8(string, out.size) ? in : NULL;
    }
    if (length == 0 || strspn(in, "+-.0123456789eEinfa") != length)
        return NULL;
    errno = 0;
    if (strspn(in, "+-0123456789") == length) {
        *value = value_of(JOBMON_INT, strtoll(in, &end, 10), 0, NULL);
        return errno ? NULL : end;
    }
    *value = value_of(JOBMON_FLOAT, 0, strtod(in, &end), NULL);
    return end;
}

/* `text` holds `size` bytes and then a NUL. */
static jobmon_status get_table(const char *text, size_t size, table *t)
{
    for (const char *in = text; in < text + size; in++) {
        char key[MAX_KEY + 2], string[MAX_STRING];
        jobmon_value value;
        jobmon_status status;
        in = get_key(in, key);
        in = in && strncmp(in, " = ", 3) == 0 ? get_value(in + 3, &value, string) : NULL;
        if (!in || *in != '\n' || table_find(t, key) || table_conflicts(t, key))
            return JOBMON_EFORMAT;
        if ((status = table_put(t, NULL, key, value, 0)) != JOBMON_OK)
            return status;
    }
    return JOBMON_OK;
}
