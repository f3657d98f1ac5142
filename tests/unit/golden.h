// Compares what archd makes with a file in tests/unit/golden, and messages with proto/.
#pragma once

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include "tests/support/fixture.h"

namespace archd::impl::test {

// If the text differs, it is left in the build folder under the same name.
inline void ExpectGolden(const std::string& name, const std::string& text, const char* advice) {
  if (TryReadFile(SourcePath("tests/unit/golden/" + name)) == text) return;
  WriteFile(Program(name), text);
  ADD_FAILURE() << Program(name) << " differs from its golden file. " << advice;
}

class ProtoFiles {
 public:
  ProtoFiles() {
    google::protobuf::FileDescriptorSet files;
    EXPECT_TRUE(files.ParseFromString(ReadFile(Program("proto/descriptors.pb"))));
    for (const auto& file : files.file()) pool_.BuildFile(file);
  }

  const google::protobuf::DescriptorPool& pool() const { return pool_; }

  // Parses `bytes` as the Protobuf library does, and expects it to write the same bytes.
  std::unique_ptr<google::protobuf::Message> Parse(const std::string& type,
                                                   const std::string& bytes) {
    const auto* descriptor = pool_.FindMessageTypeByName("archd.v1." + type);
    if (descriptor == nullptr) Fail(Code::kNotFound, "proto/ has no message {}", type);
    std::unique_ptr<google::protobuf::Message> message(factory_.GetPrototype(descriptor)->New());
    EXPECT_TRUE(message->ParseFromString(bytes)) << type;
    message->DiscardUnknownFields();
    EXPECT_EQ(message->SerializeAsString(), bytes) << type;
    return message;
  }

 private:
  google::protobuf::DescriptorPool pool_;
  google::protobuf::DynamicMessageFactory factory_{&pool_};
};

// The fields that are not set, in `message` and in the messages within it.
inline Strings UnsetFields(const google::protobuf::Message& message) {
  Strings names;
  const auto& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const auto* field = message.GetDescriptor()->field(i);
    if (field->is_repeated() ? reflection.FieldSize(message, field) == 0
                             : !reflection.HasField(message, field)) {
      names.push_back(field->full_name());
    } else if (field->message_type() != nullptr) {
      Append(names,
             UnsetFields(field->is_repeated() ? reflection.GetRepeatedMessage(message, field, 0)
                                              : reflection.GetMessage(message, field)));
    }
  }
  return names;
}

}  // namespace archd::impl::test
