// The terminal: editing, history and completion, by libedit.
#include <fmt/core.h>
#include <histedit.h>

#include <algorithm>
#include <clocale>
#include <filesystem>

#include "engine/support/error.hpp"
#include "tools/sandbox/verbs.hpp"

namespace untwist::sandbox {
namespace {

constexpr int kRemembered = 1000;
constexpr std::size_t kMostChoices = 200;

/// Empty if there is no folder for it.
std::string history_path() {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  std::filesystem::path folder;
  if (state != nullptr && state[0] == '/') {
    folder = state;
  } else if (home != nullptr && home[0] == '/') {
    folder = std::filesystem::path(home) / ".local/state";
  } else {
    return "";
  }
  std::error_code error;
  std::filesystem::create_directories(folder / "untwist", error);
  return error ? "" : folder / "untwist/history";
}

std::vector<std::string> paths_beside(std::string_view word) {
  const std::string folder(word.substr(0, word.rfind('/') + 1));
  std::vector<std::string> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder + ".", error)) {
    paths.push_back(folder + entry.path().filename().string() +
                    (entry.is_directory(error) ? "/" : ""));
  }
  return paths;
}

class Terminal {
 public:
  explicit Terminal(Interpreter& interpreter)
      : interpreter_(interpreter),
        editor_(el_init("untwist", stdin, stdout, stderr), el_end),
        history_(history_init(), history_end) {
    if (!editor_ || !history_) throw std::bad_alloc();
    history(history_.get(), &event_, H_SETSIZE, kRemembered);
    history(history_.get(), &event_, H_SETUNIQUE, 1);
    if (!path_.empty()) history(history_.get(), &event_, H_LOAD, path_.c_str());
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_PROMPT, +[](EditLine* own) { return of(own).prompt_; });
    el_set(
        editor, EL_ADDFN, "complete", "Complete a word",
        +[](EditLine* own, int) { return of(own).complete(); });
    for (const auto& [key, function] : {std::pair{"^I", "complete"},
                                        {"^R", "em-inc-search-prev"},
                                        {"^W", "ed-delete-prev-word"},
                                        {"\\e[3~", "ed-delete-next-char"}}) {
      el_set(editor, EL_BIND, key, function, nullptr);
    }
    el_source(editor, nullptr);
    read_ctrl_c_as_key();
  }

  /// One whole command: an empty one after Ctrl-C, and nothing at the end of the input.
  std::optional<std::string> read() {
    std::string text;
    for (prompt_ = kPrompt;; prompt_ = kFurtherPrompt) {
      el_set(editor_.get(), EL_PREP_TERM, 1);  // From here on, Ctrl-C is a key.
      interrupted = 0;
      int count = 0;
      const char* typed = el_gets(editor_.get(), &count);
      if (typed == nullptr) {
        fmt::print("\n");
        return interrupted != 0 ? std::optional<std::string>("") : std::nullopt;
      }
      std::string line = typed;
      if (line.ends_with('\n')) line.pop_back();
      if (!line.empty()) remember(line);
      text += (prompt_ == kPrompt ? "" : "\n") + line;
      if (!is_unfinished(text)) return text;
    }
  }

 private:
  static Terminal& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<Terminal*>(self);
  }

  // As a signal, it would be missed if it came between the echo of one key and the wait for the
  // next. While a command runs it is still a signal.
  void read_ctrl_c_as_key() {
    EditLine* editor = editor_.get();
    el_set(editor, EL_SETTY, "-d", "-intr", "intr=", nullptr);  // Its mask, and its present value.
    el_set(
        editor, EL_ADDFN, "drop-line", "Drop the line", +[](EditLine*, int) -> unsigned char {
          interrupted = 1;
          return CC_EOF;
        });
    el_set(editor, EL_BIND, "^C", "drop-line", nullptr);
    el_set(editor, EL_BIND, "-a", "^C", "drop-line", nullptr);  // In vi's command mode.
  }

  void remember(const std::string& line) {
    history(history_.get(), &event_, H_ENTER, line.c_str());
    if (!path_.empty()) history(history_.get(), &event_, H_SAVE, path_.c_str());
  }

  /// Extends the word at the cursor as far as it is certain, or else lists what it could be.
  unsigned char complete() noexcept try {
    const LineInfo* info = el_line(editor_.get());
    const std::string line(info->buffer, info->cursor);
    std::size_t begin = line.find_last_of(" \t(") + 1;
    if (begin < line.size() && line[begin] == '?') begin = line.find(':', begin) + 1;
    if (begin == 0 && line.find('?') != std::string::npos) return CC_ERROR;
    const std::string word = line.substr(begin);
    const std::string context = prompt_ == kPrompt ? "" : "rule ";
    const auto known = interpreter_.words_after(context + line.substr(0, begin));
    std::set<std::string> choices;
    for (const std::string& each : known ? *known : paths_beside(word)) {
      if (each.starts_with(word)) choices.insert(each);
    }
    if (choices.empty()) return CC_ERROR;
    const std::string& first = *choices.begin();
    std::string common(first.begin(), std::ranges::mismatch(first, *choices.rbegin()).in1);
    if (choices.size() == 1 && !common.ends_with('/')) common += ' ';
    if (common.size() > word.size()) {
      el_insertstr(editor_.get(), common.c_str() + word.size());
      return CC_REFRESH;
    }
    std::string list;
    for (const std::string& each : choices) list += each + "  ";
    if (choices.size() > kMostChoices) list = counted(choices.size(), "choice");
    fmt::print("\n{}\n", list);
    return CC_REDISPLAY;
  } catch (const std::exception&) {
    return CC_ERROR;
  }

  Interpreter& interpreter_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  std::unique_ptr<History, void (*)(History*)> history_;
  HistEvent event_{};
  std::string path_ = history_path();
  const char* prompt_ = kPrompt;
};

}  // namespace

void run_prompt(Interpreter& interpreter) {
  std::setlocale(LC_CTYPE, "");
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  sigaction(SIGINT, &action, nullptr);
  Terminal terminal(interpreter);
  while (!interpreter.has_quit()) {
    const std::optional<std::string> text = terminal.read();
    if (!text) return;
    try {
      interpreter.execute({"<prompt>", 1, *text});
    } catch (const Error& error) {
      report(error);
    }
    std::fflush(stdout);
  }
}

}  // namespace untwist::sandbox
