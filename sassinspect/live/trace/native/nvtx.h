// Takes a program's NVTX ranges. A range is written at the first CUDA call inside it, so most cost no room.

// A range that lasts longer than this is written anyway, since the program may have waited for its data in it.
enum { LONG_RANGE_NANOSECONDS = 20000 };

typedef struct Range { struct Range *older; const char *domain; u64 id, start, thread; int written; char text[]; } Range;
static Range *ranges;  // the open ones of all threads. One with a start and an end has the thread 0
static Lock range_lock;
static _Atomic int has_new_ranges;  // whether one has opened since they were last written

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

// Opens a range and returns its id. `below` gets the number of the thread's other ranges in the domain.
static u64 open_range(u64 owner, const char *domain, const char *text, u64 *below) {
  static u64 ids;
  Range *range = malloc(sizeof *range + strlen(text) + 1);
  lock(&range_lock);
  u64 id = ++ids;
  *below = depth(domain);
  if (range) {
    *range = (Range){ranges, domain, id, now(), owner, 0};
    strcpy(range->text, text);
    ranges = range;
    atomic_store_explicit(&has_new_ranges, 1, memory_order_release);
  }
  unlock(&range_lock);
  return id;
}

// Returns the depth of a thread's range, and the id of any other.
enum { NARROW = 1, WIDE, REGISTERED };  // the handle of a registered string, or of a domain, is our copy of it
static u64 begin(u64 owner, const char *domain, int type, const void *message) {
  char *copy = type == WIDE && message ? narrowed(message) : NULL;
  const char *text = copy ? copy : message && (type == NARROW || type == REGISTERED) ? message : "";
  u64 below, id = open_range(owner, domain, text, &below);
  free(copy);
  return owner ? below : id;
}

static void write_range(Range *range) {
  NOTE(OPEN, range->text, range->id, range->start, range->thread, range->domain ? symbol(range->domain) : 0);
  range->written = 1;
}

// Ends the range with this id, or for 0 the thread's innermost in the domain.
static int end_in(const char *domain, u64 id) {
  lock(&range_lock);
  Range **link = &ranges, *range;
  while ((range = *link) && (id ? range->id != id : range->thread != thread() || range->domain != domain))
    link = &range->older;
  u64 end = now();
  if (range && !range->written && in_window && end > range->start + LONG_RANGE_NANOSECONDS) write_range(range);
  if (range && range->written) NOTE(CLOSE, NULL, range->id, end);
  if (range) *link = range->older;
  int result = range ? depth(domain) : -1;
  unlock(&range_lock);
  free(range);
  return result;
}

APART static void write_ranges(void) {
  lock(&range_lock);
  for (Range *each = ranges; each && !each->written; each = each->older) write_range(each);
  atomic_store_explicit(&has_new_ranges, 0, memory_order_release);
  unlock(&range_lock);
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
