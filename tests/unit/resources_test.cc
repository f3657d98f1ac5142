#include "common/base/resources.h"

#include "tests/support/fixture.h"

namespace archd::impl::test {
namespace {

using Resources = InWorld;

TEST_F(Resources, TheTightestCgroupCounts) {
  Write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   1000000 kB\n");
  EXPECT_EQ(AvailableMemory(Path("")), 1'024'000'000);
  Write("proc/self/cgroup", "0::/outer/inner\n");
  Write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  Write("sys/fs/cgroup/outer/memory.max", "5000\n");
  Write("sys/fs/cgroup/outer/memory.current", "3000\n");
  Write("sys/fs/cgroup/outer/memory.stat", "anon 1\ninactive_file 400\nactive_file 100\n");
  Write("sys/fs/cgroup/outer/cpu.max", "50000 100000\n");
  EXPECT_EQ(AvailableMemory(Path("")), 2500);
  EXPECT_EQ(AvailableCores(Path("")), 1);
  Write("proc/self/cgroup", "4:memory:/job\n");
  Write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "900\n");
  Write("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "200\n");
  EXPECT_EQ(AvailableMemory(Path("")), 700);
}

}  // namespace
}  // namespace archd::impl::test
