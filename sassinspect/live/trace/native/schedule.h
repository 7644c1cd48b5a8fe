// Decides during which launches operators are recorded, without knowing where a step begins or how many follow.
//
// Recording operators slows the host, and a step that repeats an earlier one needs none: twins.py gives it those
// of its twins. So they are recorded for as long as the program does something new. The unit is a pair of
// launches that follow each other on a thread, each with its kernel, grid and block. Recording goes on until every
// pair has come three times or is overdue. A pair that comes once in each step thus keeps it on for the step
// that brought the pair, which is usually warm-up, and for two more. All lengths below count launches.

enum {
  AT_FIRST = 2048,         // always recorded. Until a step repeats, a model's layers look like steps
  AT_FIRST_MARKED = 8192,  // the same after cudaProfilerStart, by which a user marks the steps that matter
  SIGHTINGS = 3,
  SLACK = 128,             // how much later than expected a pair may come again
  LONGEST_RUN = 16384,     // after recording this many, it rests for three times as many
  FIRST_REVIEW = 16384,    // here all pairs count as new again, and then each time that the count has quadrupled
  MOST_PAIRS = 1 << 14
};

typedef struct { u64 hash; u32 pair; } Trail;  // a thread's last launch, and the position of the pair that it ended
typedef struct { u64 key, last, due; u32 sightings, next; } Pair;  // `next` is the position of the pair that last followed
static struct {
  u64 launches, spent, rest_until, review_at;
  u64 until;  // the latest `due` of any pair
  u32 count;
  Pair pairs[MOST_PAIRS];
  uint16_t slots[2 * MOST_PAIRS];  // a hash table of positions in `pairs`, counted from 1
} schedule;

APART static Pair *pair_of(u64 key) {
  if (schedule.count == MOST_PAIRS) schedule.count = 0, memset(schedule.slots, 0, sizeof schedule.slots);
  size_t at = key % COUNT(schedule.slots);
  while (schedule.slots[at] && schedule.pairs[schedule.slots[at] - 1].key != key) at = (at + 1) % COUNT(schedule.slots);
  if (!schedule.slots[at]) schedule.pairs[schedule.count] = (Pair){.key = key}, schedule.slots[at] = ++schedule.count;
  return &schedule.pairs[schedule.slots[at] - 1];
}

// The hash table is seldom in the cache, so this first tries the pair that followed last time, which is prefetched.
static Pair *next_pair(Trail *trail, u64 hash) {
  u64 key = mixed(mixed(1, trail->hash), hash);
  u32 at = schedule.pairs[trail->pair].next;
  if (RARELY(at >= schedule.count || schedule.pairs[at].key != key)) at = pair_of(key) - schedule.pairs;
  schedule.pairs[trail->pair].next = at;
  *trail = (Trail){hash, at};
  __builtin_prefetch(&schedule.pairs[schedule.pairs[at].next]);
  return &schedule.pairs[at];
}

APART static void sight(Pair *pair, u64 launch) {
  u64 distance = pair->last && launch - pair->last < LONGEST_RUN ? launch - pair->last : 0, was_due = pair->due;
  pair->due = ++pair->sightings < SIGHTINGS ? launch + distance + SLACK : 0;
  if (pair->due >= schedule.until) schedule.until = pair->due;
  else if (was_due == schedule.until) {
    schedule.until = 0;
    for (u32 each = 0; each < schedule.count; each++)
      if (schedule.pairs[each].due > schedule.until) schedule.until = schedule.pairs[each].due;
  }
}

// Takes the hash of a launch, and returns whether to record the operators that follow it. The caller holds a lock.
static int is_worth_recording(Trail *trail, u64 hash) {
  u64 launch = ++schedule.launches;
  if (RARELY(launch >= schedule.review_at && launch >= FIRST_REVIEW)) {
    schedule.review_at = 4 * launch;
    for (u32 each = 0; each < schedule.count; each++) schedule.pairs[each].sightings = 0;
  }
  Pair *pair = next_pair(trail, hash);
  int rests = launch < schedule.rest_until;
  if (RARELY(pair->sightings < SIGHTINGS) && !rests) sight(pair, launch);
  pair->last = launch;
  if (USUALLY(launch >= schedule.until && launch >= (control->waits ? AT_FIRST_MARKED : AT_FIRST)) || rests) return 0;
  if (++schedule.spent == LONGEST_RUN) schedule.spent = 0, schedule.rest_until = launch + 3 * LONGEST_RUN;
  return 1;
}
