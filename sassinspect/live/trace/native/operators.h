// Keeps each thread's open operators, as pytorch.cpp reports them, and switches those reports on and off.
// An operator is written at the first CUDA call inside it, so views and the like cost no room.

enum { DEEPEST = 64, STACK_WORDS = 4096, LONGEST_NAME = 255 };

// An operator's words are its name with zeros behind it, two spare ones for the head of its record, and its arguments.
static __thread struct {
  u32 depth, written;
  struct { const void *token; u32 name, head, end; } open[DEEPEST];
  u64 words[STACK_WORDS];
} stack;

static Lock operator_lock;
static void (*switch_reports)(int on);
static _Atomic int scheduled = 1, captures;
static _Atomic u64 burst;    // numbers the stretches in which operators are recorded. It is 0 between them
static _Atomic u64 entered;  // operators since the last CUDA call

// A graph's kernels have no twins, and it is often captured before the window opens.
static int wants_operators(void) { return ((scheduled && in_window) || captures > 0) && alive; }

APART static void switch_operators(int on) {
  static u64 bursts;
  lock(&operator_lock);
  if (switch_reports && on != (burst != 0) && on == wants_operators()) switch_reports(on), burst = on ? ++bursts : 0;
  unlock(&operator_lock);
}

// Recording starts at once, but only stops between two outermost operators, so that none loses a kernel.
static void start_operators_if_wanted(void) {
  if (RARELY(!burst && wants_operators())) switch_operators(1);
}

static void schedule_operators(Trail *trail, u64 launch) {
  if (RARELY(!switch_reports || control->all_operators)) return;
  lock(&operator_lock);
  int is_worth = is_worth_recording(trail, launch);
  if (RARELY(is_worth != scheduled)) scheduled = is_worth;  // this store is slow
  unlock(&operator_lock);
  start_operators_if_wanted();
}

// Writes the thread's open operators that the log lacks, and returns how many are open.
APART static u32 write_operators(void) {
  for (; stack.written < stack.depth; stack.written++) {
    u32 name = stack.open[stack.written].name, end = stack.open[stack.written].end;
    u64 *head = stack.words + stack.open[stack.written].head;
    head[0] = head[1] = 0;
    u64 key = hash_of(stack.words + name, 8 * (end - name));
    if (WRITTEN(key) != key) {
      head[0] = key, head[1] = symbol((const char *)(stack.words + name));
      append(DESCRIPTION, NULL, head, 8 * (stack.words + end - head));
      WRITTEN(key) = key;
    }
    NOTE(OPERATOR, NULL, thread(), stack.written, key);
  }
  return stack.depth;
}

// ---- What pytorch.cpp calls

void sassinspect_attach(void (*switcher)(int on)) {
  switch_reports = switcher;
  start_operators_if_wanted();
}

// `token` tells an operator from the others that are open. operators.py explains the arguments' words.
void sassinspect_enter(const void *token, const char *name, const u64 *arguments, size_t count) {
  u32 depth = stack.depth, start = depth ? stack.open[depth - 1].end : 0;
  if (!depth && !wants_operators()) return switch_operators(0);
  size_t length = strnlen(name, LONGEST_NAME), head = start + length / 8 + 1, end = head + 2 + count;
  if (depth == DEEPEST || end > STACK_WORDS) return;
  stack.words[head - 1] = 0;
  memcpy(stack.words + start, name, length);
  memcpy(stack.words + head + 2, arguments, 8 * count);
  stack.open[depth].token = token, stack.open[depth].name = start, stack.open[depth].head = head, stack.open[depth].end = end;
  stack.depth++;
  entered++;
}

void sassinspect_leave(const void *token) {
  for (u32 depth = stack.depth; depth--;)
    if (stack.open[depth].token == token) {
      stack.depth = depth;
      if (stack.written > depth) stack.written = depth;
      return;
    }
}

// A range of `record_function`, which PyTorch's optimizers and data loaders open too.
u64 sassinspect_open_range(const char *text) {
  u64 below;
  return open_range(thread(), "PyTorch", text, &below);
}

void sassinspect_close_range(u64 id) { stop(id); }
