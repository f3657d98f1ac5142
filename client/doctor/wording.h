// Doctor's findings in words.
#pragma once

#include "client/doctor/examination.h"

namespace archd::impl {

// "native", "jit", "not guaranteed" or "fails".
const char* VerdictName(Runs runs);
// "GeForce GTX 1080 Ti (6.1), driver CUDA 12.4".
std::string DescribeHost(const Host& host);
// Why these fatbins fare so, and what error the program will show.
std::string Reason(const Finding& finding, const Host& host);
// What to do, in the words of the file's build system; empty if nothing needs doing.
std::string Remedy(const FileReport& file, const Examination& examination, size_t host);
// Kernels by the names that their authors gave them, without repeats.
Strings KernelNames(const Finding& finding);

}  // namespace archd::impl
