#include "common/base/socket.h"

#include <gtest/gtest.h>

namespace archd::impl::test {
namespace {

// The fork server relies on this when a job comes just as its spare worker gives up.
TEST(Sockets, ADescriptorIsEitherReceivedOrRefused) {
  const auto [sender, receiver] = SocketPair();
  const auto [job, other_end] = SocketPair();
  ASSERT_TRUE(SendDescriptor(sender, job));
  EXPECT_TRUE(ReceiveLastDescriptor(receiver, Clock::now()));
  EXPECT_FALSE(ReceiveLastDescriptor(receiver, Clock::now()));
  EXPECT_FALSE(SendDescriptor(sender, job));
}

}  // namespace
}  // namespace archd::impl::test
