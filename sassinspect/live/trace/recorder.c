// Records a process's kernel launches, their code and the NVTX ranges around them. log.py reads what it writes.
//
// The CUDA driver loads it from CUDA_INJECTION64_PATH, and NVTX from NVTX_INJECTION64_PATH. It builds without
// the CUDA toolkit: the few offsets and numbers below hold for CUDA 12 and 13, and the tests check them against
// NVIDIA's headers. It prints nothing and handles no signal. The log is a mapped file, so a crash loses none of it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

typedef uint64_t u64;
typedef uint32_t u32;
#define AT(type, base, offset) (*(type const *)((const char *)(base) + (offset)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// ---- The log: chunks of records. A record is a kind, a size, some 64-bit numbers and a text.

enum { PROCESS = 1, DEVICE, MODULE, UNLOAD, HANDLE, OWNS, SYMBOL, CALL, KERNEL, CLONE, FORGET, CAPTURE, WINDOW, OPEN, CLOSE };
enum { CHUNK = 1 << 20, LONGEST_TEXT = 1 << 18, BUFFER = 1 << 17, FLUSH_MICROSECONDS = 50000 };

static struct { u64 begin, delay_until, duration, waits; u32 failed, code; char step[32]; } *control;  // of all processes
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char path[4096], *chunk;
static size_t chunks, used = CHUNK;
static _Atomic int alive;

static u64 now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static u64 thread(void) {
  static __thread u64 id;
  return id ? id : (id = syscall(SYS_gettid));
}

static void fail(const char *step, int code) {
  alive = 0;
  if (__atomic_exchange_n(&control->failed, 1, __ATOMIC_SEQ_CST)) return;
  control->code = code;
  snprintf(control->step, sizeof control->step, "%s", step);
}

// The room is claimed first, since a store into a mapping on a full disk kills the process.
static void next_chunk(void) {
  int file = open(path, O_RDWR | O_CLOEXEC), error = file < 0 ? errno : EINTR;
  while (error == EINTR) error = posix_fallocate(file, chunks * CHUNK, CHUNK);
  if (chunk) munmap(chunk, CHUNK);
  chunk = error ? NULL : mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED, file, chunks++ * CHUNK);
  if (chunk == MAP_FAILED) chunk = NULL, error = errno;
  if (file >= 0) close(file);
  if (error) fail("write", error);
  used = 0;
}

static void append(u32 kind, const char *text, const u64 *numbers, size_t bytes) {
  if (!alive) return;
  size_t length = text ? strnlen(text, LONGEST_TEXT) : 0, size = 8 + bytes + (length + 7) / 8 * 8;
  pthread_mutex_lock(&log_lock);
  if (alive && used + size > CHUNK) next_chunk();
  if (alive) {
    memcpy(chunk + used + 8, numbers, bytes);
    if (length) memcpy(chunk + used + 8 + bytes, text, length);
    __atomic_store_n((u64 *)(chunk + used), (u64)size << 32 | kind, __ATOMIC_RELEASE);  // last: whole or absent
    used += size;
  }
  pthread_mutex_unlock(&log_lock);
}
#define NOTE(kind, text, ...) append(kind, text, (u64[]){__VA_ARGS__}, sizeof((u64[]){__VA_ARGS__}))

// A long name is written once, and then stands as its hash.
static u64 symbol(const char *name) {
  static _Atomic u64 written[1 << 13];
  u64 hash = 0xcbf29ce484222325;
  for (const char *at = name = name ? name : ""; *at; at++) hash = (hash ^ (uint8_t)*at) * 0x100000001b3;
  if (written[hash % COUNT(written)] != hash) NOTE(SYMBOL, name, hash);
  return written[hash % COUNT(written)] = hash;
}

// ---- NVTX. A range is written when the first launch occurs while it is open, so the others cost no room.

typedef struct Range { struct Range *older; const char *domain; u64 id, start, thread; int written; char text[]; } Range;
static Range *ranges;  // the open ones of all threads. One with a start and an end has the thread 0
static pthread_mutex_t range_lock = PTHREAD_MUTEX_INITIALIZER;
static void lock_ranges(void) { pthread_mutex_lock(&range_lock); }
static void unlock_ranges(void) { pthread_mutex_unlock(&range_lock); }

static char *narrowed(const wchar_t *wide) {
  char *text = malloc(4 * wcslen(wide) + 1), *at = text;
  for (; text && *wide; wide++) {
    int more = (*wide > 0x7f) + (*wide > 0x7ff) + (*wide > 0xffff);
    *at++ = more ? 0xff80 >> more | *wide >> 6 * more : *wide;
    while (more--) *at++ = 0x80 | (*wide >> 6 * more & 0x3f);
  }
  if (text) *at = 0;
  return text;
}

static int depth(const char *domain) {
  int count = 0;
  for (Range *each = ranges; each; each = each->older) count += each->domain == domain && each->thread == thread();
  return count;
}

// Gives the depth of a thread's range, and the id of any other.
enum { NARROW = 1, WIDE, REGISTERED };  // the handle of a registered string, or of a domain, is our copy of it
static u64 begin(u64 owner, const char *domain, int type, const void *message) {
  static u64 ids;
  char *copy = type == WIDE && message ? narrowed(message) : NULL;
  const char *text = copy ? copy : message && (type == NARROW || type == REGISTERED) ? message : "";
  Range *range = malloc(sizeof *range + strlen(text) + 1);
  lock_ranges();
  u64 result = owner ? (u64)depth(domain) : ids + 1;
  if (range) {
    *range = (Range){ranges, domain, ++ids, now(), owner, 0};
    strcpy(range->text, text);
    ranges = range;
  }
  unlock_ranges();
  free(copy);
  return result;
}

// Ends the range with this id, or for 0 the thread's innermost in the domain.
static int end_in(const char *domain, u64 id) {
  lock_ranges();
  Range **link = &ranges, *range;
  while ((range = *link) && (id ? range->id != id : range->thread != thread() || range->domain != domain))
    link = &range->older;
  if (range && range->written) NOTE(CLOSE, NULL, range->id, now());
  if (range) *link = range->older;
  int result = range ? depth(domain) : -1;
  unlock_ranges();
  free(range);
  return result;
}

static void write_ranges(void) {
  lock_ranges();
  for (Range *each = ranges; each && !each->written; each->written = 1, each = each->older)
    NOTE(OPEN, each->text, each->id, each->start, each->thread, each->domain ? symbol(each->domain) : 0);
  unlock_ranges();
}

#define MESSAGE(event) event ? AT(int, event, 32) : 0, event ? AT(void *, event, 40) : NULL
static int push_in(const char *domain, const void *event) { return begin(thread(), domain, MESSAGE(event)); }
static int push_event(const void *event) { return push_in(NULL, event); }
static int push_narrow(const char *text) { return begin(thread(), NULL, NARROW, text); }
static int push_wide(const wchar_t *text) { return begin(thread(), NULL, WIDE, text); }
static int pop_in(const char *domain) { return end_in(domain, 0); }
static int pop(void) { return pop_in(NULL); }
static u64 start_in(const char *domain, const void *event) { return begin(0, domain, MESSAGE(event)); }
static u64 start_event(const void *event) { return start_in(NULL, event); }
static u64 start_narrow(const char *text) { return begin(0, NULL, NARROW, text); }
static u64 start_wide(const wchar_t *text) { return begin(0, NULL, WIDE, text); }
static void stop_in(const char *domain, u64 id) { end_in(domain, id ? id : UINT64_MAX); }
static void stop(u64 id) { stop_in(NULL, id); }
static char *keep_narrow(const char *domain, const char *text) { return (void)domain, strdup(text ? text : ""); }
static char *keep_wide(const char *domain, const wchar_t *text) { return (void)domain, narrowed(text ? text : L""); }
static char *domain_narrow(const char *name) { return keep_narrow(NULL, name); }
static char *domain_wide(const wchar_t *name) { return keep_wide(NULL, name); }

int InitializeInjectionNvtx2(const void *(*exports)(u32)) {
  static const struct { int module; unsigned slot; void *function; } ours[] = {
      {1, 4, start_event}, {1, 5, start_narrow}, {1, 6, start_wide}, {1, 7, stop}, {1, 8, push_event},
      {1, 9, push_narrow}, {1, 10, push_wide}, {1, 11, pop}, {5, 2, start_in}, {5, 3, stop_in}, {5, 4, push_in},
      {5, 5, pop_in}, {5, 10, keep_narrow}, {5, 11, keep_wide}, {5, 12, domain_narrow}, {5, 13, domain_wide}};
  const void *table = exports(1);
  int (*slots_of)(int, void ****, unsigned *) = table ? AT(void *, table, 8) : NULL;
  for (size_t each = 0; slots_of && each < COUNT(ours); each++) {
    void ***slots;
    unsigned count;
    if (slots_of(ours[each].module, &slots, &count) && ours[each].slot < count && slots[ours[each].slot])
      *slots[ours[each].slot] = ours[each].function;
  }
  return slots_of != NULL;
}

// ---- CUPTI

enum { DRIVER_DOMAIN = 1, RESOURCE_DOMAIN = 3, KERNEL_ACTIVITY = 10, FORCED = 1 };
enum { CONTEXT_ENDS = 2, MODULE_LOADED = 6, MODULE_ENDS = 7, NODE_CREATED = 13, NODE_CLONED = 20 };
static int (*flush)(u32), (*next_record)(void *, size_t, void **), (*node_id)(void *, u64 *), (*disable)(int);
static int (*current_device)(int *);
static void *driver;

// The window: recording is on or off, and changes only at a call, whose number then bounds the launches to keep.
static _Atomic int on, paused;
static _Atomic u32 lowest, highest;

static int has_expired(u64 time) { return control->duration && control->begin && time > control->begin + control->duration; }

static int is_recording(u32 call, int launches) {
  u64 time = now(), unset = 0;
  int wanted = !paused && time >= control->delay_until && !has_expired(time);
  if (wanted && launches) __atomic_compare_exchange_n(&control->begin, &unset, time, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  if (on != wanted) {
    if (wanted && !highest) lowest = call;
    highest = wanted ? UINT32_MAX : call;
    NOTE(WINDOW, NULL, call, on = wanted);
  }
  return wanted;
}

static void give_buffer(void **buffer, size_t *size, size_t *most_records) {
  *size = (*buffer = malloc(BUFFER)) ? BUFFER : 0;
  *most_records = 0;
}

static void take_buffer(void *context, u32 stream, void *buffer, size_t size, size_t filled) {
  (void)context, (void)stream, (void)size;
  for (void *at = NULL; alive && filled && !next_record(buffer, filled, &at);) {
    if (AT(u32, at, 0) != KERNEL_ACTIVITY || AT(u32, at, 92) < lowest || AT(u32, at, 92) > highest) continue;
    const u32 *shape = &AT(u32, at, 52);
    // The call, name, start, end, device, stream, graph, node, registers, shared memory, grid and block.
    u64 name = symbol(AT(char *, at, 104));
    NOTE(KERNEL, NULL, AT(u32, at, 92), name, AT(u64, at, 16), AT(u64, at, 24), AT(u32, at, 40), AT(u32, at, 48),
         AT(u32, at, 156), AT(u64, at, 144), AT(uint16_t, at, 6), shape[6] + shape[7], shape[0], shape[1], shape[2],
         shape[3], shape[4], shape[5]);
  }
  free(buffer);
}

static void describe_devices(void) {
  int (*attribute)(int *, int, int) = dlsym(driver, "cuDeviceGetAttribute");
  int (*name_of)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
  char name[256];
  current_device = dlsym(driver, "cuCtxGetDevice");
  for (int device = 0; attribute && name_of && !name_of(name, sizeof name, device); device++) {
    // Compute capability, multiprocessors, clock, the memory's clock and bus, and the L2 cache.
    int values[] = {75, 76, 16, 13, 36, 37, 38};
    for (size_t each = 0; each < COUNT(values); each++)
      if (attribute(&values[each], values[each], device)) values[each] = 0;
    NOTE(DEVICE, name, device, values[0], values[1], values[2], values[3], values[4], values[5], values[6]);
  }
}

static void save_module(u32 id, const char *cubin, size_t size) {
  char name[sizeof path + 32];
  snprintf(name, sizeof name, "%s.%u.cubin", path, id);
  int file = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  while (file >= 0 && size) {
    ssize_t written = write(file, cubin, size);
    if (written > 0) cubin += written, size -= written;
    else if (errno != EINTR) break;
  }
  if (file < 0 || size) fail("write", errno);
  if (file >= 0) close(file);
  NOTE(MODULE, NULL, id);
}

// A launch names a function's handle, and CUPTI a module's number. They meet here: a module is loaded during a
// call that makes or uses a handle, which may be long after the load that the program asked for.
typedef enum {
  LOADS, DERIVES, USES,                   // makes a module or library; gets a handle from another; may load lazily
  LAUNCHES, LAUNCHES_EX, REPLAYS,         // a kernel, in two layouts; a graph
  ADDS_NODE, SETS_NODE, UPDATES, CAPTURES,  // build or change a graph
  STARTS, STOPS
} Role;
static const struct Api { const char *name; Role role; int offset; /* of the handle, or of the node's settings */ } apis[] = {
    {"cuModuleLoad", LOADS, 0}, {"cuModuleLoadData", LOADS, 0}, {"cuModuleLoadDataEx", LOADS, 0},
    {"cuModuleLoadFatBinary", LOADS, 0}, {"cuLibraryLoadData", LOADS, 0}, {"cuLibraryLoadFromFile", LOADS, 0},
    {"cuModuleGetFunction", DERIVES, 8}, {"cuLibraryGetKernel", DERIVES, 8}, {"cuLibraryGetModule", DERIVES, 8},
    {"cuKernelGetFunction", DERIVES, 8}, {"cuFuncLoad", USES, 0}, {"cuFuncSetAttribute", USES, 0},
    {"cuFuncGetAttribute", USES, 16}, {"cuKernelSetAttribute", USES, 8}, {"cuKernelGetAttribute", USES, 16},
    {"cuLaunchKernel", LAUNCHES, 0}, {"cuLaunchCooperativeKernel", LAUNCHES, 0}, {"cuLaunchKernelEx", LAUNCHES_EX, 8},
    {"cuGraphLaunch", REPLAYS, 0}, {"cuGraphAddKernelNode", ADDS_NODE, 32}, {"cuGraphKernelNodeSetParams", SETS_NODE, 8},
    {"cuGraphExecKernelNodeSetParams", SETS_NODE, 16}, {"cuGraphExecUpdate", UPDATES, 0},
    {"cuGraphNodeSetParams", UPDATES, 0}, {"cuGraphExecNodeSetParams", UPDATES, 0}, {"cuStreamBeginCapture", CAPTURES, 0},
    {"cuProfilerStart", STARTS, 0}, {"cuProfilerStop", STOPS, 0}};
static const struct Api *api_of[4096];
static __thread struct { u32 modules[8], count; u64 node; int recording; } during;  // this thread's current call

static void on_resource(u32 event, const void *data) {
  const void *what = AT(void *, data, 16);
  u64 node = 0, original = 0;
  if (event == MODULE_LOADED && AT(char *, what, 16)) {
    save_module(AT(u32, what, 0), AT(char *, what, 16), AT(size_t, what, 8));
    if (during.count < COUNT(during.modules)) during.modules[during.count++] = AT(u32, what, 0);
  }
  if (event == MODULE_ENDS) NOTE(UNLOAD, NULL, AT(u32, what, 0));
  if (event == NODE_CREATED) node_id(AT(void *, what, 16), &during.node);
  if (event == NODE_CLONED && !node_id(AT(void *, what, 16), &node) && !node_id(AT(void *, what, 24), &original))
    NOTE(CLONE, NULL, node, original);
  if (event == CONTEXT_ENDS) flush(0);
}

static void note_call(Role role, const void *data, u64 handle) {
  static pthread_once_t described = PTHREAD_ONCE_INIT;
  static const u32 no_shape[6];
  const void *arguments = AT(void *, data, 16);
  const u32 *shape = role == LAUNCHES ? &AT(u32, arguments, 8) : role == LAUNCHES_EX ? AT(u32 *, arguments, 0) : NULL;
  u64 name = shape ? symbol(AT(char *, data, 32)) : 0;
  int device = 0;
  pthread_once(&described, describe_devices);
  if (current_device) current_device(&device);
  write_ranges();
  if (!shape) shape = no_shape;
  NOTE(CALL, NULL, AT(u32, data, 64), name, now(), thread(), handle, role == REPLAYS ? 0 : during.node, device,
       shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]);
}

static void on_call(const struct Api *api, const void *data) {
  const void *arguments = AT(void *, data, 16);
  Role role = api->role;
  int launches = role == LAUNCHES || role == LAUNCHES_EX || role == REPLAYS, switches = role == STARTS || role == STOPS;
  int builds = role == LAUNCHES || role == LAUNCHES_EX || role == ADDS_NODE || role == SETS_NODE;
  if (!AT(int, data, 0)) {  // it is entered
    if (switches) paused = role == STOPS;
    during.count = during.node = 0;
    during.recording = (launches || switches) && is_recording(AT(u32, data, 64), launches) && launches;
    return;
  }
  if (switches || *AT(int *, data, 24)) return;  // the second if the call failed
  if (role == CAPTURES) return NOTE(CAPTURE, NULL, now());
  if (role == UPDATES) return NOTE(FORGET, NULL, 0);
  u64 handle = role == LOADS ? *AT(u64 *, arguments, 0) : AT(u64, arguments, api->offset);
  if (role == ADDS_NODE || role == SETS_NODE) handle = AT(u64, handle, 0) ? AT(u64, handle, 0) : AT(u64, handle, 56);
  if (role == SETS_NODE && node_id(AT(void *, arguments, api->offset - 8), &during.node)) return NOTE(FORGET, NULL, 0);
  if (role == LOADS) NOTE(HANDLE, NULL, handle, 0);
  if (role == DERIVES) NOTE(HANDLE, NULL, *AT(u64 *, arguments, 0), handle);
  for (u32 each = 0; role != REPLAYS && each < during.count; each++) NOTE(OWNS, NULL, handle, during.modules[each]);
  // A graph is often built before the recording starts.
  if (during.recording || (during.node && builds)) note_call(role, data, handle);
}

static void on_event(void *user, int domain, u32 id, const void *data) {
  int error = errno;
  (void)user;
  if (alive && domain == RESOURCE_DOMAIN) on_resource(id, data);
  if (alive && domain == DRIVER_DOMAIN && id < COUNT(api_of) && api_of[id]) on_call(api_of[id], data);
  errno = error;
}

// ---- Start and end. A kernel's times stay with CUPTI until they are flushed.

static pthread_mutex_t flush_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int flushing;

static void *keep_flushing(void *unused) {
  for (int enabled = 1; flushing; usleep(FLUSH_MICROSECONDS)) {
    pthread_mutex_lock(&flush_lock);
    if (flushing && enabled && (!alive || (!on && has_expired(now())))) {
      disable(KERNEL_ACTIVITY);
      enabled = 0;
    }
    if (flushing) flush(0);
    pthread_mutex_unlock(&flush_lock);
  }
  return unused;
}

// Python calls this too, before an exit that skips the exit handlers.
void sassinspect_finish(void) {
  if (!flushing) return;
  pthread_mutex_lock(&flush_lock);
  flushing = 0;
  flush(FORCED);
  pthread_mutex_unlock(&flush_lock);
}

static void in_child(void) {
  alive = flushing = 0;  // it cannot use its parent's CUDA, but may start its own if the parent had none
  unlock_ranges();
}

__attribute__((constructor)) static void on_load(void) { pthread_atfork(lock_ranges, unlock_ranges, in_child); }

static void *load_cupti(void) {
  void *library = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);  // the program's own comes first
  if (!library) library = dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
  return library || !getenv("SASSINSPECT_CUPTI") ? library : dlopen(getenv("SASSINSPECT_CUPTI"), RTLD_LAZY);
}

static int open_log(const char *folder) {
  snprintf(path, sizeof path, "%s/control", folder);
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return 0;
  control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (control == MAP_FAILED) return 0;
  snprintf(path, sizeof path, "%s/XXXXXX.log", folder);
  if ((file = mkstemps(path, 4)) < 0) return fail("write", errno), 0;
  close(file);
  return alive = 1;
}

#define NEED(variable, name) if (!(variable = dlsym(cupti, name))) return fail("load", 0), 1
#define TRY(step, call) if ((status = call)) return fail(step, status), 1

int InitializeInjection(void) {
  const char *folder = getenv("SASSINSPECT_TRACE_FOLDER"), *name;
  if (control || !folder || !open_log(folder)) return 1;
  driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void *cupti = load_cupti(), *subscriber;
  if (!cupti) return fail("load", 0), 1;
  int status, (*subscribe)(void **, void *, void *), (*listen)(u32, void *, int, u32), (*name_of)(int, u32, const char **);
  int (*use_buffers)(void *, void *), (*enable)(int), (*timestamp)(u64 *);
  NEED(subscribe, "cuptiSubscribe");
  NEED(listen, "cuptiEnableCallback");
  NEED(name_of, "cuptiGetCallbackName");
  NEED(node_id, "cuptiGetGraphNodeId");
  NEED(timestamp, "cuptiGetTimestamp");
  NEED(use_buffers, "cuptiActivityRegisterCallbacks");
  NEED(enable, "cuptiActivityEnable");
  NEED(disable, "cuptiActivityDisable");
  NEED(flush, "cuptiActivityFlushAll");
  NEED(next_record, "cuptiActivityGetNextRecord");
  TRY("subscribe", subscribe(&subscriber, on_event, NULL));
  for (u32 id = 1; id < COUNT(api_of); id++) {
    size_t length = name_of(DRIVER_DOMAIN, id, &name) || !name ? 0 : strcspn(name, "_");  // less "_v2" and "_ptsz"
    for (size_t each = 0; length && each < COUNT(apis); each++)
      if (!strncmp(name, apis[each].name, length) && !apis[each].name[length]) api_of[id] = &apis[each];
    if (api_of[id]) TRY("callbacks", listen(1, subscriber, DRIVER_DOMAIN, id));
  }
  const u32 events[] = {CONTEXT_ENDS, MODULE_LOADED, MODULE_ENDS, NODE_CREATED, NODE_CLONED};
  for (size_t each = 0; each < COUNT(events); each++) TRY("callbacks", listen(1, subscriber, RESOURCE_DOMAIN, events[each]));
  TRY("activity", use_buffers(give_buffer, take_buffer));
  TRY("activity", enable(KERNEL_ACTIVITY));
  u64 cupti_time = now();
  timestamp(&cupti_time);
  NOTE(PROCESS, NULL, getpid(), now(), cupti_time);
  paused = control->waits;
  is_recording(0, 0);

  sigset_t all, before;  // signals are for the program's threads
  pthread_t flusher;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  flushing = 1;
  if (!pthread_create(&flusher, NULL, keep_flushing, NULL)) pthread_detach(flusher);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  atexit(sassinspect_finish);
  return 1;
}
