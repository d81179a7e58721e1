/* As much of NVML as Ganger calls, for the tests. Of its three devices, the second is forbidden.
   The file FOLDER/N has a line for each process on device N: its pid, its type as nvidia-smi
   shows it, such as C+G, and its MiB. Or it has an error's code with a minus sign.
   FOLDER/N.use has the device's utilization in percent, and the MiB in use. Without that file, the
   driver does not support these questions.
   VERSION is that of the calls which list processes. Those before 3 know nothing of MPS. */

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, INSUFFICIENT_SIZE = 7, WRONG_VERSION = 25 };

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

int nvmlDeviceGetName(intptr_t device, char *name, unsigned size) {
    snprintf(name, size, "Stand-in %d", (int)device);
    return SUCCESS;
}

static int read_use(intptr_t device, unsigned *percent, unsigned long long *mebibytes) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.use", FOLDER, (int)device);
    FILE *file = fopen(path, "re");
    if (!file) return NOT_SUPPORTED;
    int fields = fscanf(file, "%u %llu", percent, mebibytes);
    fclose(file);
    return fields == 2 ? SUCCESS : NOT_SUPPORTED;
}

struct utilization {
    unsigned gpu, memory;
};

int nvmlDeviceGetUtilizationRates(intptr_t device, struct utilization *rates) {
    unsigned long long mebibytes;
    rates->memory = 0;
    return read_use(device, &rates->gpu, &mebibytes);
}

struct memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(intptr_t device, struct memory *memory) {
    unsigned percent;
    unsigned long long mebibytes = 0;
    if (memory->version != (sizeof *memory | 2 << 24)) return WRONG_VERSION;
    int outcome = read_use(device, &percent, &mebibytes);
    memory->total = 80ULL << 30;
    memory->reserved = 0;
    memory->used = mebibytes << 20;
    memory->free = memory->total - memory->used;
    return outcome;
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
