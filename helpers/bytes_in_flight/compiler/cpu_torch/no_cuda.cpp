// Stands in for every function of torch's CUDA libraries that an extension calls. The linker gives it their names.
#include <stdexcept>

extern "C" void bif_no_cuda() { throw std::runtime_error("This call needs a GPU and a CUDA build of torch."); }
