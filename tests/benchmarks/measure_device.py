"""Ask the CUDA runtime about this GPU, and write what the virtual GPU answers with.

python tests/benchmarks/measure_device.py helpers/bytes_in_flight/devices/virtual/cuda_runtime/h100.json
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from card_program import built

from bytes_in_flight.devices.virtual.cuda_runtime import properties

PROGRAM = r"""
#include <cstdio>
#include <cstring>
template <class T> void show(T value) { printf(" %lld", (long long)value); }
template <class T, int N> void show(T (&values)[N]) { for (T value : values) show(value); }
#define FIELD(name) printf("property %s", #name), show(p.name), puts("");
int main() {
  cudaDeviceProp p;
  int value;
  size_t size;
  if (cudaGetDeviceProperties(&p, 0)) return 1;
  printf("gpu %s\ncuda %d\n", p.name, CUDART_VERSION);
  FIELDS
  for (int k = 0; k < 1000; ++k) {
    if (!cudaDeviceGetAttribute(&value, cudaDeviceAttr(k), 0)) printf("attribute %d %d\n", k, value);
    if (k < 8 && !cudaDeviceGetLimit(&size, cudaLimit(k))) printf("limit %d %zu\n", k, size);
    const char* name = cudaGetErrorName(cudaError_t(k));
    if (!strncmp(name, "cuda", 4)) printf("error %d %s %s\n", k, name, cudaGetErrorString(cudaError_t(k)));
  }
}
"""


def measured() -> dict[str, object]:
    fields = " ".join(f"FIELD({name})" for name in properties.declared_fields())
    with built(PROGRAM.replace("FIELDS", fields)) as program:
        said = subprocess.run([program], check=True, capture_output=True, text=True).stdout

    def lines(word: str) -> list[tuple[str, str]]:
        return re.findall(rf"^{word} (\w+) (.*)", said, re.M)

    return {
        "gpu": re.findall(r"^gpu (.*)", said, re.M)[0],
        "cuda": int(re.findall(r"^cuda (.*)", said, re.M)[0]),
        "properties": {name: [int(word) for word in values.split()] for name, values in lines("property")},
        "attributes": {number: int(value) for number, value in lines("attribute")},
        "limits": {number: int(value) for number, value in lines("limit")},
        "errors": {number: words.split(" ", 1) for number, words in lines("error")},
    }


if __name__ == "__main__":
    rows = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in measured().items())
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(rows) + "\n}\n")
