/* Preloaded into a store, this makes the sync of a pack go wrong as the file $SYNC_FAULT says. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fdatasync(int descriptor) {
    char link[64], path[4096] = "", fault[32] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".pack")) {
        FILE *file = fopen(getenv("SYNC_FAULT"), "r");
        if (file) {
            if (!fgets(fault, sizeof fault, file)) fault[0] = '\0';
            fclose(file);
        }
    }
    if (!strcmp(fault, "full")) {
        errno = ENOSPC;
        return -1;
    }
    if (!strcmp(fault, "killed in the write")) {
        if (ftruncate(descriptor, lseek(descriptor, 0, SEEK_END) - 10) == 0) raise(SIGKILL);
    }
    int result = syscall(SYS_fdatasync, descriptor);
    if (!strcmp(fault, "killed after the sync")) raise(SIGKILL);
    return result;
}
