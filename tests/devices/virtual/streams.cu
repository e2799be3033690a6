// Small programs that use streams, rightly and wrongly. The first argument picks one, and a second makes its slip.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

constexpr int N = 1500, BYTES = N * sizeof(int), HALF = N / 2;  // Half of it ends in the middle of a page.
__constant__ int amount;
__managed__ int counter;

__global__ void fill(int* x, int n, int value, int step = 1) {
  for (int i = threadIdx.x * step; i < n; i += blockDim.x * step) x[i] = value;
}
__global__ void copy(const int* x, int* y, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = x[i] + amount;
}
__global__ void count(int* x) { atomicAdd(x, 1); }
__global__ void publish(int* data, volatile int* flag, bool fences) {
  *data = 7;
  if (fences) __threadfence_system();
  *flag = 1;
}
enum Wait { NEVER, BEFORE_TRIGGER, AFTER_TRIGGER };
// It reads `early` before it waits, and `late` after.
__global__ void dependent(const int* early, const int* late, int* y, Wait wait) {
  int value = *(const volatile int*)early;
  if (wait == AFTER_TRIGGER) cudaTriggerProgrammaticLaunchCompletion();
  if (wait != NEVER) cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
  *y = value + *late;
}

int *x, *y, *z, *pinned, *managed, pageable[N];
cudaStream_t a, b, apart;
cudaEvent_t event;
bool slip;

void start_early(const int* early, const int* late, int* out, Wait wait) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{1, 1, 0, a, &attribute, 1};
  cudaLaunchKernelEx(&config, dependent, early, late, out, wait);
}
void produce(cudaStream_t stream, int* to = x) { fill<<<1, 64, 0, stream>>>(to, N, 7); }
void consume(cudaStream_t stream, int* from = x) { copy<<<1, 64, 0, stream>>>(from, y, N); }
void expect(bool holds) {
  if (!holds) exit(9);
}

void run(const char* name) {
#define CASE(text) if (!strcmp(name, text))
  CASE("one stream") produce(a), consume(slip ? b : a);
  CASE("legacy stream first") produce(0), consume(slip ? apart : a);
  CASE("legacy stream second") produce(slip ? apart : a), consume(0);
  CASE("legacy stream between") produce(a), fill<<<1, 1, 0, slip ? cudaStreamPerThread : 0>>>(z, 1, 1), consume(b);
  CASE("stream of each thread") {
    produce(cudaStreamPerThread);
    std::thread([] { consume(slip ? cudaStreamPerThread : cudaStreamLegacy); }).join();
  }
  CASE("default stream") produce(a), consume(0);
  CASE("event") produce(a), cudaEventRecord(event, slip ? apart : a), cudaStreamWaitEvent(b, event), consume(b);
  CASE("event recorded in time") {
    if (slip) cudaEventRecord(event, a);
    produce(a);
    if (!slip) cudaEventRecord(event, a);
    cudaStreamWaitEvent(b, event), consume(b);
  }
  CASE("wait on the host") produce(a), cudaStreamSynchronize(slip ? b : a), consume(b);
  CASE("query") {
    produce(a);
    while (cudaStreamQuery(a) == cudaErrorNotReady && !slip) {}
    consume(b);
  }
  CASE("destroyed stream") produce(a), slip ? cudaSuccess : cudaStreamSynchronize(a), cudaStreamDestroy(a), consume(b);
  CASE("chunks") fill<<<1, 64, 0, a>>>(x, HALF + slip, 1), fill<<<1, 64, 0, b>>>(x + HALF, HALF, 2);
  CASE("interleaved") fill<<<1, 64, 0, a>>>(x, N, 1, 2), fill<<<1, 64, 0, b>>>(x + 1 + slip, N - 2, 2, 2);
  CASE("columns") cudaMemset2DAsync(x, 40, 1, 20 + slip, 9, a), cudaMemset2DAsync(x + 5, 40, 2, 20, 9, b);
  CASE("two readers") copy<<<1, 64, 0, a>>>(x, z, N), slip ? produce(b) : consume(b);
  CASE("atomics") count<<<1, 1, 0, a>>>(x), slip ? consume(b) : count<<<1, 1, 0, b>>>(x);
  CASE("memset") cudaMemset(x, 1, BYTES), consume(slip ? apart : a);
  CASE("constant") consume(a), cudaMemcpyToSymbolAsync(amount, pinned, 4, 0, cudaMemcpyHostToDevice, slip ? b : a);
  CASE("repeated launch") {
    for (int k = 0; k < 3; ++k) consume(a), cudaStreamSynchronize(a);
    consume(a), produce(slip ? b : a);
  }
  CASE("copy to pinned") {
    produce(a), cudaMemcpyAsync(slip ? pinned : pageable, x, BYTES, cudaMemcpyDeviceToHost, a);
    expect((slip ? pinned : pageable)[9] == 7);
  }
  CASE("copy from pinned") {
    int* from = slip ? pinned : pageable;
    cudaMemcpyAsync(x, from, BYTES, cudaMemcpyHostToDevice, a), from[9] = 1;
  }
  CASE("read beside a copy") {
    cudaMemcpyAsync(x, pinned, BYTES / 2, cudaMemcpyHostToDevice, a);
    cudaMemcpyAsync(pinned + N - 1, y, 4, cudaMemcpyDeviceToHost, a);
    pinned[HALF] = pinned[N - 2] + pinned[0], pinned[HALF - slip] = 3;
  }
  CASE("file beside a copy") {
    cudaMemcpyAsync(x, pinned, BYTES / 2, cudaMemcpyHostToDevice, a);
    FILE* zeros = fopen("/dev/zero", "r");
    setvbuf(zeros, nullptr, _IONBF, 0);
    expect(fread(pinned + HALF - slip, sizeof(int), HALF, zeros) == HALF);
  }
  CASE("copy from pageable") {
    int bytes = slip ? 1 << 20 : BYTES;
    cudaMalloc(&z, bytes), cudaMemcpy(z, calloc(bytes, 1), bytes, cudaMemcpyHostToDevice), consume(apart, z);
  }
  CASE("copy back") produce(slip ? apart : a), cudaMemcpy(pageable, x, BYTES, cudaMemcpyDeviceToHost);
  CASE("registered") {
    int* host = (int*)calloc(N, sizeof(int));
    cudaHostRegister(host, BYTES, 0), produce(a), cudaMemcpyAsync(host, x, BYTES, cudaMemcpyDeviceToHost, a);
    puts("The heap still works."), free(malloc(100));
    if (!slip) cudaStreamSynchronize(a);
    expect(host[0] == 7);
  }
  CASE("registered and mapped") {
    pageable[3] = 5, cudaHostRegister(pageable, BYTES, cudaHostRegisterMapped), count<<<1, 1, 0, a>>>(pageable + 3);
    if (!slip) cudaStreamSynchronize(a);
    expect(pageable[3] == 6);
  }
  CASE("managed halves") {
    fill<<<1, 64, 0, a>>>(managed, HALF, 1);
    for (int i = HALF - slip; i < N; ++i) managed[i] = 2;
    cudaDeviceSynchronize(), expect(managed[HALF - 1] + managed[HALF] == 3);
  }
  CASE("managed input") consume(a, managed), slip ? void(managed[9] = 1) : expect(!managed[9]);
  CASE("managed variable") {
    count<<<1, 1, 0, a>>>(&counter), cudaEventRecord(event, slip ? b : a), cudaEventSynchronize(event);
    expect(counter == 1);
  }
  CASE("polled flag") {
    publish<<<1, 1, 0, a>>>(pinned, pinned + 1, !slip);
    while (!((volatile int*)pinned)[1]) {}
    expect(*pinned == 7);
  }
  CASE("allocation in a stream") cudaMallocAsync(&z, BYTES, a), produce(slip ? b : a, z);
  CASE("free in a stream") cudaMallocAsync(&z, BYTES, a), produce(a, z), cudaFreeAsync(z, slip ? b : a);
  CASE("free waits") produce(apart), cudaFree(slip ? nullptr : z), consume(a);
  CASE("host function reads") {
    produce(a, pinned);
    cudaLaunchHostFunc(slip ? b : a, [](void*) { expect(pinned[9] == 7); }, nullptr);
  }
  CASE("host function signals") {
    static std::atomic<bool> done;
    produce(a, pinned), cudaLaunchHostFunc(slip ? b : a, [](void*) { done = true; }, nullptr);
    while (!done) {}
    expect(pinned[9] == 7);
  }
  CASE("host function writes") {
    cudaStreamAddCallback(a, [](cudaStream_t, cudaError_t, void* to) { *(int*)to = 1; }, pinned, 0);
    consume(slip ? b : a, pinned);
  }
  CASE("dependent launch") produce(a), start_early(z, x, y, slip ? NEVER : BEFORE_TRIGGER);
  CASE("read before the wait") produce(a), start_early(slip ? x : z, x, y, BEFORE_TRIGGER);
  CASE("dependent launch after a copy") slip ? produce(a) : void(cudaMemsetAsync(x, 1, 4, a)), start_early(x, x, y, NEVER);
  CASE("three dependent launches") {
    produce(a), start_early(z, z, y, slip ? AFTER_TRIGGER : BEFORE_TRIGGER);
    start_early(x, y, y + 1, BEFORE_TRIGGER);
  }
}

int main(int count, char** words) {
  slip = count > 2;
  for (int** array : {&x, &y, &z}) cudaMalloc(array, BYTES), cudaMemset(*array, 0, BYTES);
  cudaMallocHost(&pinned, BYTES), cudaMallocManaged(&managed, BYTES);
  cudaStreamCreate(&a), cudaStreamCreate(&b), cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
  cudaEventCreate(&event), cudaDeviceSynchronize();
  run(words[1]);
  return cudaDeviceSynchronize() || cudaGetLastError();
}
