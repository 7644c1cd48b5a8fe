// Takes CUPTI's records of what the GPU ran: kernels, copies and memsets. They arrive in buffers, long after the call.

enum { COPY_ACTIVITY = 1, MEMSET_ACTIVITY = 2, KERNEL_ACTIVITY = 10, PEER_COPY_ACTIVITY = 22, FORCED = 1, BUFFERS_ARE_CLEAR = 5 };
static const int activities[] = {KERNEL_ACTIVITY, COPY_ACTIVITY, MEMSET_ACTIVITY, PEER_COPY_ACTIVITY};
static int (*flush)(u32), (*next_record)(void *, size_t, void **), (*count_dropped)(void *, u32, size_t *), (*disable)(int);

// The window: recording is on or off, and changes only at a call, whose number then bounds the records to keep.
static _Atomic int paused;
static _Atomic u32 lowest, highest;

static int has_expired(u64 time) {
  return RARELY(control->duration) && control->begin && time > control->begin + control->duration;
}

static int is_recording(u32 call, u64 time, int launches) {
  u64 unset = 0;
  int wanted = USUALLY(!paused && time >= control->delay_until) && !has_expired(time);
  if (RARELY(!control->begin) && wanted && launches)
    __atomic_compare_exchange_n(&control->begin, &unset, time, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  if (RARELY(in_window != wanted)) {
    if (wanted && !highest) lowest = call;
    highest = wanted ? UINT32_MAX : call;
    in_window = wanted;
    NOTE(WINDOW, NULL, call, wanted);
    start_operators_if_wanted();
  }
  return wanted;
}

// CUPTI keeps a buffer while one of its kernels has not ended, so on a busy GPU only full ones come back, and a crash
// loses the times in the last. So buffers are small. Left to itself, CUPTI would wake a thread for each full one, and
// that thread slows the launches. It is told to do so only now and then, since recorder.c flushes anyway.
enum { BUFFER = 1 << 14, CUPTI_FLUSH_MILLISECONDS = 1000 };

// CUPTI asks for a buffer during a launch, so buffers are used again, and cleared by the thread that returns them.
typedef struct Spare { struct Spare *next; } Spare;
static Spare *spares;
static Lock spare_lock;

static void give_buffer(void **buffer, size_t *size, size_t *most_records) {
  lock(&spare_lock);
  Spare *spare = spares;
  if (spare) spares = spare->next, spare->next = NULL;
  unlock(&spare_lock);
  *buffer = spare ? spare : calloc(1, BUFFER);
  if (*buffer) control->buffers++;
  *size = *buffer ? BUFFER : 0;
  *most_records = 0;
}

static void keep_buffer(Spare *buffer, size_t size) {
  memset(buffer, 0, size);
  lock(&spare_lock);
  buffer->next = spares, spares = buffer;
  unlock(&spare_lock);
}

// Writes the call, name, start, end, device, stream, graph, node, registers, shared memory, grid and block.
static void note_kernel(const void *record) {
  const u32 call = AT(u32, record, 92), *shape = &AT(u32, record, 52);
  if (call < lowest || call > highest) return;
  u64 name = symbol(AT(char *, record, 104));
  NOTE(KERNEL, NULL, call, name, AT(u64, record, 16), AT(u64, record, 24), AT(u32, record, 40), AT(u32, record, 48),
       AT(u32, record, 156), AT(u64, record, 144), AT(uint16_t, record, 6), shape[6] + shape[7], shape[0], shape[1],
       shape[2], shape[3], shape[4], shape[5]);
}

// Writes the call, start, end, device, stream, bytes, whether it is a memset, a copy's direction, and the kinds of
// memory at its source and destination.
static void note_transfer(u32 kind, const void *record) {
  u32 call = AT(u32, record, kind == PEER_COPY_ACTIVITY ? 60 : 44);
  if (call < lowest || call > highest) return;
  NOTE(TRANSFER, NULL, call, AT(u64, record, 16), AT(u64, record, 24), AT(u32, record, 32), AT(u32, record, 40),
       AT(u64, record, 8), kind == MEMSET_ACTIVITY, AT(uint8_t, record, 4), AT(uint8_t, record, 5), AT(uint8_t, record, 6));
}

static void note_dropped(void *context, u32 stream) {
  size_t dropped = 0;
  if (!count_dropped(context, stream, &dropped) && dropped) NOTE(DROPPED, NULL, dropped);
}

static void take_buffer(void *context, u32 stream, void *buffer, size_t size, size_t filled) {
  for (void *record = NULL; alive && filled && !next_record(buffer, filled, &record);) {
    u32 kind = AT(u32, record, 0);
    if (kind == KERNEL_ACTIVITY) note_kernel(record);
    if (kind == COPY_ACTIVITY || kind == MEMSET_ACTIVITY || kind == PEER_COPY_ACTIVITY) note_transfer(kind, record);
  }
  note_dropped(context, stream);
  if (!buffer) return;
  control->buffers--;
  keep_buffer(buffer, size);
}
