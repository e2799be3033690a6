// What Python hands to the engine and gets back. layout.py describes the same records, field for field.
#pragma once
#include <stdint.h>

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;

// The engine counts its work in ticks. A launch takes the same number on every machine, and with any number of cores.

enum Space { GENERIC, GLOBAL, SHARED, LOCAL };
enum Format { INTEGER, F16, BF16, F32, F64, TF32, E4M3, E5M2 };
enum Rounding { NEAREST, TO_ZERO, DOWN, UP, AWAY };
enum Flag {
  FTZ = 1, SATURATE = 2, RELU = 4, FINITE = 8, LEADER = 32, UNIFORM = 64, ALIGNED = 128,
  STRONG = 16,                            // A load or a store that may meet an atomic without a race.
  BLOCK_SCOPE = 256, SYSTEM_SCOPE = 512,  // With neither, the scope is the GPU.
  VOLATILE = 1024,
  UNCACHED = 2048,                        // A load that goes past the SM's L1 cache.
  OBSERVES = 4096,                        // A strong read whose value the program uses.
  NON_COHERENT = 8192,                    // A load of read-only data, as through __ldg.
};

// One step of a program. linker.py turns each PTX statement into one or a few.
struct Instruction {
  i64 op, site;           // A row of OPERATIONS, and the PTX statement that this came from.
  i64 guard, negate;      // The predicate's register, or 0.
  i64 bits, is_signed, format, from_bits, from_signed, from_format;
  i64 rounding, flags, mode, space, count;
  i64 d[4], s[5];         // Registers. An unused source is 0, which holds zero. An unused destination is 1.
  i64 offset;             // Added to an address, or a branch's target.
  i64 frame;              // How much of its function's frame it may touch.
  i64 rank;               // Of two paths through a warp, the one with the lower rank runs first.
  i64 loop, margin;       // Counted from 1: the loop that begins here, and the comparison that this is. See loop_skipping.h.
};

// Each byte of memory, and each register, has a state. From FIRST_ORIGIN up, a state is a row of Job::origins.
// An EXCUSED value was spoiled by a fault that has been reported already.
enum State { DEFINED, NEVER_WRITTEN, EXCUSED, UNSET_VARIABLE, FIRST_ORIGIN, MASKED_OFF = 255 };  // See masked_loads.h.

// What the engine may do with an array's bytes. Python fills in a global array's Region only when it is asked to open it.
enum Opened { NOT_YET, FOR_READING, FOR_WRITING };

// An array. With `wrap` it is unbacked: it is far larger than `data`, so loads repeat the data and stores are dropped.
struct Region {
  u64 base, size;
  u8 *data, *state;
  u64 wrap, read_only, opened;
  u64 is_defined;                 // Every byte is known to be, and it is open only for reading.
  u64 loaded[5];                  // Bytes fetched by loads of 1, 2, 4, 8 and 16 bytes.
  u64 stores, repeats, highest;   // `repeats` are stores of a value that another thread had stored there.
};

enum Kind {
  NOTHING, OUT_OF_BOUNDS, MISALIGNED, READ_ONLY, RACE, UNDEFINED_USE, REPEATED_STORE, LEFT_BARRIER,
  SPLIT_BARRIER, DEADLOCK, OUTSIDE_MASK, ASSERTION, TRAP, STACK_OVERFLOW, UNKNOWN, TIMEOUT, WAITS_FOR_BLOCK,
  OVER_BUDGET, STOPPED, NO_MEMORY, UNWRITTEN_READ, ABSENT_LANE, ZERO_DIVISOR, COPY_PENDING, WAITS_FOR_HOST,
  MASKED_OFF_STORED
};
enum Touch { LOAD, STORE, ATOMIC };  // The kind of a memory access.

// Something that happened. Threads are numbered on from the first block that was run.
struct Event { i64 kind, site, thread, touch, address, width, other_site, other_thread, other_touch; };

// Bytes of one global array that a launch touched in one way. A signal is a write that the host may poll for.
enum Use { READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, SIGNAL, USES };
struct Footprint { i64 region, use, is_early, first_span, end_span; };  // Job::spans has the first byte and the end of each span.

struct Access { i64 site, block, warp, touch, width, lanes, interval; double weight; u64 address[32]; };
struct Print { i64 thread, number; u64 format; u8 arguments[256]; };

// A warp begins a basic block. Where a loop's iterations were skipped, it stands for `weight` such visits.
struct Arrival { i64 site, block, warp, threads, interval; double weight; };
// A loop whose iterations may be skipped. From `first` on, Job::loop_registers lists the `carried` registers that pass
// from one iteration to the next, the `deciding` comparisons that can end it, and its other comparisons: `watched` in all.
struct Loop { i64 first, carried, deciding, watched, is_outer; };

// The rest, up to Job, is for stepping.h.
struct Signature { u32 launch, block, thread, site; };  // Who last stored an element. Launches count from 1, so 0 is nobody.

// The threads that went through one piece of a line together. The counts are the job's when it began.
constexpr int MOST_CALLERS = 8;
struct Turn { i64 site, interval, event_count, origin_count, hits, caller_count; u32 callers[MOST_CALLERS], lanes[32]; };
enum Wanted { KEEP_MOVES = 1, LOOK = 2 };
// One thread's access to one byte. A turn that makes it gets a bit in `hits`.
struct Watchpoint { i64 thread; u64 address; i64 writes; };
// Where one number of a variable is: in the register `source`, or in the local memory that this register points to.
struct Slot { i64 source, is_local, offset, bytes; };
// One warp's access or shuffle. Its kind is a Touch, or SHUFFLE, whose addresses are lanes.
constexpr int SHUFFLE = 3;
struct Move { i64 site, warp, kind, width, lanes; u64 address[32]; u8 data[32][16], state[32][16]; };

struct Stepper {
  i64 in_lockstep, step_op;
  Turn* turns;
  const u8* wanted;               // For each turn.
  const Watchpoint* watchpoints;
  const Slot* slots;
  Move* moves;
  i64 turn_room, watchpoint_count, slot_count, move_room;
  void (*look)(i64 turn);         // Python reads the moves, the shared arrays and the next four fields while this runs.
  u64* values;                    // Of each slot, in each thread.
  u8* states;
  u32 live[32], at_barrier[32];
  i64 turn_count, move_count, pc, polls;
  Turn turn;
};

struct Job {
  const Instruction* code;
  i64 code_count, entry, registers, frame_bytes, stack_bytes, recursive;
  const u64* constants;           // Pairs of a register and its value.
  i64 constant_count;
  i64 grid[3], block[3];
  i64 first_block, block_count, thread_limit;
  i64 watched[2];                 // The warps whose accesses are logged, as 32 * block + warp. Or -1 for all.
  Region *globals, *shareds;      // The engine gives the shared arrays their `data` and `state`.
  i64 global_count, shared_count;
  i64 (*open_region)(i64 index, i64 wanted);  // Returns 0 if there is no memory for it.
  i64 budget, patience, stop;     // Ticks allowed for the launch, and for a block that reaches no new memory.
  i64 cores, is_careful;          // The most CPU threads to use, and whether to take none of attempt.h's short cuts.
  i64 trusts_shared;              // Whether to look for no races in shared memory, which only a compiler has used.
  i64 undoes;                     // Whether to put global memory back as it was, at the end.
  Event *events, *origins;
  Access* accesses;
  Print* prints;
  i64 event_room, access_room, print_room;
  i64 event_count, origin_count, access_count, print_count, ticks, changed, blocks_done;
  i64 instructions;               // The PTX statements that were run, counted once for each thread.
  i64 retries, spread_blocks;     // How often the launch began again, and how many blocks ran beside others.
  // Only where host code launches. `starts_early` is for a programmatic dependent launch.
  // With `hoists_loads`, its NON_COHERENT loads count as made before its wait, since ptxas may move them there.
  i64 wants_spans, starts_early, hoists_loads, waits_before_trigger, footprint_count;
  Footprint* footprints;
  i64* spans;
  // Only for the profiler, which looks for no races. Each block that is run takes its index from `sampled`.
  const i64 *sampled, *loop_registers;
  const Loop* loops;
  Arrival* visits;
  i64 loop_count, margin_count, visit_room, visit_count;
  // Only for a view, and for the values that a failed check prints.
  i64 print_focus;                // The thread whose neighbours' calls of printf are kept, from 1. With 0, the first calls are.
  Signature** signatures;         // For each global array, or null. One stands for `signed_bytes` bytes.
  i64 signed_bytes, launch_number;
  Stepper* stepper;
};

// Registers that the engine fills.
enum Special { ZERO, SINK, FRAME, TID, CTAID = TID + 3, LANE = CTAID + 3, WARP_ID, FIRST_FREE };

// The address map. Arrays lie far apart, so that a wild index is traced to its own array and hits no other.
constexpr u64 GLOBAL_WINDOW = 1ull << 56, SHARED_WINDOW = 2ull << 56, LOCAL_WINDOW = 3ull << 56;
constexpr int GLOBAL_SPACING = 40, SHARED_SPACING = 24;
