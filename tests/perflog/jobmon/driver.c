/* Calls the C library as its standard input says: one call a line, `VERB HEX HEX`.
 * Prints each status, and for `read` the values first. */
#define _POSIX_C_SOURCE 200809L
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobmon.h"

static jobmon *job;

static void print_hex(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        printf("%02x", ((const unsigned char *)bytes)[i]);
    putchar(':');
}

static void print_value(const char *key, const jobmon_value *value, void *context)
{
    (void)context;
    printf("%d:", (int)value->type);
    print_hex(key, strlen(key));
    if (value->type == JOBMON_STRING)
        print_hex(value->string, value->length);
    else if (value->type == JOBMON_FLOAT)
        print_hex(&value->real, sizeof value->real);
    else
        print_hex(&value->integer, sizeof value->integer);
    putchar(' ');
}

static char *next_argument(char **rest)
{
    char *hex = *rest + 1, *bytes = hex;
    size_t digits = strcspn(hex, " \n");
    *rest = hex + digits;
    for (size_t i = 0; i < digits / 2; i++) {
        char pair[3] = {hex[2 * i], hex[2 * i + 1], 0};
        bytes[i] = (char)strtol(pair, NULL, 16);
    }
    bytes[digits / 2] = '\0';
    return bytes;
}

static void *add_a_thousand(void *key)
{
    for (int i = 0; i < 1000; i++)
        jobmon_add(job, (const char *)key, 1);
    return NULL;
}

static jobmon_status call(const char *verb, char *key, const char *argument)
{
    int64_t integer;
    double real;
    memcpy(&integer, argument, sizeof integer);
    memcpy(&real, argument, sizeof real);
#define IS(name) (strcmp(verb, name) == 0)
    if (IS("int")) return jobmon_config_int(job, "s", key, integer);
    if (IS("float")) return jobmon_config_float(job, "s", key, real);
    if (IS("bool")) return jobmon_config_bool(job, "s", key, integer != 0);
    if (IS("str")) return jobmon_config_string(job, "s", key, argument);
    if (IS("progress-int")) return jobmon_progress(job, key, integer);
    if (IS("progress-float")) return jobmon_progress_float(job, key, real);
    if (IS("add")) return jobmon_add(job, key, integer);
    if (IS("env")) return jobmon_capture_env(job);
    if (IS("commit")) return jobmon_commit(job);
    if (IS("read")) return jobmon_read(key, print_value, NULL);
    if (IS("comma")) return *localeconv()->decimal_point == ',' ? JOBMON_OK : JOBMON_EINVAL;
    if (IS("exit")) exit(0);
    if (IS("threads")) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, add_a_thousand, key);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        return JOBMON_OK;
    }
    if (IS("fork")) {
        int status;
        if (fork() == 0) {
            jobmon_add(job, key, integer);
            _exit((int)jobmon_close(job));
        }
        wait(&status);
        return (jobmon_status)WEXITSTATUS(status);
    }
    abort();
}

int main(void)
{
    static char line[32768];
    setlocale(LC_ALL, "");
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", (int)jobmon_open(&job, NULL, NULL));
    while (fgets(line, sizeof line - 8, stdin)) {
        char *rest = strchr(line, ' '), *key;
        *rest = '\0';
        key = next_argument(&rest);
        printf("%d\n", (int)call(line, key, next_argument(&rest)));
    }
    printf("%d\n", (int)jobmon_close(job));
    return 0;
}
