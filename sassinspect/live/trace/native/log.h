// The log of one process, which records.py reads. It is a mapped file, so a crash loses none of it.
// The file has chunks of records. A record is a kind, a size, some 64-bit numbers and a text.

enum {
  PROCESS = 1, DEVICE, MODULE, UNLOAD, HANDLE, OWNS, SYMBOL, CALL, KERNEL, CLONE, FORGET, CAPTURE, WINDOW, OPEN, CLOSE,
  TRANSFER, DROPPED, THREAD, OPERATOR, DESCRIPTION
};
enum { CHUNK = 1 << 20, LONGEST_TEXT = 1 << 18 };
enum { CACHE_LINE = 64, PREFETCHED = 6 * CACHE_LINE };  // room for the records of the next call

// The program's errno stays as it was. Only functions that make system calls restore it, since each callback would be slower.
static void restore_errno(const int *saved) { errno = *saved; }
#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) const int saved_errno = errno

// Every launch takes a few locks, each for nanoseconds. A mutex would cost more than the work under it: its release
// waits for all earlier stores to reach the cache, and a thread that sleeps on it needs many microseconds to wake up.
typedef _Atomic int Lock;
static void unlock(Lock *held) { atomic_store_explicit(held, 0, memory_order_release); }

APART static void wait_for(Lock *wanted) {
  KEEP_ERRNO;
  for (u32 tries = 0; atomic_load_explicit(wanted, memory_order_relaxed); tries++)
    if (tries > 1 << 14) usleep(10);  // its holder may need this core
}

static void lock(Lock *wanted) {
  while (RARELY(atomic_exchange_explicit(wanted, 1, memory_order_acquire))) wait_for(wanted);
}

// All processes of a run share this with run.py, which explains it.
static struct { u64 begin, delay_until, duration, waits, all_operators; _Atomic u64 buffers; u32 failed, code; char step[32]; } *control;
static Lock log_lock;
static char path[4096], *chunk, *ahead[4];
static _Atomic size_t chunks;
static size_t used = CHUNK;
static _Atomic int alive, in_window;  // the log takes records; the user wants this part of the run

static u64 now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static __thread u64 thread_id;
static u64 thread(void) { return RARELY(!thread_id) ? thread_id = syscall(SYS_gettid) : thread_id; }

static void fail(const char *step, int code) {
  alive = 0;
  if (__atomic_exchange_n(&control->failed, 1, __ATOMIC_SEQ_CST)) return;
  control->code = code;
  snprintf(control->step, sizeof control->step, "%s", step);
}

// Returns a chunk of the file, or NULL with errno set. The room is claimed first, since a store into a mapping on a
// full disk kills the process.
static char *mapped_chunk(size_t number) {
  int file = open(path, O_RDWR | O_CLOEXEC), error = file < 0 ? errno : EINTR;
  while (error == EINTR) error = posix_fallocate(file, number * CHUNK, CHUNK);
  char *memory = error ? NULL : mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED, file, number * CHUNK);
  if (memory == MAP_FAILED) memory = NULL, error = errno;
  if (file >= 0) close(file);
  errno = error;
  return memory;
}

APART static void next_chunk(void) {
  KEEP_ERRNO;
  char **prepared = &ahead[chunks % COUNT(ahead)];
  if (chunk) munmap(chunk, CHUNK);
  chunk = *prepared ? *prepared : mapped_chunk(chunks);
  if (!chunk) fail("write", errno);
  *prepared = NULL, used = 0;
  chunks++;
}

// The first store into a page is a fault, which is slow in a virtual machine. A thread of ours takes those of the
// coming chunks, so that the program's threads do not.
static void prepare_chunks(void) {
  static size_t number;
  for (; alive && number < chunks + (chunks > 1 ? COUNT(ahead) : 1); number++) {
    char *memory = number < chunks ? NULL : mapped_chunk(number);
    for (size_t at = 0; memory && at < CHUNK; at += 4096)
      __atomic_compare_exchange_n(memory + at, &(char){0}, 0, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    lock(&log_lock);
    if (number >= chunks) ahead[number % COUNT(ahead)] = memory, memory = NULL;
    unlock(&log_lock);
    if (memory) munmap(memory, CHUNK);  // a writer needed it sooner
  }
}

static void append(u32 kind, const char *text, const u64 *numbers, size_t bytes) {
  if (RARELY(!alive)) return;
  size_t length = text ? strnlen(text, LONGEST_TEXT) : 0, size = 8 + bytes + (length + 7) / 8 * 8;
  lock(&log_lock);
  if (RARELY(used + size > CHUNK) && alive) next_chunk();
  if (USUALLY(alive)) {
    memcpy(chunk + used + 8, numbers, bytes);
    if (length) memcpy(chunk + used + 8 + bytes, text, length);
    __atomic_store_n((u64 *)(chunk + used), (u64)size << 32 | kind, __ATOMIC_RELEASE);  // last: whole or absent
    used += size;
#pragma GCC unroll 8
    for (size_t at = 0; at < PREFETCHED; at += CACHE_LINE) __builtin_prefetch(chunk + used + at, 1);
  }
  unlock(&log_lock);
}
#define NOTE(kind, text, ...) append(kind, text, (u64[]){__VA_ARGS__}, sizeof((u64[]){__VA_ARGS__}))

static u64 mixed(u64 hash, u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// This takes eight bytes at a time, since a kernel's name can have thousands.
static u64 hash_of(const void *data, size_t size) {
  u64 hash = mixed(1, size + 2), word = 0;
  const char *at = data;
  for (; size >= 8; at += 8, size -= 8) hash = mixed(hash, (memcpy(&word, at, 8), word));
  word = 0;
  return mixed(hash, (memcpy(&word, at, size), word));
}

// The hashes of what the log already holds. One that is pushed out of here is only written again.
static _Atomic u64 written[1 << 14];
#define WRITTEN(hash) written[(hash) % COUNT(written)]

// Returns the hash that stands for a name in the log. The name itself is written once.
APART static u64 symbol(const char *name) {
  if (!name) name = "";
  u64 hash = hash_of(name, strlen(name));
  if (WRITTEN(hash) != hash) NOTE(SYMBOL, name, hash), WRITTEN(hash) = hash;
  return hash;
}
