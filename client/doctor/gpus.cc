#include "client/doctor/gpus.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/base/error.h"

namespace archd::impl {
namespace {

struct Series {
  uint32_t sm;
  std::string_view brand;
  std::string_view models;  // Between commas.
};

constexpr auto kSeries = std::to_array<Series>({
    {30, "GeForce GTX", "650,650 Ti,660,660 Ti,670,680,690,760,770"},
    {30, "Quadro", "K420,K600,K2000,K4000,K4200,K5000,K1100M,K2100M"},
    {30, "Tesla", "K10"},
    {32, "Jetson", "TK1"},
    {35, "GeForce GTX", "780,780 Ti,TITAN,TITAN Black,TITAN Z"},
    {35, "GeForce GT", "710,720"},
    {35, "Quadro", "K5200,K6000"},
    {35, "Tesla", "K20,K20c,K20m,K20X,K40,K40c,K40m"},
    {37, "Tesla", "K80"},
    {50, "GeForce GTX", "745,750,750 Ti,850M,950M,960M"},
    {50, "GeForce", "830M,840M,930M,930MX,940M,940MX,MX110,MX130"},
    {50, "Quadro", "K620,K1200,K2200,M500M,M520,M600M,M620,M1000M,M1200,M2000M"},
    {50, "Tesla", "M10"},
    {52, "GeForce GTX", "950,960,970,980,980 Ti,965M,970M,980M,TITAN X"},
    {52, "Quadro", "M2000,M2200,M4000,M5000,M6000,M3000M,M4000M,M5000M"},
    {52, "Tesla", "M4,M6,M40,M60"},
    {53, "Jetson", "Nano,TX1"},
    {60, "Tesla", "P100"},
    {60, "Quadro", "GP100"},
    {61, "GeForce GTX", "1050,1050 Ti,1060,1070,1070 Ti,1080,1080 Ti"},
    {61, "GeForce", "GT 1010,GT 1030,MX150,MX230,MX250,MX330,MX350"},
    {61, "", "TITAN X Pascal,TITAN Xp"},
    {61, "Quadro",
     "P400,P500,P520,P600,P620,P1000,P2000,P2200,P3000,P3200,P4000,P4200,P5000,P5200,P6000"},
    {61, "Tesla", "P4,P6,P40"},
    {62, "Jetson", "TX2,TX2 NX"},
    {70, "", "Tesla V100,Tesla V100S,TITAN V,Quadro GV100"},
    {72, "Jetson", "AGX Xavier,Xavier NX"},
    {75, "GeForce GTX", "1630,1650,1650 Ti,1650 Super,1660,1660 Ti,1660 Super"},
    {75, "GeForce RTX", "2060,2060 Super,2070,2070 Super,2080,2080 Super,2080 Ti"},
    {75, "Quadro RTX", "3000,4000,5000,6000,8000"},
    {75, "", "Tesla T4,T4G,TITAN RTX,GeForce MX450,GeForce MX550"},
    {75, "Quadro", "T400,T500,T550,T600,T1000,T1200,T2000"},
    {80, "", "A30,A100,A800"},
    {86, "", "A2,A10,A10G,A16,A40,GeForce MX570"},
    {86, "GeForce RTX", "2050,3050,3050 Ti,3060,3060 Ti,3070,3070 Ti,3080,3080 Ti,3090,3090 Ti"},
    {86, "RTX", "A400,A500,A1000,A2000,A3000,A4000,A4500,A5000,A5500,A6000"},
    {87, "Jetson", "AGX Orin,Orin NX,Orin Nano,Orin Nano Super"},
    {89, "", "L2,L4,L20,L40,L40S"},
    {89, "GeForce RTX",
     "4050,4060,4060 Ti,4070,4070 Super,4070 Ti,4070 Ti Super,4080,4080 Super,4090,4090 D"},
    {89, "RTX",
     "500 Ada,1000 Ada,2000 Ada,3000 Ada,3500 Ada,4000 Ada,4000 SFF Ada,4500 Ada,5000 Ada,5880 "
     "Ada,6000 Ada"},
    {90, "", "H20,H100,H200,H800,GH200"},
    {100, "", "B100,B200,GB200"},
    {103, "", "B300,GB300"},
    {110, "Jetson", "AGX Thor,T4000,T5000"},
    {120, "GeForce RTX", "5050,5060,5060 Ti,5070,5070 Ti,5080,5090,5090 D"},
    {120, "RTX PRO",
     "500 Blackwell,1000 Blackwell,2000 Blackwell,3000 Blackwell,4000 Blackwell,4500 "
     "Blackwell,5000 Blackwell,6000 Blackwell"},
    {121, "", "GB10,DGX Spark"},
});

using Words = std::set<std::string>;

// Vendors, memory sizes and form factors, none of which changes the capability.
bool IsNoise(std::string_view word) {
  const std::string_view digits = ConsumeWhile(word, IsDigit);
  if (!digits.empty()) return word == "gb" || word == "g";
  if (word.starts_with("sxm") || word.starts_with("hbm")) return true;
  return IsOneOf(word,
                 "nvidia geforce tesla gpu pcie nvl laptop mobile max q with design founders "
                 "edition generation workstation server developer kit tensor core gb");
}

Words Tokenize(std::string_view name) {
  const std::string lower = Lower(name);
  Words words;
  for (std::string_view word : Split(lower, " -_(),\t\r\n")) {
    for (const std::string_view prefix : {"gtx", "rtx", "gt", "mx"}) {
      if (Consume(word, prefix)) words.emplace(prefix);
    }
    for (const std::string_view suffix : {"super", "ti", "d"}) {
      if (!word.ends_with(suffix) || (word != suffix && !IsDigit(word[0]))) continue;
      word.remove_suffix(suffix.size());
      words.emplace(suffix);
    }
    if (!word.empty() && !IsNoise(word)) words.emplace(word);
  }
  return words;
}

}  // namespace

Gpu FindGpu(std::string_view name) {
  const Words wanted = Tokenize(name);
  std::vector<std::pair<size_t, Gpu>> candidates;  // With the number of words that were left out.
  for (const Series& series : kSeries) {
    for (const std::string_view model : Split(series.models, ",")) {
      Gpu gpu{std::string(Trim(Format("{} {}", series.brand, model))), series.sm};
      Words words = Tokenize(gpu.name);
      if (words == wanted) return gpu;
      const size_t size = words.size();
      words.insert(Lower(GenerationName(gpu.sm)));
      if (series.brand == "RTX") words.insert("quadro");  // Its old name, which people still use.
      if (!wanted.empty() &&
          std::includes(words.begin(), words.end(), wanted.begin(), wanted.end())) {
        candidates.emplace_back(size, std::move(gpu));
      }
    }
  }
  if (candidates.empty()) {
    Fail(Code::kNotFound,
         "no GPU named '{}' is known. `nvidia-smi --query-gpu=compute_cap --format=csv` shows its "
         "capability, which --arch takes",
         name);
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  const Gpu& best = candidates[0].second;
  if (std::all_of(candidates.begin(), candidates.end(),
                  [&](const auto& other) { return other.second.sm == best.sm; }))
    return best;
  Strings names;
  for (const auto& [size, gpu] : candidates)
    names.push_back(Format("{} ({})", gpu.name, Target::Device(gpu.sm).ToString()));
  Fail(Code::kInvalid, "'{}' could be {}", name, JoinSome(names, 12));
}

std::string_view GenerationName(uint32_t sm) {
  if (sm == 75) return "Turing";
  if (sm == 89) return "Ada";
  if (sm == 107) return "Rubin";
  constexpr std::array<std::string_view, 13> kByMajor = {
      "",      "",       "Fermi",  "Kepler",    "",          "Maxwell",  "Pascal",
      "Volta", "Ampere", "Hopper", "Blackwell", "Blackwell", "Blackwell"};
  return sm / 10 < kByMajor.size() ? kByMajor[sm / 10] : "";
}

}  // namespace archd::impl
