// Microbenchmarks for the profiler's constants. Each isolates one property of the card, and prints name,value.
#include <cstdint>
#include <cstdio>

constexpr int ITERATIONS = 2048;
__device__ float measured;
__device__ unsigned sink;

enum Step { L1, L2, SHARED, SHUFFLE, BARRIER, SPECIAL, ATOMIC };

// The cycles of one step, where each waits for the last. `ring` holds each line's successor.
template <Step STEP>
__global__ void chain(unsigned* ring, int warm_up) {
  __shared__ unsigned next[32];
  if (threadIdx.x < 32) next[threadIdx.x] = threadIdx.x;
  __syncthreads();
  unsigned at = ring[1];
  float real = at;
  long long began = 0;
  for (int i = -warm_up; i < ITERATIONS; i += 16) {
    if (!i) began = clock64();
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      if (STEP == L1) at = __ldca(ring + at);
      if (STEP == L2) at = __ldcg(ring + at);
      if (STEP == SHARED) at = next[at];
      if (STEP == SHUFFLE) at = __shfl_sync(~0u, at + threadIdx.x, at);
      if (STEP == BARRIER) __syncthreads();
      if (STEP == SPECIAL) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(real));
      if (STEP == ATOMIC) at = atomicOr(ring + at, 0);
    }
  }
  sink = at + real, measured = float(clock64() - began) / ITERATIONS;
}

__global__ void link(unsigned* ring, unsigned lines) {
  for (unsigned at = blockIdx.x * 256 + threadIdx.x; at < lines; at += 256 * gridDim.x)
    ring[32 * at] = 32 * ((at * 1664525 + 1013904223) % lines);
}

enum Act { READ, READ_L1, WRITE, ADD };

__device__ unsigned folded(unsigned one) { return one; }
__device__ unsigned folded(uint4 four) { return four.x ^ four.y ^ four.z ^ four.w; }

// Each warp's lanes are `gap` items apart. Warps move on through `items`, which is a power of two.
template <Act ACT, class Item>
__global__ void touch(Item* data, unsigned items, unsigned gap, int iterations) {
  unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, warps = gridDim.x * blockDim.x / 32, seen = 0;
  unsigned at = (32 * warp + threadIdx.x % 32) * gap, step = (warps | 1) * 32 * gap;
#pragma unroll 8
  for (int i = 0; i < iterations; ++i, at += step) {
    Item* place = data + (at & (items - 1));
    if constexpr (ACT == READ) seen += folded(__ldcg(place));
    if constexpr (ACT == READ_L1) seen += __ldca(data + (threadIdx.x % 32 * gap + (32 * i & (items - 1))));
    if constexpr (ACT == WRITE) *place = Item{at};
    if constexpr (ACT == ADD) atomicAdd(reinterpret_cast<float*>(place), 1.0f);
  }
  if (seen == 1) sink = seen;
}

// Reads READS arrays, and writes WRITES.
template <int READS, int WRITES>
__global__ void flow(uint4* data, size_t items) {
  size_t at = size_t(blockIdx.x) * 512 + threadIdx.x;
  uint4 value[2] = {};
  for (int array = 0; array < READS; ++array)
    for (int k = 0; k < 2; ++k) {
      uint4 one = data[array * items + at + 256 * k];
      value[k].x ^= one.x, value[k].y ^= one.y, value[k].z ^= one.z, value[k].w ^= one.w;
    }
  for (int k = 0; k < 2; ++k)
    if (WRITES || (value[k].x & value[k].y & value[k].z & value[k].w) == 12345) data[2 * items + at + 256 * k] = value[k];
}

__global__ void scramble(unsigned* data) {
  unsigned at = blockIdx.x * 256 + threadIdx.x, mixed = at * 2654435761u;
  data[at] = (mixed ^ mixed >> 15) * 2246822519u;
}

__global__ void nothing() {}

__global__ void shared_adds(int slots, int iterations) {
  __shared__ float slot[32];
  if (threadIdx.x < 32) slot[threadIdx.x] = 0;
  __syncthreads();
  for (int i = 0; i < iterations; ++i) atomicAdd(slot + threadIdx.x % slots, 1.0f);
  if (slot[0] < 0) sink = 1;
}

cudaStream_t stream;

// Nanoseconds for one call, as the least of five runs of a CUDA graph.
template <class Work>
double time_of(Work work, int calls = 4) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaEvent_t began, ended;
  cudaEventCreate(&began), cudaEventCreate(&ended);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (int call = 0; call < calls; ++call) work();
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&ready, graph);
  float least = 1e9f, ms;
  for (int run = 0; run < 5; ++run) {
    cudaEventRecord(began, stream), cudaGraphLaunch(ready, stream), cudaEventRecord(ended, stream);
    cudaEventSynchronize(ended), cudaEventElapsedTime(&ms, began, ended);
    least = fminf(least, ms);
  }
  return least * 1e6 / calls;
}

void say(const char* name, double value) { printf("%s,%.4g\n", name, value); }

template <Step STEP>
void latency(const char* name, unsigned* ring, unsigned lines, int threads = 1) {
  link<<<1024, 256>>>(ring, lines);
  cudaMemset(ring + 1, 0, 4), cudaMemset(ring + 32 * lines, 0, 1 << 28);
  chain<STEP><<<1, threads>>>(ring, lines < 1 << 20 ? lines : 16);
  float cycles;
  cudaMemcpyFromSymbol(&cycles, measured, 4);
  say(name, cycles);
}

// Nanoseconds for one warp's request.
template <Act ACT, class Item>
double request(void* data, size_t bytes, unsigned gap, int blocks, int iterations = 256) {
  auto work = [=] { touch<ACT><<<blocks, 1024, 0, stream>>>(static_cast<Item*>(data), bytes / sizeof(Item), gap, iterations); };
  return time_of(work) / (32.0 * blocks * iterations);
}

int main() {
  int sms, khz;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0), cudaDeviceGetAttribute(&khz, cudaDevAttrClockRate, 0);
  cudaStreamCreate(&stream);
  unsigned* data;
  size_t items = 1 << 25, in_l2 = 1 << 23, beyond_l2 = 1 << 30;
  cudaMalloc(&data, 48 * items);
  double ghz = khz / 1e6;
  scramble<<<12 * items / 256, 256>>>(data);
  auto streaming = [=](auto kernel, int arrays) {
    return 16.0 * arrays * items / time_of([=] { kernel<<<items / 512, 256, 0, stream>>>((uint4*)data, items); }, 40);
  };
  say("dram_read_gb_per_s", streaming(flow<2, 0>, 2));
  say("dram_copy_gb_per_s", streaming(flow<1, 1>, 2));
  say("dram_add_gb_per_s", streaming(flow<2, 1>, 3));
  say("dram_write_gb_per_s", streaming(flow<0, 1>, 1));
  say("empty_launch_ns", time_of([] { nothing<<<1, 32, 0, stream>>>(); }, 200));
  say("block_start_ns", time_of([] { nothing<<<1 << 18, 32, 0, stream>>>(); }) / (1 << 18));
  say("block_of_1024_cycles", time_of([] { nothing<<<1 << 18, 1024, 0, stream>>>(); }) / (1 << 18) * sms * ghz);

  int all = 2 * sms;
  say("l2_read_line_ps", 250 * request<READ, uint4>(data, in_l2, 1, all));
  say("l2_read_lone_sector_ps", 1000 * request<READ, unsigned>(data, in_l2, 32, all) / 32);
  say("l2_write_line_ps", 250 * request<WRITE, uint4>(data, in_l2, 1, all));
  say("l2_write_4_part_sectors_ps", 1000 * request<WRITE, unsigned>(data, in_l2, 8, all) / 8);
  say("l2_write_lone_part_sector_ps", 1000 * request<WRITE, unsigned>(data, in_l2, 32, all) / 32);
  say("dram_read_lone_sector_ps", 1000 * request<READ, unsigned>(data, beyond_l2, 32, all, 31) / 32);
  say("dram_write_lone_part_sector_ps", 1000 * request<WRITE, unsigned>(data, beyond_l2, 32, all, 31) / 32);
  say("sm_write_line_cycles", ghz * request<WRITE, uint4>(data, in_l2, 1, 1, 4096) / 4);
  say("sm_write_lone_sector_cycles", ghz * request<WRITE, unsigned>(data, in_l2, 32, 1, 4096) / 32);
  // With lanes 33 words apart, each reads a line and a bank of its own.
  say("l1_32_lines_cycles", ghz * request<READ_L1, unsigned>(data, 128, 33, 1, 4096));
  say("atomic_on_one_address_ns", request<ADD, unsigned>(data, 4, 1, all, 2) / 32);
  say("atomic_on_one_line_ns", request<ADD, unsigned>(data, 128, 1, all, 8));
  say("atomic_on_own_line_ps", 1000 * request<ADD, unsigned>(data, in_l2, 1, all));
  say("shared_atomic_on_32_cycles", ghz * time_of([=] { shared_adds<<<1, 1024, 0, stream>>>(32, 64); }) / 2048);

  latency<L1>("l1_cycles", data, 64);
  latency<L2>("l2_cycles", data, 1 << 15);
  latency<L2>("dram_cycles", data, 1 << 22);
  latency<ATOMIC>("atomic_cycles", data, 1 << 12);
  latency<SHARED>("shared_cycles", data, 64);
  latency<SHUFFLE>("shuffle_cycles", data, 64, 32);
  latency<BARRIER>("barrier_of_256_cycles", data, 64, 256);
  latency<BARRIER>("barrier_of_1024_cycles", data, 64, 1024);
  latency<SPECIAL>("special_cycles", data, 64);
  return cudaDeviceSynchronize() != cudaSuccess;
}
