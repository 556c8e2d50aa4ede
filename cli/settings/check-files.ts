// The default globs for a check's own files: its tests, and the test runner's config. Qi watches these so that a Run
// cannot pass a check by editing it. `[verify]` in the config overrides them.

export const TEST_FILES: readonly string[] = [
  "**/{test,tests,spec,specs,__tests__,__snapshots__,__mocks__,testdata}/**",
  "**/*{.,_,-}{test,spec}.*",
  "**/test{_*,-*,,s}.*",
  "**/*Test{,s}.{java,kt,cs,swift,php}",
];

export const CONFIG_FILES: readonly string[] = [
  "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,setup.cfg,noxfile.py,sitecustomize.py}",
  "**/{jest,vitest,vite,playwright,cypress,ava}.config.*",
  "**/{jest,vitest}.{setup,workspace}.*",
  "**/{.mocharc*,karma.conf.*,.taprc,.npmrc,.yarnrc*,.rspec,phpunit.xml*}",
  "**/{.cargo/config*,.config/nextest.toml}",
  "{pytest,unittest}.py",
  "{pytest,unittest}/**",
  "**/{test,tests}/**/__init__.py",
  ".qi/**",
];
