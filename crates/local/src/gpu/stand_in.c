/* As much of NVML as Ganger calls, for the tests. Of its three devices, the second is forbidden.
   The file FOLDER/N has a line for each process on device N: its pid, its type as nvidia-smi
   shows it, such as C+G, and its MiB. Or it has an error's code with a minus sign.
   VERSION is that of the calls which list processes. Those before 3 know nothing of MPS. */

#include <stdint.h>
#include <stdio.h>
#include <string.h>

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

struct process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

static int list(intptr_t device, char type, unsigned *count, struct process *records) {
    char path[4096], types[8];
    int pid = 0;
    unsigned long long mebibytes;
    unsigned room = *count;
    *count = 0;
    snprintf(path, sizeof path, "%s/%d", FOLDER, (int)device);
    FILE *file = fopen(path, "re");
    if (!file) return SUCCESS;
    while (fscanf(file, "%d %7s %llu", &pid, types, &mebibytes) == 3) {
        if (!strchr(types, type)) continue;
        if (*count < room) records[*count] = (struct process){pid, mebibytes << 20, -1, -1};
        ++*count;
    }
    fclose(file);
    if (pid < 0) return -pid;
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

#define NAME(kind, version) nvmlDeviceGet##kind##RunningProcesses_v##version
#define CALL(kind, version, type)                                                        \
    int NAME(kind, version)(intptr_t device, unsigned *count, struct process *records) { \
        return list(device, type, count, records);                                       \
    }

CALL(Compute, VERSION, 'C')
CALL(Graphics, VERSION, 'G')
CALL(MPSCompute, VERSION, 'M')
