// The files that belong to a check, unless [verify] in the configuration says otherwise.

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
