// Follows the calls of the driver, and the modules and graph nodes that it makes during them.

enum { DRIVER_DOMAIN = 1, RESOURCE_DOMAIN = 3 };
enum { MODULE_LOADED = 6, MODULE_ENDS = 7, NODE_CREATED = 13, NODE_CLONED = 20 };
static int (*node_id)(void *, u64 *), (*current_device)(int *);
static void *driver;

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

typedef struct { u64 function, module_loads, symbol; } Name;

// What a thread keeps between its callbacks. It is one variable, since it takes a call to find each thread-local one.
typedef struct {
  u64 start, burst, node;  // of the call that the thread is in
  int recording;
  u32 loaded, modules[8];  // those that were loaded during that call
  u64 thread;
  u32 context;
  int device;
  Trail trail;
  Name names[256];
} Caller;

static Caller *this_caller(void) {
  static __thread Caller caller;
  Caller *address = &caller;
  __asm__("" : "+r"(address));  // or the compiler looks it up again at each use
  return address;
}

// This runs at a thread's first call, and whenever its context has changed. The thread's name tells whether PyTorch
// runs backward passes on it.
APART static void enter_context(Caller *caller, u32 context) {
  static pthread_once_t described = PTHREAD_ONCE_INIT;
  KEEP_ERRNO;
  char name[17] = "";
  pthread_once(&described, describe_devices);
  if (!caller->thread && !prctl(PR_GET_NAME, name)) NOTE(THREAD, name, thread());
  caller->thread = thread();
  if (current_device && !current_device(&caller->device)) caller->context = context;
}

static void save_module(u32 id, const char *cubin, size_t size) {
  KEEP_ERRNO;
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
// The order of the roles matters: up to TIMED they are timed, and up to USES they are frequent.
typedef enum {
  LAUNCHES, LAUNCHES_EX, REPLAYS,         // a kernel, in two layouts; a graph
  TIMED,                                  // copies, sets, allocates or waits
  USES, DERIVES, LOADS,                   // may load lazily; gets a handle from another; makes a module or library
  ADDS_NODE, SETS_NODE, UPDATES,          // build or change a graph
  CAPTURES, ENDS_CAPTURE,
  ENDS_CONTEXT, STARTS, STOPS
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
    {"cuStreamBeginCaptureToGraph", CAPTURES, 0}, {"cuStreamEndCapture", ENDS_CAPTURE, 0},
    {"cuMemcpy*", TIMED, 0}, {"cuMemset*", TIMED, 0}, {"cuStreamSynchronize", TIMED, 0}, {"cuEventSynchronize", TIMED, 0},
    {"cuCtxSynchronize", TIMED, 0}, {"cuMemAlloc", TIMED, 0}, {"cuMemAllocPitch", TIMED, 0}, {"cuMemAllocManaged", TIMED, 0},
    {"cuMemAllocHost", TIMED, 0}, {"cuMemHostAlloc", TIMED, 0}, {"cuMemFree", TIMED, 0}, {"cuMemFreeHost", TIMED, 0},
    {"cuCtxDestroy", ENDS_CONTEXT, 0}, {"cuDevicePrimaryCtxRelease", ENDS_CONTEXT, 0},
    {"cuDevicePrimaryCtxReset", ENDS_CONTEXT, 0}, {"cuProfilerStart", STARTS, 0}, {"cuProfilerStop", STOPS, 0}};
static struct { const struct Api *api; u64 name; } followed[4096];  // by CUPTI's number for a call

// Returns whether the recorder follows a call of the driver, and notes how. A `*` in `apis` stands for any ending.
static int follow(u32 id, const char *name) {
  char plain[64];
  snprintf(plain, sizeof plain, "%.*s", (int)strcspn(name, "_"), name);  // less "_v2" and "_ptsz"
  for (size_t each = 0; each < COUNT(apis); each++)
    if (!fnmatch(apis[each].name, plain, 0)) followed[id].api = &apis[each], followed[id].name = symbol(plain);
  return followed[id].api != NULL;
}

// A function keeps its name, but a later module may get the handles of one that was unloaded.
static _Atomic u64 module_loads = 1;

// Returns `symbol(name)` without reading the name again, which is long and seldom in the cache.
static u64 symbol_of(Caller *caller, u64 function, const char *name) {
  Name *known = &caller->names[mixed(1, function) % COUNT(caller->names)];
  u64 loads = module_loads;
  if (RARELY(known->function != function || known->module_loads != loads)) *known = (Name){function, loads, symbol(name)};
  return known->symbol;
}

APART static void on_resource(Caller *caller, u32 event, const void *data) {
  const void *what = AT(void *, data, 16);
  u64 node = 0, original = 0;
  if (event == MODULE_LOADED) module_loads++;
  if (event == MODULE_LOADED && AT(char *, what, 16)) {
    save_module(AT(u32, what, 0), AT(char *, what, 16), AT(size_t, what, 8));
    if (caller->loaded < COUNT(caller->modules)) caller->modules[caller->loaded++] = AT(u32, what, 0);
  }
  if (event == MODULE_ENDS) NOTE(UNLOAD, NULL, AT(u32, what, 0));
  if (event == NODE_CREATED) node_id(AT(void *, what, 16), &caller->node);
  if (event == NODE_CLONED && !node_id(AT(void *, what, 16), &node) && !node_id(AT(void *, what, 24), &original))
    NOTE(CLONE, NULL, node, original);
}

static void note_call(Caller *caller, u32 id, const void *data, u64 handle) {
  static const u32 no_shape[6];
  const void *arguments = AT(void *, data, 16);
  Role role = followed[id].api->role;
  const u32 *shape = role == LAUNCHES ? &AT(u32, arguments, 8) : role == LAUNCHES_EX ? AT(u32 *, arguments, 0) : NULL;
  u64 end = now(), name = shape ? symbol_of(caller, handle, AT(char *, data, 32)) : 0;
  u64 node = role == REPLAYS ? 0 : caller->node;
  u32 context = AT(u32, data, 48);
  if (RARELY(!context || context != caller->context)) enter_context(caller, context);
  if (RARELY(has_new_ranges)) write_ranges();
  if (!shape) shape = no_shape;
  u64 depth = RARELY(caller->burst) ? write_operators() : 0;
  u64 recorded = RARELY(entered) ? atomic_exchange(&entered, 0) : 0;
  // This takes a lock, which would wait for the stores of the record if it came after them.
  if (role != TIMED && !node) schedule_operators(&caller->trail, mixed(hash_of(shape, sizeof no_shape), name ? name : handle));
  NOTE(CALL, NULL, AT(u32, data, 64), followed[id].name, caller->start, end, caller->thread, caller->burst, depth,
       recorded, name, handle, node, caller->device, shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]);
}

static void on_entry(Caller *caller, Role role, const void *data) {
  if (RARELY(role == STARTS || role == STOPS)) paused = role == STOPS;
  // CUPTI allows a flush in the callback of a call, and not in that of a resource.
  if (RARELY(role == ENDS_CONTEXT)) flush(0);
  caller->loaded = caller->node = caller->recording = 0;
  if (RARELY(role == DERIVES || role == USES)) return;  // these need no time
  caller->start = now(), caller->burst = burst;
  if (USUALLY(role <= TIMED || role == STARTS || role == STOPS))
    caller->recording = is_recording(AT(u32, data, 64), caller->start, role < TIMED) && role <= TIMED;
}

static int has_failed(const void *data) { return *AT(int *, data, 24); }

// Takes the return of any call, whatever it did to modules, handles, graphs and captures.
APART static void on_any_return(Caller *caller, u32 id, const void *data) {
  const struct Api *api = followed[id].api;
  const void *arguments = AT(void *, data, 16);
  Role role = api->role;
  if (role == ENDS_CAPTURE && captures > 0) captures--;  // a capture that failed is over too
  if (role == ENDS_CAPTURE || role == ENDS_CONTEXT || role == STARTS || role == STOPS) return;
  if (has_failed(data)) return;
  if (role == CAPTURES) {
    NOTE(CAPTURE, NULL, now());
    captures++;
    return start_operators_if_wanted();
  }
  if (role == UPDATES) return NOTE(FORGET, NULL, 0);
  if (role == TIMED) {
    if (caller->recording && !caller->node) note_call(caller, id, data, 0);
    return;
  }
  u64 handle = role == LOADS ? *AT(u64 *, arguments, 0) : AT(u64, arguments, api->offset);
  if (role == ADDS_NODE || role == SETS_NODE) handle = AT(u64, handle, 0) ? AT(u64, handle, 0) : AT(u64, handle, 56);
  if (role == SETS_NODE && node_id(AT(void *, arguments, api->offset - 8), &caller->node)) return NOTE(FORGET, NULL, 0);
  if (role == LOADS) NOTE(HANDLE, NULL, handle, 0);
  if (role == DERIVES) NOTE(HANDLE, NULL, *AT(u64 *, arguments, 0), handle);
  for (u32 each = 0; role != REPLAYS && each < caller->loaded; each++) NOTE(OWNS, NULL, handle, caller->modules[each]);
  // A graph is often built before the recording starts.
  int builds = role == LAUNCHES || role == LAUNCHES_EX || role == ADDS_NODE || role == SETS_NODE;
  if (caller->recording || (caller->node && builds)) note_call(caller, id, data, handle);
}

// Nearly all calls launch, copy, wait or ask for an attribute, with no module loaded and no node made meanwhile.
static void on_return(Caller *caller, u32 id, const void *data) {
  const struct Api *api = followed[id].api;
  if (RARELY(api->role > USES || caller->loaded || caller->node)) return on_any_return(caller, id, data);
  if (USUALLY(caller->recording && !has_failed(data)))
    note_call(caller, id, data, api->role == TIMED ? 0 : AT(u64, AT(void *, data, 16), api->offset));
}

STRAIGHT static void on_event(void *user, int domain, u32 id, const void *data) {
  Caller *caller = this_caller();
  (void)user;
  if (RARELY(domain == RESOURCE_DOMAIN) && alive) on_resource(caller, id, data);
  if (USUALLY(alive && domain == DRIVER_DOMAIN && id < COUNT(followed) && followed[id].api)) {
    if (AT(int, data, 0)) on_return(caller, id, data);
    else on_entry(caller, followed[id].api->role, data);
  }
}
