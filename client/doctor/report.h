// An examination as text for people.
#pragma once

#include "client/doctor/examination.h"
#include "client/doctor/wording.h"

namespace archd::impl {

// Without `all`, it fits one screen.
std::string DescribeHostReport(const Examination& examination, size_t host, bool all);

}  // namespace archd::impl
