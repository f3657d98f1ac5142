#include "server/status/page.h"

#include <event2/http.h>

#include "common/base/clock.h"

namespace archd::impl {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>archd</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --hit: #2a7ab9; --compile: #d9822b; --line: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 small { font-size: 1rem; font-weight: 400; margin-left: .5rem }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: .75rem }
dl div { border: 1px solid var(--line); border-radius: 6px; padding: .6rem .8rem }
dd { margin: 0; font-size: 1.4rem; font-variant-numeric: tabular-nums }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--line); overflow-wrap: anywhere }
th { white-space: nowrap }
pre { overflow-x: auto; padding: .6rem; background: #8882 }
summary { overflow-wrap: anywhere; padding: .2rem 0 }
svg { width: 100% } svg text { fill: currentColor; font-size: 11px } svg line { stroke: var(--line) }
.hits { fill: var(--hit) } .compiles { fill: var(--compile) } .problem { color: #d33 }
</style></head><body>
)";

// Every piece of text that a client or an operator chose goes through this.
std::string Escape(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(evhttp_htmlescape(Printable(text).c_str()),
                                                       std::free);
  return escaped ? escaped.get() : "";
}

uint64_t Value(const Status& status, std::string_view name) {
  for (const Figure& figure : status.figures) {
    if (figure.name == name) return figure.value;
  }
  return 0;
}

std::string Duration(uint64_t milliseconds) {
  const double seconds = static_cast<double>(milliseconds) / 1000;
  if (seconds < 120) return Format("{:.1f} s", seconds);
  return seconds < 7200 ? Format("{:.0f} min", seconds / 60) : Format("{:.1f} h", seconds / 3600);
}

std::string Tiles(const Status& status) {
  const Metrics::Snapshot& metrics = status.metrics;
  std::string html = "<dl>";
  for (const auto& [id, title, value] :
       std::initializer_list<std::tuple<const char*, const char*, std::string>>{
           {"hits", "Hits", std::to_string(metrics.hits)},
           {"compiles", "Compiles", std::to_string(metrics.compiles)},
           {"failed", "Failed compiles", std::to_string(metrics.failures)},
           {"saved", "Time saved", Duration(metrics.saved_ms)},
           {"queue", "Jobs / queue",
            Format("{} / {}", Value(status, "running"), Value(status, "queued"))},
           {"store", "Store", FormatSize(Value(status, "store_bytes"))}}) {
    html += Format("<div><dt>{}</dt><dd id=\"{}\">{}</dd></div>", title, id, value);
  }
  return html + "</dl>\n";
}

// Hits outnumber compiles by far, so each has its own row and scale.
std::string ChartRow(const Metrics::Snapshot& metrics, uint64_t Metrics::Minute::* count,
                     const char* name, int top) {
  constexpr int kHeight = 70;
  const uint64_t now = UnixSeconds() / 60;
  std::array<uint64_t, 60> values{};
  for (const Metrics::Minute& minute : metrics.minutes) {
    if (now - minute.number < values.size())
      values[values.size() - 1 - (now - minute.number)] = minute.*count;
  }
  const uint64_t peak = *std::max_element(values.begin(), values.end());
  const int base = top + 18 + kHeight;
  std::string svg = Format(
      "<text x=\"0\" y=\"{}\">{} a minute, at most {}</text><line x1=\"0\" x2=\"900\" y1=\"{}\" "
      "y2=\"{}\"/>",
      top + 11, name, peak, base, base);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == 0) continue;
    const uint64_t height = std::max<uint64_t>(values[i] * kHeight / peak, 1);
    svg += Format(
        "<rect class=\"{}\" x=\"{}\" y=\"{}\" width=\"13\" height=\"{}\"><title>{} "
        "{}</title></rect>",
        name, i * 15 + 1, base - height, height, values[i], name);
  }
  return svg;
}

std::string Chart(const Metrics::Snapshot& metrics) {
  return Format(
      "<h2>The last hour</h2>\n<svg viewBox=\"0 0 900 206\" role=\"img\" aria-label=\"Hits and "
      "compiles in each minute of the last hour\">{}{}"
      "<text x=\"0\" y=\"203\">60 minutes ago</text><text x=\"900\" y=\"203\" "
      "text-anchor=\"end\">now</text></svg>\n",
      ChartRow(metrics, &Metrics::Minute::hits, "hits", 0),
      ChartRow(metrics, &Metrics::Minute::compiles, "compiles", 100));
}

std::string Table(std::string_view title, const Strings& columns,
                  const std::vector<Strings>& rows) {
  if (rows.empty()) return Format("<h2>{}</h2>\n<p>None.</p>\n", title);
  std::string html =
      Format("<h2>{}</h2>\n<table><tr><th>{}</th></tr>\n", title, Join(columns, "</th><th>"));
  for (Strings row : rows) {
    for (std::string& cell : row) cell = Escape(cell);
    html += Format("<tr><td>{}</td></tr>\n", Join(row, "</td><td>"));
  }
  return html + "</table>\n";
}

std::string Details(const Status& status, const Caller& viewer) {
  std::vector<Strings> toolkits;
  for (const ToolkitInfo& toolkit : status.description.toolkits) {
    const auto& known = toolkit.architectures;
    toolkits.push_back({toolkit.version ? toolkit.version.ToString() : "", toolkit.folder,
                        Join(toolkit.compilers, ", "),
                        known.empty() ? "" : Format("sm_{} to sm_{}", known.front(), known.back()),
                        toolkit.problem});
  }
  std::vector<Strings> devices;
  for (const auto& [device, seen] : status.metrics.devices) {
    if (!viewer.Sees(device.name_space)) continue;
    devices.push_back({device.target.ToString(),
                       device.driver ? "CUDA " + device.driver.ToString() : "not stated",
                       device.name_space, std::to_string(seen.requests),
                       FormatTime(seen.last_seen)});
  }
  std::string failures;
  for (const Metrics::RecentFailure& failure : status.metrics.recent_failures) {
    if (!viewer.Sees(failure.name_space)) continue;
    failures += Format(
        "<details><summary>{} &middot; {} &middot; <b>{}</b>: "
        "{}</summary><pre>{}</pre></details>\n",
        FormatTime(failure.time), Escape(failure.name_space), Escape(failure.source),
        Escape(failure.message), Escape(failure.log));
  }
  return Table("Toolkits", {"CUDA", "Folder", "Compilers", "Architectures", "Problem"}, toolkits) +
         Table("Devices and drivers",
               {"Device or target", "Driver", "Namespace", "Requests", "Last seen"}, devices) +
         "<h2>Recent failures</h2>\n" + (failures.empty() ? "<p>None.</p>\n" : failures);
}

}  // namespace

std::string RenderPage(const Status& status, const Caller* viewer) {
  std::string html(kHead);
  html += Format("<h1>archd <small>{} &middot; <span id=\"health\"{}</span></small></h1>\n",
                 status.description.version,
                 status.serving ? ">serving" : " class=\"problem\">not serving");
  html += Tiles(status) + Chart(status.metrics);
  html += viewer != nullptr ? Details(status, *viewer)
                            : "<p><a href=\"details\">Toolkits, devices and recent failures</a> "
                              "need a token: give it as the password.</p>\n";
  return html + "</body></html>\n";
}

std::string RenderMetrics(const Status& status) {
  std::string text;
  for (const Figure& figure : status.figures) {
    text += Format("# HELP archd_{0}{1} {2}\n# TYPE archd_{0}{1} {3}\narchd_{0}{1} {4}\n",
                   figure.name, figure.only_grows ? "_total" : "", figure.help,
                   figure.only_grows ? "counter" : "gauge", figure.value);
  }
  return text;
}

}  // namespace archd::impl
