/* As much of NVML as Ganger calls, for the tests. Of its three devices, the second is forbidden.
   The file FOLDER/N has the pid of the process on device N, or an error's code with a minus sign.
   PROCESSES_CALL is the name of the call that lists them, which differs between drivers. */

#include <stdint.h>
#include <stdio.h>

enum { SUCCESS = 0, NO_PERMISSION = 4, INSUFFICIENT_SIZE = 7 };

int nvmlInit_v2(void) { return SUCCESS; }

int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 3;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *device) {
    *device = index;
    return index == 1 ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetUUID(intptr_t device, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%d", (int)device);
    return SUCCESS;
}

/* A process's record begins with its pid. */
int PROCESSES_CALL(intptr_t device, unsigned *count, unsigned *records) {
    char path[4096];
    int pid = 0;
    snprintf(path, sizeof path, "%s/%d", FOLDER, (int)device);
    FILE *file = fopen(path, "re");
    if (file) {
        if (fscanf(file, "%d", &pid) != 1) pid = 0;
        fclose(file);
    }
    if (pid < 0) return -pid;
    unsigned room = *count;
    *count = pid > 0;
    if (*count > room) return INSUFFICIENT_SIZE;
    if (pid > 0) *records = pid;
    return SUCCESS;
}
