/* Devices, memory, streams and errors. */
#include "stand_in.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NO_CONTEXT = 107002, OUT_OF_MEMORY = 207001 };
static const size_t CAPACITY = (size_t)4 << 30;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char launched[1 << 14], last_error[512];
static int device = -1, device_fault;

static const char *setting(const char *name, const char *otherwise) {
    char variable[200];
    snprintf(variable, sizeof variable, "STAND_IN_%s", name);
    const char *value = getenv(variable);
    return value ? value : otherwise;
}

bool misbehaves(const char *kernel, const char *how) {
    return strncmp(setting(kernel, ""), how, strlen(how)) == 0;
}

static int failure(const char *kernel, const char *stage) {
    int code = 0;
    if (misbehaves(kernel, stage)) sscanf(setting(kernel, ""), "%*s %d %511[^\n]", &code, last_error);
    return code;
}

int plan(const char *kernel) { return failure(kernel, "plan"); }

int launch(const char *kernel) {
    pthread_mutex_lock(&lock);
    size_t used = strlen(launched);
    snprintf(launched + used, sizeof launched - used, "%s ", kernel);
    pthread_mutex_unlock(&lock);
    while (misbehaves(kernel, "hang")) sleep(1);
    if (misbehaves(kernel, "abort")) {
        fprintf(stderr, "%s: aicore exception\n", kernel);
        abort();
    }
    if (!device_fault) device_fault = failure(kernel, "fault");
    return failure(kernel, "launch");
}

/* For tests: the kernels that were launched since the last call. */
const char *stand_in_launched(void) {
    static char taken[sizeof launched];
    pthread_mutex_lock(&lock);
    strcpy(taken, launched);
    launched[0] = 0;
    pthread_mutex_unlock(&lock);
    return taken;
}

const char *aclGetRecentErrMsg(void) { return last_error; }
int aclrtSynchronizeStream(void) { return device_fault; }
int aclrtSynchronizeStreamWithTimeout(void) { return device_fault; }
int aclrtSynchronizeDevice(void) { return device_fault; }
int aclrtSynchronizeDeviceWithTimeout(void) { return device_fault; }

const char *aclrtGetSocName(void) { return setting("SOC", "Ascend910B3"); }

int aclsysGetCANNVersion(int package, char *version) {
    strcpy(version, "9.0.0");
    return 0;
}

int aclsysGetVersionStr(const char *package, char *version) { return aclsysGetCANNVersion(0, version); }

/* Attribute 0 is whether overflow gives infinities. The first-generation 910 saturates. */
int aclGetCannAttribute(int attribute, int32_t *value) {
    *value = attribute != 0 || strcmp(aclrtGetSocName(), "Ascend910B") != 0;
    return 0;
}

int aclGetDeviceCapability(uint32_t index, int kind, int64_t *value) {
    *value = 24;
    return 0;
}

int aclrtGetDeviceCount(uint32_t *count) {
    *count = atoi(setting("DEVICES", "2"));
    return 0;
}

int aclrtSetDevice(int32_t index) {
    device = index;
    return 0;
}

int aclrtGetDevice(int32_t *index) {
    if (device < 0) return NO_CONTEXT;
    *index = device;
    return 0;
}

static int new_handle(void **handle) {
    *handle = malloc(1);
    return 0;
}

int aclrtCreateStream(void **stream) { return new_handle(stream); }
int aclrtCreateStreamWithConfig(void **stream) { return new_handle(stream); }
int aclrtCreateEventWithFlag(void **event) { return new_handle(event); }
int aclrtCreateEventExWithFlag(void **event) { return new_handle(event); }

int aclrtGetCurrentContext(void **context) {
    *context = &device;
    return 0;
}

int aclrtGetPrimaryCtxState(int32_t index, uint32_t *flags, int32_t *active) {
    *active = 1;
    return 0;
}

int aclrtQueryEventStatus(void *event, int *recorded) {
    *recorded = 1;
    return 0;
}

int aclrtGetMemInfo(int kind, size_t *available, size_t *total) {
    *available = *total = CAPACITY;
    return 0;
}

/* Fresh memory is zero, which is the right answer more often than any other. */
int aclrtMalloc(void **memory, size_t size) {
    if (size > CAPACITY || posix_memalign(memory, 512, size)) return OUT_OF_MEMORY;
    memset(*memory, 0, size);
    return 0;
}

int aclrtFree(void *memory) {
    free(memory);
    return 0;
}

int aclrtMallocAlign32(void **memory, size_t size) { return aclrtMalloc(memory, size); }
int aclrtMallocHost(void **memory, size_t size) { return aclrtMalloc(memory, size); }
int aclrtFreeHost(void *memory) { return aclrtFree(memory); }

int aclrtMemcpy(void *to, size_t room, const void *from, size_t size) {
    memmove(to, from, size);
    return 0;
}

int aclrtMemset(void *to, size_t room, int32_t value, size_t size) {
    memset(to, value, size);
    return 0;
}

int aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t size) { return aclrtMemcpy(to, room, from, size); }
int aclrtMemsetAsync(void *to, size_t room, int32_t value, size_t size) { return aclrtMemset(to, room, value, size); }
