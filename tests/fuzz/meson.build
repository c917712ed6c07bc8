# The inputs and their most bytes, when seeded.c stands in for libFuzzer.
fuzz_targets = {
  'filter': {'sources': [], 'seeded': ['3000', '4100']},
  'page': {'sources': [], 'seeded': ['5000', '4100']},
  'page_table': {'sources': [], 'seeded': ['5000', '10']},
  'store': {'sources': ['forge.c'], 'seeded': ['150', '33']},
}
golden_store = meson.project_source_root() / 'tests/golden/format1/store'

foreach name, target : fuzz_targets
  program = executable('fuzz_' + name, name + '.c', target['sources'], sample_pages,
    get_option('libfuzzer') ? [] : 'seeded.c',
    c_args: '-DGOLDEN_STORE="@0@"'.format(golden_store),
    link_args: get_option('libfuzzer') ? '-fsanitize=fuzzer' : [],
    dependencies: cli_deps)
  test('fuzz_' + name, program, args: target['seeded'], timeout: 120)
endforeach
