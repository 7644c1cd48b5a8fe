// Records what a process asks of the GPU: its launches with their code, its copies and waits, and the ranges and
// operators around them. This file starts and ends the recording. Its parts are included below, in order of need.
//
// The CUDA driver loads it from CUDA_INJECTION64_PATH, and NVTX from NVTX_INJECTION64_PATH. It builds without
// the CUDA toolkit: its few offsets and numbers hold for CUDA 12 and 13, and the tests check them against
// NVIDIA's headers. It prints nothing and handles no signal.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

typedef uint64_t u64;
typedef uint32_t u32;
#define AT(type, base, offset) (*(type const *)((const char *)(base) + (offset)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Between two launches, a framework runs so much code that the processor forgets ours, and then each jump costs more
// than the work around it. So a call's usual path is compiled as one straight piece, and the rest is kept out of it.
#define STRAIGHT __attribute__((flatten))
#define APART __attribute__((noinline))
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#include "log.h"
#include "nvtx.h"
#include "schedule.h"
#include "operators.h"
#include "activity.h"
#include "calls.h"

// A kernel's times stay with CUPTI until they are flushed.
// A flush takes locks that launches need too, so only some rounds have one.
enum { ROUND_MICROSECONDS = 50000, ROUNDS_PER_FLUSH = 5 };
static pthread_mutex_t flush_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int flushing;

static void *keep_flushing(void *unused) {
  for (u32 enabled = 1, round = 0; flushing; usleep(ROUND_MICROSECONDS)) {
    prepare_chunks();
    pthread_mutex_lock(&flush_lock);
    if (flushing && enabled && (!alive || (!in_window && has_expired(now())))) {
      for (size_t each = 0; each < COUNT(activities); each++) disable(activities[each]);
      enabled = 0;
    }
    if (flushing && ++round % ROUNDS_PER_FLUSH == 0) flush(0);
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
  note_dropped(NULL, 0);
  pthread_mutex_unlock(&flush_lock);
}

static void before_fork(void) { lock(&operator_lock), lock(&range_lock); }
static void after_fork(void) { unlock(&range_lock), unlock(&operator_lock); }

static void in_child(void) {
  alive = flushing = 0;  // it cannot use its parent's CUDA, but may start its own if the parent had none
  thread_id = 0;
  after_fork();
}

__attribute__((constructor)) static void on_load(void) { pthread_atfork(before_fork, after_fork, in_child); }

// Returns the CUPTI that the program has loaded, if it has.
static void *own_cupti(void) {
  void *library = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
  return library ? library : dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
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
  alive = 1;
  return 1;
}

#define NEED(variable, name) if (!(variable = dlsym(cupti, name))) return fail("load", 0), 1
#define TRY(call) if ((status = call)) return fail(own ? "own" : "offered", status), 1

int InitializeInjection(void) {
  const char *folder = getenv("SASSINSPECT_TRACE_FOLDER"), *name;
  if (control || !folder || !open_log(folder)) return 1;
  driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const char *offered = getenv("SASSINSPECT_CUPTI");
  void *own = own_cupti(), *cupti = own || !offered || !*offered ? own : dlopen(offered, RTLD_LAZY), *subscriber;
  if (!cupti) return fail("load", 0), 1;
  int status, (*subscribe)(void **, void *, void *), (*listen)(u32, void *, int, u32), (*name_of)(int, u32, const char **);
  int (*use_buffers)(void *, void *), (*enable)(int), (*timestamp)(u64 *), (*set)(int, size_t *, void *);
  int (*flush_every)(u32);
  NEED(subscribe, "cuptiSubscribe");
  NEED(listen, "cuptiEnableCallback");
  NEED(name_of, "cuptiGetCallbackName");
  NEED(node_id, "cuptiGetGraphNodeId");
  NEED(timestamp, "cuptiGetTimestamp");
  NEED(use_buffers, "cuptiActivityRegisterCallbacks");
  NEED(set, "cuptiActivitySetAttribute");
  NEED(enable, "cuptiActivityEnable");
  NEED(disable, "cuptiActivityDisable");
  NEED(flush, "cuptiActivityFlushAll");
  NEED(flush_every, "cuptiActivityFlushPeriod");
  NEED(next_record, "cuptiActivityGetNextRecord");
  NEED(count_dropped, "cuptiActivityGetNumDroppedRecords");
  TRY(subscribe(&subscriber, on_event, NULL));
  for (u32 id = 1; id < COUNT(followed); id++)
    if (!name_of(DRIVER_DOMAIN, id, &name) && name && follow(id, name))
      TRY(listen(1, subscriber, DRIVER_DOMAIN, id));
  const u32 events[] = {MODULE_LOADED, MODULE_ENDS, NODE_CREATED, NODE_CLONED};
  for (size_t each = 0; each < COUNT(events); each++) TRY(listen(1, subscriber, RESOURCE_DOMAIN, events[each]));
  set(BUFFERS_ARE_CLEAR, &(size_t){1}, &(uint8_t){1});
  TRY(use_buffers(give_buffer, take_buffer));
  flush_every(CUPTI_FLUSH_MILLISECONDS);
  for (size_t each = 0; each < COUNT(activities); each++) TRY(enable(activities[each]));
  u64 cupti_time = now();
  timestamp(&cupti_time);
  NOTE(PROCESS, NULL, getpid(), now(), cupti_time);
  paused = control->waits;
  is_recording(0, now(), 0);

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
