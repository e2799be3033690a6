"""What orders the threads of one kernel, and what does not. All the kernels are compiled together, once."""

import functools

import numpy as np
import pytest

from bytes_in_flight.catalog.launch import Launch
from bytes_in_flight.devices.virtual import incidents, wording
from bytes_in_flight.devices.virtual.device import Device, Settings
from support import stored

pytestmark = pytest.mark.stored
HEAD = """
#define VOLATILE(x) (*(volatile int*)&(x))
#define LEAVE_IF(test) if (test) return
#define FOR_PARTS for (int k = 0; k < gridDim.x; ++k)
#define DRAWS_LAST (atomicAdd(flag, 1) == gridDim.x - 1)
__device__ void release(int* p, int v) { asm volatile("st.release.gpu.b32 [%0], %1;" :: "l"(p), "r"(v) : "memory"); }
__device__ void release_in_block(int* p, int v) {
  asm volatile("st.release.cta.b32 [%0], %1;" :: "l"(p), "r"(v) : "memory");
}
__device__ int acquire(int* p) {
  int v;
  asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");
  return v;
}
__device__ __noinline__ void barrier_apart() { __syncthreads(); }
"""


def last_block(store="data[b] = b + 1;", fence="__threadfence();", test="DRAWS_LAST", load="data[k]", then=""):
    return f"if (t) return; {store} {fence} if ({test}) {{ int sum = 0; FOR_PARTS sum += {load}; *out = sum; {then} }}"


def chain(publish, wait):
    """Each block waits for the one before it, and reads what all the earlier ones stored."""
    return f"""if (t) return;
    if (b) while (!{wait});
    int sum = 1;
    for (int k = 0; k < b; ++k) sum += data[k];
    data[b] = sum; {publish};"""


def locked(first="__threadfence();", last="__threadfence();", unlock="atomicExch(flag, 0)"):
    return f"if (t % 16) return; while (atomicCAS(flag, 0, 1)); {first} *out += 1; {last} {unlock};"


def within_a_block(fence):
    return f"""__shared__ int ready, value; if (!t) ready = 0; __syncthreads();
    if (t == 32) {{ value = b; {fence} VOLATILE(ready) = 1; }}
    if (t == 0) {{ while (!VOLATILE(ready)); {fence} out[b] = value; }}"""


def whole_block(before, after):
    return f"""__shared__ bool last; data[i] = i; {before}
    if (!t) {{ {after} last = DRAWS_LAST; }} __syncthreads();
    if (last) FOR_PARTS out[t] += data[64 * k + t];"""


CAS = "int old = *flag, seen; do { seen = old; old = atomicCAS(flag, seen, max(seen, i)); } while (old != seen);"
RIGHT = {
    "last block": last_block(),
    "last block with volatile parts": last_block("VOLATILE(data[b]) = b;", load="VOLATILE(data[k])", then="*flag = 0;"),
    "last block resets by volatile": last_block(then="VOLATILE(*flag) = 0;"),
    "system fence": last_block(fence="__threadfence_system();"),
    "last block reads an atomic sum": last_block("atomicAdd(data, b);", load="*data", then="*data = 0;"),
    "barrier and then one fence": whole_block("__syncthreads();", "__threadfence();"),
    "fences and then a barrier": whole_block("__threadfence(); __syncthreads();", ""),
    "ticket passed by a shuffle": """if (t >= 32) return; data[i] = i; __threadfence(); __syncwarp();
        int last = t ? 0 : DRAWS_LAST;
        if (__shfl_sync(~0u, last, 0)) { FOR_PARTS out[t] += data[64 * k + t]; if (t == 5) *flag = 0; }""",
    "volatile flags": chain("__threadfence(); VOLATILE(flag[b]) = 1", "VOLATILE(flag[b - 1])"),
    "release and acquire": chain("release(flag + b, 1)", "acquire(flag + b - 1)"),
    "value and flag in one word": "if (t) return; int v = 0; if (b) while (!(v = VOLATILE(flag[b - 1])));"
    "VOLATILE(flag[b]) = v + 1;",
    "volatile early exit": "if (VOLATILE(*flag)) return; if (i % 100 == 99) VOLATILE(*flag) = 1;",
    "lock": locked(),
    "lock with a volatile unlock": locked(unlock="VOLATILE(*flag) = 0"),
    "block fence within a block": within_a_block("__threadfence_block();"),
    "block atomic within a block": "atomicAdd_block(out + b, 1);",
    "atomicCAS loop": CAS,
    "hash table": """for (int key = t % 20 + 1, at = key * 7 % 32;; at = (at + 1) % 32) {
        int held = data[at];
        if (!held) held = atomicCAS(data + at, 0, key);
        if (!held || held == key) break;
    }""",
    "test before atomicMax": "if (i > *flag) atomicMax(flag, i);",
}
RACES = {
    "no fence": last_block(fence=""),
    "block fence": last_block(fence="__threadfence_block();"),
    "fence before the store": last_block("__threadfence(); data[b] = b + 1;", fence=""),
    "volatile for a fence": last_block("VOLATILE(data[b]) = b + 1;", fence="", load="VOLATILE(data[k])"),
    "ticket of block scope": last_block(test="atomicAdd_block(flag, 1) == gridDim.x - 1"),
    "ticket ignored": last_block(test="(atomicAdd(flag, 1), b == gridDim.x - 1)"),
    "another counter": last_block(test="(atomicAdd(flag, 1), atomicAdd(flag + 1 + b, 1) + b == gridDim.x - 1)"),
    "one ticket early": last_block(test="atomicAdd(flag, 1) == gridDim.x - 2"),
    "reset by the first": "if (!t && atomicAdd(flag, 1) == 0) *flag = 7;",
    "reset with no ticket": "if (t) return; atomicAdd(flag, 1); if (b == gridDim.x - 1) *flag = 0;",
    "one fence and no barrier": whole_block("", "__threadfence();"),
    "volatile flags and no fence": chain("VOLATILE(flag[b]) = 1", "VOLATILE(flag[b - 1])"),
    "release of block scope": chain("release_in_block(flag + b, 1)", "acquire(flag + b - 1)"),
    "plain flag": chain("__threadfence(); flag[b] = 1", "acquire(flag + b - 1)"),
    "lock with no fence before the unlock": locked(last=""),
    "lock whose data may be stale in L1": locked(first=""),
    "no fence within a block": within_a_block(""),
    "block atomic across blocks": "atomicAdd_block(out, 1);",
    "volatile temporary": "VOLATILE(*data) = i; out[i] = VOLATILE(*data);",
    "volatile temporary that is only tested": "VOLATILE(*data) = i; if (VOLATILE(*data) > 9) out[i] = 1;",
    "volatile zeroing": "if (!i) VOLATILE(*out) = 0; atomicAdd(out, 1);",
    "volatile maximum in a warp": """__shared__ int s[64]; s[t] = i; __syncthreads();
        if (t < 32) for (int d = 16; d; d /= 2) {
            int v = VOLATILE(s[t + d]); if (v > VOLATILE(s[t])) VOLATILE(s[t]) = v; }""",
    "read after an atomicCAS loop": CAS + "out[i] = *flag;",
    "test after atomicMax": "atomicMax(flag, i); if (*flag == i) out[i] = 1;",
    "atomicCAS with no retry": "if (!t) atomicCAS(flag, *flag, i);",
}
RETURNS = {
    "return": "if (t > 9) return;\n__syncthreads(); out[i] = 1;",
    "return in a macro": "LEAVE_IF(t > 9);\n__syncthreads(); out[i] = 1;",
    "return far below its test": "if (t > 9)\n\n\n\n\n{ return; } __syncthreads(); out[i] = 1;",
    "guard round all the rest": "if (t <= 9) { __syncthreads(); out[i] = 1; }",
    "return after some work": "if (t > 9) { if (data[i]) atomicAdd(flag, 1); return; } __syncthreads(); out[i] = 1;",
    "return in a loop": "for (int k = 0; k < gridDim.x; ++k) { LEAVE_IF(t > 9 - k); __syncthreads(); out[i] += k; }",
    "return before a call": "LEAVE_IF(t > 9); barrier_apart(); out[i] = 1;",
}
SKIPS = {
    "skip": "if (t <= 9) __syncthreads(); out[i] = 1;",
    "skip on a line with a return": "if (t <= 9) __syncthreads(); if (t % 2) return; out[i] = 1;",
    "skip in a loop": "for (int k = 0; k < gridDim.x; ++k) { if (t <= 9) __syncthreads(); out[i] += k; }",
    "fewer iterations": "for (int k = t; k < 70 + b; k += 64) { data[i] += k; __syncthreads(); } out[i] = 1;",
    "skip of a call": "if (t <= 9) barrier_apart(); out[i] = 1;",
}
KERNELS = RIGHT | RACES | RETURNS | SKIPS


@functools.cache
def compiled():
    text = HEAD
    for number, body in enumerate(KERNELS.values()):
        text += f"""extern "C" __global__ void k{number}(int* data, int* flag, int* out) {{
        int t = threadIdx.x, b = blockIdx.x, i = 64 * b + t;
        {body}
        }}\n"""
    return stored.compiled("fences and barriers", text)


def run(name, blocks=4):
    device = Device(compiled())
    execution = device.begin(Settings())
    arrays = [device.memory.allocate(label, 256 * blocks) for label in ("data", "flag", "out")]
    for array in arrays:
        array.write(0, np.zeros(array.size, np.uint8))
    pointers = [array.base.to_bytes(8, "little") for array in arrays]
    device.launch(f"k{list(KERNELS).index(name)}", Launch((blocks, 1, 1), (64, 1, 1)), pointers)
    return execution


def verdict(name):
    execution = run(name)
    return [*map(wording.fault_of, incidents.faulty(execution))], incidents.early_returns(execution)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_has_no_fault(name):
    assert verdict(name) == ([], [])


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_found(name):
    assert {fault.kind for fault in verdict(name)[0]} == {"race"}


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("block fence", "only within a block"),
        ("volatile for a fence", "`volatile` orders nothing"),
        ("block atomic across blocks", "not atomicAdd_block"),
        ("lock whose data may be stale in L1", "call __threadfence(), and then load"),
    ],
)
def test_the_advice_names_what_is_missing(name, advice):
    assert advice in verdict(name)[0][0].message


@pytest.mark.parametrize("name", RETURNS)
def test_a_return_before_a_barrier_is_only_a_warning(name):
    faults, returns = verdict(name)
    assert returns and not faults


@pytest.mark.parametrize("name", SKIPS)
def test_to_skip_a_barrier_and_go_on_is_a_fault(name):
    assert {fault.kind for fault in verdict(name)[0]} == {"barrier"}


@pytest.mark.parametrize("name", ["lock", "barrier and then one fence", "fences and then a barrier"])
def test_the_work_of_following_fences_grows_with_the_grid_and_no_faster(name):
    small, large = run(name, 200), run(name, 2000)
    assert not large.incidents and large.ticks < 11 * small.ticks
