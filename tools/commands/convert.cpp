// The commands that only read and write a model.
#include <cstdio>

#include "engine/formats/model_file.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "tools/commands/optimize_options.hpp"

namespace untwist::cli {
namespace {

/// A model that can never run keeps its declared types: printing it is how one finds the fault.
Model load_typed(const Arguments& arguments) {
  OpTable table = OpTable::standard();
  for (const std::string& rows : arguments.list("--ops")) table.load(Source::read(rows));
  Model declared = load_model(arguments.text("MODEL"));
  try {
    Model inferred = declared;
    infer_types(inferred, table);
    return inferred;
  } catch (const InputError& error) {
    std::fprintf(stderr, "untwist: warning: the model cannot run: %s\n", error.what());
    return declared;
  }
}

}  // namespace

Command print_command() {
  return {"print",
          "Print a model as text, with the shapes that inference finds",
          {{"MODEL", "", "An ONNX or TFLite model, or a text graph", true}, ops_option()},
          [](const Arguments& arguments) {
            OutputFiles files;
            files.add("/dev/stdout", print_text_graph(load_typed(arguments)));
            files.commit();
            return kSuccess;
          }};
}

Command convert_command() {
  return {"convert",
          "Write a model as ONNX, or as text if the output ends in .utg",
          {{"MODEL", "", "An ONNX or TFLite model, or a text graph", true},
           {"-o,--output", "FILE", "Where to write it", true},
           ops_option()},
          [](const Arguments& arguments) {
            const Model model = load_typed(arguments);
            OutputFiles files;
            protect_input(model, arguments.text("MODEL"), arguments.text("--output"), files);
            stage_model(model, arguments.text("--output"), files);
            files.commit();
            return kSuccess;
          }};
}

}  // namespace untwist::cli
