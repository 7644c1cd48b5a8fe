// A CUDA driver and a CUPTI that replay a recording, one call to a line of the file that `replay` is given.
// It is built against NVIDIA's headers, so it hands the recorder what the real ones would, byte for byte.
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <errno.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 Kernel;
#else
typedef CUpti_ActivityKernel9 Kernel;
#endif
typedef union { Kernel kernel; CUpti_ActivityMemcpy5 copy; CUpti_ActivityMemcpyPtoP4 peer; CUpti_ActivityMemset4 set; } Record;
#define API(name) CUPTI_DRIVER_TRACE_CBID_##name
#define APIS(X) X(cuModuleLoadData) X(cuLibraryLoadData) X(cuModuleGetFunction) X(cuLibraryGetKernel) \
  X(cuKernelGetFunction) X(cuFuncGetAttribute) X(cuKernelSetAttribute) X(cuLaunchKernel_ptsz) X(cuLaunchKernelEx) \
  X(cuGraphLaunch) X(cuGraphAddKernelNode_v2) X(cuGraphExecKernelNodeSetParams_v2) X(cuGraphExecUpdate_v2) \
  X(cuStreamBeginCapture_v2) X(cuProfilerStart) X(cuProfilerStop) X(cuLaunchHostFunc) \
  X(cuStreamBeginCaptureToGraph) X(cuStreamEndCapture) X(cuMemcpyAsync_ptsz) X(cuMemsetD8Async) X(cuMemAlloc_v2) \
  X(cuStreamSynchronize) X(cuCtxSynchronize) X(cuDevicePrimaryCtxReset_v2)

static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char enabled[8][4096], tracing[256];
static __thread char in_resource_callback;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t size, filled, dropped;
static _Atomic uint32_t calls;
static __thread uint32_t correlation;  // of the thread's last call
static uint64_t gpu_time;

CUresult cuDriverGetVersion(int *version) { return *version = atoi(getenv("STAND_IN_DRIVER") ?: "13000"), 0; }
_Static_assert(offsetof(CUpti_CallbackData, contextUid) == 48, "");
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0; }
CUresult cuDeviceGetName(char *name, int room, CUdevice device) { return snprintf(name, room, "NVIDIA H100"), device != 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  static const int values[256] = {
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9, [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
      [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1980000, [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000,
      [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120, [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 50 << 20};
  return *value = values[which], 0;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc function, void *user) {
  if (getenv("STAND_IN_TAKEN")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  const char *error = getenv("STAND_IN_ERROR");
#define REFUSE(name) if (error && !strcmp(error, #name)) return CUPTI_ERROR_##name;
  REFUSE(MIG_DEVICE_NOT_SUPPORTED) REFUSE(VIRTUALIZED_DEVICE_NOT_SUPPORTED) REFUSE(WSL_DEVICE_NOT_SUPPORTED)
  REFUSE(CONFIDENTIAL_COMPUTING_NOT_SUPPORTED) REFUSE(INVALID_DEVICE)
  return callback = function, 0;
}
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return enabled[domain][id] = on, 0;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#define NAMED(api) if (id == API(api)) return *name = #api, 0;
  APIS(NAMED) return CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) { return *id = (uint64_t)node << 32, 0; }
CUptiResult cuptiGetTimestamp(uint64_t *time) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return *time = now.tv_sec * 1000000000ull + now.tv_nsec, 0;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc give, CUpti_BuffersCallbackCompleteFunc take) {
  return request = give, complete = take, 0;
}
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute which, size_t *bytes, void *value) {
  if (which != CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER) abort();
  return 0;
}
CUptiResult cuptiActivityFlushPeriod(uint32_t milliseconds) { return 0; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return tracing[kind] = 1, 0; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return tracing[kind] = 0; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
  return *count = dropped, dropped = 0;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record) {
  *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(Record) : start);
  return (uint8_t *)*record < start + valid ? 0 : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
static void deliver(void) {
  if (buffer) complete(NULL, 0, buffer, size, filled);
  buffer = NULL;
}
static char busy;  // a kernel is still running, so only a forced flush gives the buffer
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  if (in_resource_callback) abort();  // the header forbids it
  pthread_mutex_lock(&lock);
  if (!busy || flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) deliver();
  return pthread_mutex_unlock(&lock);
}

static void resource(CUpti_CallbackIdResource id, void *descriptor) {
  CUpti_ResourceData data = {.resourceDescriptor = descriptor};
  in_resource_callback = 1;
  if (enabled[CUPTI_CB_DOMAIN_RESOURCE][id]) callback(NULL, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
  in_resource_callback = 0;
}

static void load(unsigned id, const char *path) {
  static char cubin[8 << 20];
  FILE *file = fopen(path, "rb");
  CUpti_ModuleResourceData module = {.moduleId = id, .cubinSize = fread(cubin, 1, sizeof cubin, file), .pCubin = cubin};
  fclose(file);
  resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, &module);
}

static unsigned long lazy_module, next_node, next_result;  // what happens during the next call
static char lazy_path[4096];
static void (*meanwhile)(void);
static void call(CUpti_CallbackId id, void *arguments, const char *symbol) {
  CUresult result = next_result;
  CUpti_CallbackData data = {.functionParams = arguments, .symbolName = symbol, .correlationId = correlation = ++calls};
  if (enabled[CUPTI_CB_DOMAIN_DRIVER_API][id]) callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  if (lazy_module) load(lazy_module, lazy_path);
  if (next_node) resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &(CUpti_GraphData){.node = (void *)next_node});
  if (meanwhile) meanwhile();
  lazy_module = next_node = next_result = 0, meanwhile = NULL;
  data.callbackSite = CUPTI_API_EXIT, data.functionReturnValue = &result;
  errno = EDOM;
  if (enabled[CUPTI_CB_DOMAIN_DRIVER_API][id]) callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  if (errno != EDOM) abort();  // the recorder must leave the program's errno alone
}
#define CALL(api, symbol, ...) call(API(api), &(api##_params){__VA_ARGS__}, symbol)

// All three kinds of record have their start and end at the same place.
static void run(Record record, unsigned long nanoseconds) {
  size_t most;
  uint64_t time;
  if (!tracing[record.kernel.kind]) return;
  pthread_mutex_lock(&lock);
  if (buffer && filled + sizeof record > size) deliver();
  if (!buffer) request(&buffer, &size, &most), filled = 0;
  cuptiGetTimestamp(&time);
  if (gpu_time < time) gpu_time = time;
  if (nanoseconds) record.kernel.start = gpu_time, record.kernel.end = gpu_time += nanoseconds;
  if (((Record *)(buffer + filled))->kernel.kind) abort();  // the recorder promised clear buffers
  *(Record *)(buffer + filled) = record;
  filled += sizeof record;
  pthread_mutex_unlock(&lock);
}
#define STARTS_ALIKE(member) _Static_assert(offsetof(Record, member.start) == offsetof(Record, kernel.start), "");
STARTS_ALIKE(copy) STARTS_ALIKE(peer) STARTS_ALIKE(set)

static void run_kernel(const char *name, unsigned long nanoseconds, int blocks, int threads, uint64_t node) {
  run((Record){.kernel = {
      .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name, .correlationId = correlation, .streamId = 7,
      .registersPerThread = 40, .gridX = blocks, .gridY = 1, .gridZ = 1, .blockX = 1, .blockY = 1, .blockZ = threads,
      .staticSharedMemory = 16, .dynamicSharedMemory = 32, .graphId = node ? 3 : 0, .graphNodeId = node << 32}}, nanoseconds);
}

#define TRANSFER .bytes = bytes, .correlationId = correlation, .streamId = 9
static void run_copy(uint64_t bytes, int direction, int from, int to) {
  if (direction == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
    run((Record){.peer = {CUPTI_ACTIVITY_KIND_MEMCPY2, .copyKind = direction, .srcKind = from, .dstKind = to, TRANSFER}}, 500);
  else run((Record){.copy = {CUPTI_ACTIVITY_KIND_MEMCPY, .copyKind = direction, .srcKind = from, .dstKind = to, TRANSFER}}, 500);
}
static void run_memset(uint64_t bytes) { run((Record){.set = {CUPTI_ACTIVITY_KIND_MEMSET, .value = 0x0101, TRANSFER}}, 300); }

static void end_context(void) { resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, NULL); }

static const char *quick_kernel;
static void run_and_deliver(void) {
  run_kernel(quick_kernel, 1000, 6, 128, 0);
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

// This plays the part of pytorch.cpp. An operator has one argument, a vector of floats.
static int reports, depth;
static char was_reported[256];
static void switch_reports(int on) { reports = on; }
static void *recorder(const char *name) { return dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), name); }
static void enter(const char *name, uint64_t length) {
  static void (*report)(void *, const char *, uint64_t *, size_t);
  report = report ?: recorder("sassinspect_enter");
  if ((was_reported[++depth] = reports)) report(was_reported + depth, name, (uint64_t[]){1, 6, 1, 1, length, 1}, 6);
}
static void leave(void) {
  static void (*report)(void *);
  report = report ?: recorder("sassinspect_leave");
  if (was_reported[depth--]) report(was_reported + depth + 1);
}

static void *follow(void *file) {
  static nvtxDomainHandle_t domain;
  static nvtxRangeId_t range;
  static uint64_t scope;
  char line[1 << 16], verb[32];
  while (fgets(line, sizeof line, file)) {  // a verb, four numbers and a text
    unsigned long a, b, c, d;
    int at;
    sscanf(line, "%31s %lu %lu %lu %lu %n", verb, &a, &b, &c, &d, &at);
    char *text = strndup(line + at, strcspn(line + at, "\n"));
    void *first = (void *)a, *second = (void *)b;
    nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
#define ON(word) else if (!strcmp(verb, word))
    if (!strcmp(verb, "init")) ((int (*)(void))recorder("InitializeInjection"))();
    ON("attach") ((void (*)(void *))recorder("sassinspect_attach"))(switch_reports);
    ON("enter") enter(text, a);
    ON("leave") leave();
    ON("open") scope = ((uint64_t(*)(const char *))recorder("sassinspect_open_range"))(text);
    ON("close") ((void (*)(uint64_t))recorder("sassinspect_close_range"))(scope);
    ON("copy") CALL(cuMemcpyAsync_ptsz, NULL, 0), run_copy(a, b, c, d);  // the bytes, the direction and both memories
    ON("memset") CALL(cuMemsetD8Async, NULL, 0), run_memset(a);
    ON("allocate") CALL(cuMemAlloc_v2, NULL, 0);
    ON("wait") call(API(cuStreamSynchronize), NULL, NULL);
    ON("wait-for-all") call(API(cuCtxSynchronize), NULL, NULL);
    ON("reset") meanwhile = end_context, CALL(cuDevicePrimaryCtxReset_v2, NULL, 0);
    ON("drop") dropped += a;
    ON("name") prctl(PR_SET_NAME, text);
    ON("overtaken") quick_kernel = text, meanwhile = run_and_deliver, CALL(cuLaunchKernel_ptsz, text, .f = first);
    ON("capture-to-graph") CALL(cuStreamBeginCaptureToGraph, NULL, 0);
    ON("end-capture") CALL(cuStreamEndCapture, NULL, 0);
    ON("loads") lazy_module = a, strcpy(lazy_path, text);
    ON("creates") next_node = a;
    ON("fails") next_result = CUDA_ERROR_INVALID_VALUE;
    ON("unseen") load(a, text);
    ON("unload") resource(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, &(CUpti_ModuleResourceData){.moduleId = a});
    ON("module") CALL(cuModuleLoadData, NULL, .module = (void *)&first);
    ON("library") CALL(cuLibraryLoadData, NULL, .library = (void *)&first);
    ON("function") CALL(cuModuleGetFunction, NULL, .hfunc = (void *)&first, .hmod = second);
    ON("kernel") CALL(cuLibraryGetKernel, NULL, .pKernel = (void *)&first, .library = second);
    ON("function-of-kernel") CALL(cuKernelGetFunction, NULL, .pFunc = (void *)&first, .kernel = second);
    ON("get-attribute") CALL(cuFuncGetAttribute, NULL, .hfunc = first);
    ON("set-attribute") CALL(cuKernelSetAttribute, NULL, .kernel = first);
    else if (!strncmp(verb, "launch", 6)) {  // the function, nanoseconds, blocks and threads
      int runs = !next_node && !next_result;
      CUlaunchConfig config = {.gridDimX = c, .gridDimY = 1, .gridDimZ = 1, .blockDimX = 1, .blockDimY = 1, .blockDimZ = d};
      if (verb[6]) CALL(cuLaunchKernelEx, text, .config = &config, .f = first);
      else CALL(cuLaunchKernel_ptsz, text, .f = first, .gridDimX = c, .gridDimY = 1, .gridDimZ = 1, .blockDimX = 1, .blockDimY = 1, .blockDimZ = d);
      if (runs) run_kernel(text, b, c, d, 0);
    }
    ON("capture") CALL(cuStreamBeginCapture_v2, NULL, 0);
    ON("add-node") next_node = a, CALL(cuGraphAddKernelNode_v2, NULL, .nodeParams = &(CUDA_KERNEL_NODE_PARAMS){.kern = second});
    ON("set-node") CALL(cuGraphExecKernelNodeSetParams_v2, NULL, .hNode = first, .nodeParams = &(CUDA_KERNEL_NODE_PARAMS){.func = second});
    ON("update") CALL(cuGraphExecUpdate_v2, NULL, 0);
    ON("clone") resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &(CUpti_GraphData){.node = first, .originalNode = second});
    ON("replay") CALL(cuGraphLaunch, NULL, 0);
    ON("node") run_kernel(text, b, c, d, a);
    ON("unknown-launch") call(API(cuLaunchHostFunc), NULL, NULL), run_kernel(text, b, c, d, 0);
    ON("start") call(API(cuProfilerStart), NULL, NULL);
    ON("stop") call(API(cuProfilerStop), NULL, NULL);
    ON("push") nvtxRangePushA(text);
    ON("push-wide") nvtxRangePushW(L"Gr\u00f6\u00dfe \u5c42 \U0001f600");
    ON("pop") nvtxRangePop();
    ON("domain") domain = nvtxDomainCreateA(text);
    ON("push-in-domain") {
      event.messageType = NVTX_MESSAGE_TYPE_REGISTERED, event.message.registered = nvtxDomainRegisterStringA(domain, text);
      nvtxDomainRangePushEx(domain, &event);
    }
    ON("pop-in-domain") nvtxDomainRangePop(domain);
    ON("begin") event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = text, range = nvtxRangeStartEx(&event);
    ON("end") nvtxRangeEnd(range);
    ON("thread") {
      pthread_t other;
      pthread_create(&other, NULL, follow, file), pthread_join(other, NULL);
    }
    ON("join") break;
    ON("together") {  // that many threads replay a file at once
      pthread_t others[a];
      for (int each = 0; each < a; each++) pthread_create(&others[each], NULL, follow, fopen(text, "r"));
      for (int each = 0; each < a; each++) pthread_join(others[each], NULL);
    }
    ON("fork") fork() ? wait(NULL) : (nvtxRangePushA("child"), nvtxRangePop(), close(fileno(file)), exit(0), 0);
    ON("busy") busy = 1;
    ON("idle") busy = 0;
    ON("flush") cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    ON("sleep") usleep(a * 1000);
    ON("print") puts(text), fflush(stdout);
    ON("disk") signal(SIGXFSZ, SIG_IGN), setrlimit(RLIMIT_FSIZE, &(struct rlimit){a, a});
    ON("raise") raise(a);
    ON("exit") exit(a);
    else abort();
  }
  return NULL;
}

int replay_line(char *line) {
  FILE *file = fmemopen(line, strlen(line), "r");
  return follow(file), fclose(file);
}

int replay(const char *path) {
  return follow(fopen(path, "r")) != NULL;
}
