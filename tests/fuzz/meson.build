# scripts/fuzz runs it.
executable(
  'fuzz',
  'fuzz.cpp',
  dependencies: [optimizer_dep, egraph_json_dep],
  link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=_Znwm,--wrap=_Znam,--wrap=_ZnwmSt11align_val_t'],
)
