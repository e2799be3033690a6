"""Does the timer agree with CUPTI and Nsight Compute, and is one kernel under two names a tie? Needs a GPU."""

import statistics

import pandas as pd
import torch

import bytes_in_flight as bif
from bytes_in_flight.speed import nsight
from bytes_in_flight.speed.live import buffers
from bytes_in_flight.system.errors import MissingTool

KERNELS = [
    bif.add_f32,
    bif.add_f32x4,
    bif.add_f16,
    bif.add_f16x8_pack,
    bif.relu_f32,
    bif.relu_f32x4,
    bif.elu_f16x8_pack,
]
CASES = [(kernel, side) for side in (4096, 8192) for kernel in KERNELS]
LAUNCHES = 9


def cupti_us(kernel, n):
    count = buffers.slot_count(kernel.op.bytes_moved(kernel.dtype, n), bif.gpu().l2_bytes)
    slots = buffers.allocate(kernel.op, kernel.dtype, n, count)
    launches = [kernel.bind(slot.inputs, slot.out) for slot in slots]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        torch.cuda._sleep(4_000_000)
        for index in range(30):
            launches[index % len(slots)]()
        torch.cuda.synchronize()
    return statistics.median(
        event.device_time for event in trace.events() if event.device_time and kernel.variant in event.name
    )


def ncu_us():
    metric = "gpu__time_duration.sum"
    try:
        found = nsight.profile([(kernel.using(), side**2) for kernel, side in CASES], [metric], LAUNCHES)
    except MissingTool as error:
        print(f"No Nsight Compute figures: {error}")
        return float("nan")
    times = [launch[metric] / 1000 for launch in found]
    return [statistics.median(times[at : at + LAUNCHES]) for at in range(0, len(times), LAUNCHES)]


if __name__ == "__main__":
    print(bif.setup())
    twins = [bif.benchmark([kernel, kernel.using(name="twin")], (side, side)) for kernel, side in CASES]
    table = pd.DataFrame(
        {"kernel": kernel.name, "side": side, "timer": pair.us[0], "twin": pair.speedup[1], "verdict": pair.verdict[1]}
        for (kernel, side), pair in zip(CASES, twins, strict=True)
    )
    # CUPTI goes last: once it is attached, it slows every later kernel that has many blocks.
    table["ncu"] = ncu_us()
    table["cupti"] = [cupti_us(kernel, side**2) for kernel, side in CASES]
    for tool in ("cupti", "ncu"):
        table[f"against {tool} (%)"] = 100 * (table.timer / table[tool] - 1)
    print(table.round(3).to_string(index=False))
