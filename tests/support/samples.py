"""Kernels that use what real ones do: name -> (op, dtype, the expected kinds, source).

Those in SAFE_ON_A_GPU end, and none has part of a warp skip a barrier.
"""

WARP_SUM = """
__device__ float warp_sum(float v) {
  for (int d = 16; d; d >>= 1) v += __shfl_down_sync(0xffffffffu, v, d);
  return v;
}
"""
SUM = "const float* x, float* out, int64_t n"
MATRIX = "const float* x, float* out, int64_t rows, int64_t cols"
OWN = "int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; int t = threadIdx.x;"


def flat(body, head="", launch="(n + 255) / 256, 256, 0"):
    return f"""{head}
__global__ void k({SUM}) {{
{OWN}
{body}
}}
void launch({SUM}, cudaStream_t s) {{ k<<<{launch}, s>>>(x, out, n); }}
"""


def matrix(body, launch, head="", parameters=MATRIX):
    names = ", ".join(parameter.split()[-1] for parameter in parameters.split(","))
    return f"""{head}
__global__ void k({parameters}) {{
{body}
}}
void launch({parameters}, cudaStream_t s) {{
  k<<<{launch}, s>>>({names});
}}
"""


def tree(barrier="__syncthreads();", fill="s[t] = i < n ? x[i] : 0;", array="__shared__ float s[256];", shared=0):
    body = f"""{array}
{fill}
__syncthreads();
for (int d = 128; d; d /= 2) {{
  if (t < d) s[t] += s[t + d];
  {barrier}
}}
if (t == 0) atomicAdd(out, s[0]);"""
    return flat(body, launch=f"(n + 255) / 256, 256, {shared}")


def tiled(barrier="__syncthreads();", padding=1):
    body = f"""__shared__ float tile[16][16 + {padding}];
int64_t r = blockIdx.y * 16 + threadIdx.y, c = blockIdx.x * 16 + threadIdx.x;
if (r < rows && c < cols) tile[threadIdx.y][threadIdx.x] = x[r * cols + c];
{barrier}
r = blockIdx.y * 16 + threadIdx.x, c = blockIdx.x * 16 + threadIdx.y;
if (r < rows && c < cols) out[c * rows + r] = tile[threadIdx.x][threadIdx.y];"""
    return matrix(body, "dim3((cols + 15) / 16, (rows + 15) / 16), dim3(16, 16), 0")


def softmax(top="-INFINITY"):
    body = f"""x += blockIdx.x * cols, out += blockIdx.x * cols;
float top = {top}, total = 0;
for (int c = threadIdx.x; c < cols; c += 32) top = fmaxf(top, x[c]);
for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, d));
for (int c = threadIdx.x; c < cols; c += 32) total += __expf(x[c] - top);
for (int d = 16; d; d /= 2) total += __shfl_xor_sync(~0u, total, d);
for (int c = threadIdx.x; c < cols; c += 32) out[c] = __expf(x[c] - top) / total;"""
    return matrix(body, "rows, 32, 0")


def rms_norm(element="float", eps="1e-6f"):
    body = f"""using Reduce = cub::BlockReduce<float, 128>;
__shared__ Reduce::TempStorage scratch;
__shared__ float scale;
x += blockIdx.x * cols, out += blockIdx.x * cols;
float squares = 0;
for (int c = threadIdx.x; c < cols; c += 128) squares += float(x[c]) * float(x[c]);
squares = Reduce(scratch).Sum(squares);
if (threadIdx.x == 0) scale = rsqrtf(squares / cols + {eps});
__syncthreads();
for (int c = threadIdx.x; c < cols; c += 128) out[c] = float(x[c]) * scale * float(w[c]);"""
    parameters = f"const {element}* x, const {element}* w, {element}* out, int64_t rows, int64_t cols"
    return matrix(body, "rows, 128, 0", "#include <cub/block/block_reduce.cuh>", parameters)


GROUPS = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\nnamespace cg = cooperative_groups;"
TWO_STAGES = f"""{WARP_SUM}
__global__ void parts(const float* x, float* partial, int64_t n) {{
  float v = 0;
  for (int64_t i = blockIdx.x * 32 + threadIdx.x; i < n; i += 32 * gridDim.x) v += x[i];
  v = warp_sum(v);
  if (threadIdx.x == 0) partial[blockIdx.x] = v;
}}
void launch({SUM}, cudaStream_t s) {{
  float* partial;
  cudaMallocAsync(&partial, 64 * sizeof(float), s);
  parts<<<64, 32, 0, s>>>(x, partial, n);
  parts<<<1, 32, 0, s>>>(partial, out, 64);
  cudaFreeAsync(partial, s);
}}"""
LAST_BLOCK = flat(
    """__shared__ bool is_last;
float v = 0;
for (; i < n; i += 32 * gridDim.x) v += x[i];
v = warp_sum(v);
if (t == 0) { partial[blockIdx.x] = v; __threadfence(); is_last = atomicInc(&done, gridDim.x - 1) == gridDim.x - 1; }
__syncthreads();
if (is_last) { v = warp_sum(partial[t]); if (t == 0) *out = v; }""",
    WARP_SUM + "__device__ unsigned done; __device__ volatile float partial[32];",
    "32, 32, 0",
)
SAFE_ON_A_GPU = {
    "tree": ("sum", "f32", [], tree()),
    "dynamic shared memory": ("sum", "f32", [], tree(array="extern __shared__ float s[];", shared=1024)),
    "shuffles": (
        "sum",
        "f32",
        [],
        flat("float v = warp_sum(i < n ? x[i] : 0); if (t % 32 == 0) atomicAdd(out, v);", WARP_SUM),
    ),
    "two kernels": ("sum", "f32", [], TWO_STAGES),
    "last block adds up": ("sum", "f32", [], LAST_BLOCK),
    "cooperative groups": (
        "sum",
        "f32",
        [],
        flat(
            """auto block = cg::this_thread_block(); auto tile = cg::tiled_partition<16>(block);
            __shared__ float total;
            if (block.thread_rank() == 0) total = 0;
            block.sync();
            float v = cg::reduce(tile, i < n ? x[i] : 0.0f, cg::plus<float>());
            if (tile.thread_rank() == 0) atomicAdd(&total, v);
            cg::sync(block);
            if (t == 0) atomicAdd(out, total);""",
            GROUPS,
        ),
    ),
    "CUB's scan, load and store": (
        "copy",
        "f32",
        [],
        flat(
            """using Load = cub::BlockLoad<float, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
            using Store = cub::BlockStore<float, 64, 4, cub::BLOCK_STORE_TRANSPOSE>;
            using Scan = cub::BlockScan<int, 64>;
            __shared__ union { Load::TempStorage load; Store::TempStorage store; Scan::TempStorage scan; } scratch;
            int64_t first = blockIdx.x * int64_t(256); int count = n - first < 256 ? n - first : 256, place;
            float v[4];
            Load(scratch.load).Load(x + first, v, count, 0.0f); __syncthreads();
            Scan(scratch.scan).ExclusiveSum(1, place); __syncthreads();
            if (place != t) v[0] = 7;
            Store(scratch.store).Store(out + first, v, count);""",
            "\n".join(f"#include <cub/block/block_{name}.cuh>" for name in ("load", "store", "scan")),
            "(n + 255) / 256, 64, 0",
        ),
    ),
    "votes, constants and a local array": (
        "relu",
        "f32",
        [],
        flat(
            """float v = i < n ? x[i] : 0, choice[2] = {v, table[1]};
            unsigned negative = __ballot_sync(~0u, v < 0);
            if (__syncthreads_count(1) == 256 && i < n) out[i] = choice[negative >> t % 32 & 1];""",
            "__constant__ float table[2] = {5, 0};",
        ),
    ),
    "three sides": (
        "copy",
        "f32",
        [],
        flat(
            """i = ((int64_t(blockIdx.x) * 3 + blockIdx.z) * 2 + blockIdx.y) * 64;
            i += (threadIdx.z * 2 + threadIdx.y) * 8 + t;
            if (i < n) asm volatile("st.global.cs.f32 [%0], %1;" :: "l"(out + i), "f"(__ldcs(x + i)));""",
            launch="dim3((n + 383) / 384, 2, 3), dim3(8, 2, 4), 0",
        ),
    ),
    "asynchronous copy": (
        "copy",
        "f32",
        [],
        flat(
            """__shared__ float s[256];
            if (i < n) __pipeline_memcpy_async(s + t, x + i, 4);
            __pipeline_commit(); __pipeline_wait_prior(0); __syncthreads();
            if ((i ^ 1) < n) out[i ^ 1] = s[t ^ 1]; if (i == n - 1 && n % 2) out[i] = s[t];""",
            "#include <cuda_pipeline.h>",
        ),
    ),
    "tile": ("transpose", "f32", [], tiled()),
    "warp for each row": ("softmax", "f32", [], softmax()),
    "CUB's reduction, in bf16": ("rms_norm", "bf16", [], rms_norm("__nv_bfloat16")),
    "tree with no barrier": ("sum", "f32", ["race"], tree(barrier="")),
    "tile with no barrier": ("transpose", "f32", ["race"], tiled(barrier="")),
    "old unrolled warp": (
        "sum",
        "f32",
        ["race"],
        tree("if (d > 32) __syncthreads();", array="__shared__ volatile float s[256];"),
    ),
    "no atomic": ("sum", "f32", ["race"], flat("if (i < n) *out += x[i];")),
    "unfilled tree": ("sum", "f32", ["uninitialized"], tree(fill="if (i < n) s[t] = x[i];")),
    "shared size in elements": (
        "sum",
        "f32",
        ["out_of_bounds"],
        tree(array="extern __shared__ float s[];", shared=256),
    ),
    "maximum from zero": ("softmax", "f32", ["wrong_value"], softmax("0")),
    "wrong epsilon": ("rms_norm", "f32", ["wrong_value"], rms_norm(eps="1e-5f")),
    "block too large": (
        "copy",
        "f32",
        ["launch"],
        flat("if (i < n) out[i] = x[i];", launch="(n + 2047) / 2048, 2048, 0"),
    ),
    "grid rounded down": (
        "copy",
        "f32",
        ["launch", "unwritten"],
        flat("if (i < n) out[i] = x[i];", launch="n / 256, 256, 0"),
    ),
    "shared memory not asked for": ("sum", "f32", ["launch"], tree(array="extern __shared__ float s[];", shared=65536)),
    "capped grid and no loop": ("copy", "f32", ["unwritten"], flat("if (i < n) out[i] = x[i];", launch="1024, 256, 0")),
}
NEVER_ON_A_GPU = {
    "barrier in a branch": (
        "sum",
        "f32",
        ["barrier"],
        tree(barrier="").replace("if (t < d) s[t] += s[t + d];", "if (t < d) { s[t] += s[t + d]; __syncthreads(); }"),
    ),
    "return before a barrier": (
        "sum",
        "f32",
        ["uninitialized", "barrier"],
        tree(fill="if (i >= n) return;\ns[t] = x[i];"),
    ),
    "shuffle in a branch": (
        "sum",
        "f32",
        ["barrier"],
        flat(
            "float v = i < n ? x[i] : 0; if (t % 32 < 16) v = warp_sum(v);\n__syncthreads(); atomicAdd(out, v);",
            WARP_SUM,
        ),
    ),
    "shuffle from a thread that has left": (
        "sum",
        "f32",
        ["uninitialized"],
        flat("if (i >= n) return; float v = warp_sum(x[i]); if (t % 32 == 0) atomicAdd(out, v);", WARP_SUM),
    ),
    "failed assertion": ("copy", "f32", ["crash"], flat("assert(n != 3); if (i < n) out[i] = x[i];")),
    "host reads the GPU's memory": (
        "copy",
        "f32",
        ["crash"],
        flat("if (i < n) out[i] = x[i];", launch="x[0] > 9e9 ? 1 : n, 1, 0"),
    ),
}
SAMPLES = SAFE_ON_A_GPU | NEVER_ON_A_GPU
